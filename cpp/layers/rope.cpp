#include "layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace mi::layers {
namespace {

// Float32 counts positions exactly up to here.
constexpr int kMaxPositions = 1 << 24;
constexpr double kTurn = 2 * std::numbers::pi;

// Rounded as they were in training, since a last bit grows with the position.
std::vector<double> frequencies_of(double theta, int head_dim) {
  std::vector<double> frequencies;
  for (int i = 0; i < head_dim; i += 2) frequencies.push_back(1 / float(std::pow(theta, float(i) / float(head_dim))));
  return frequencies;
}

// Slows a frequency by `factor` to the extent `share`, which is clamped to the range from 0 to 1.
double slowed(double frequency, double factor, double share) {
  return std::lerp(frequency, frequency / factor, std::clamp(share, 0.0, 1.0));
}

void apply_llama3(std::vector<double>& frequencies, const Json& settings, double original) {
  const double factor = settings["factor"].positive();
  const double low = settings["low_freq_factor"].positive_or(1), high = settings["high_freq_factor"].positive_or(4);
  for (double& frequency : frequencies) {
    const double turns = original * frequency / kTurn;
    frequency = slowed(frequency, factor, high > low ? (high - turns) / (high - low) : turns < low);
  }
}

void apply_yarn(std::vector<double>& frequencies, const Json& settings, double theta, double original, double factor) {
  const double pairs = double(frequencies.size());
  // The pair that makes this many turns over the original context.
  const auto pair_at = [&](double turns) { return pairs * std::log(original / (turns * kTurn)) / std::log(theta); };
  double low = pair_at(settings["beta_fast"].positive_or(32)), high = pair_at(settings["beta_slow"].positive_or(1));
  if (settings["truncate"].boolean_or(true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = slowed(frequencies[i], factor, (double(i) - low) / (high == low ? 0.001 : high - low));
  }
}

double yarn_magnitude(double factor, double strength) {
  return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
}

double strength_of(const Json& settings, const char* key) { return settings.has(key) ? settings[key].number() : 0; }

double yarn_gain(const Json& settings, double factor) {
  const double rotary = strength_of(settings, "mscale"), all = strength_of(settings, "mscale_all_dim");
  return settings["attention_factor"].positive_or(rotary != 0 && all != 0
                                                      ? yarn_magnitude(factor, rotary) / yarn_magnitude(factor, all)
                                                      : yarn_magnitude(factor, 1));
}

void divide(std::vector<double>& frequencies, const Json& factors) {
  for (size_t i = 0; i < frequencies.size(); ++i) frequencies[i] /= factors.list(frequencies.size())[i].positive();
}

// Qwen's pairs take the three axes in turns, until the row and the column have had as many as `section` gives them.
std::vector<int> interleaved_axes(const Json& section, int pairs) {
  std::vector<int> axes(pairs);
  for (int i = 0; i < pairs; ++i) axes[i] = i / 3 < section.list(3)[i % 3].integer(0, kMaxPositions) ? i % 3 : 0;
  return axes;
}

}  // namespace

ops::Rope plain_rope(double theta, int head_dim) {
  const std::vector<double> frequencies = frequencies_of(theta, head_dim);
  return {{frequencies.begin(), frequencies.end()}, 1};
}

RopeSetup rope_from_config(const Json& config, int head_dim, RopeStyle style) {
  return rope_from(config[config.has("rope_scaling") ? "rope_scaling" : "rope_parameters"], config, head_dim, style);
}

RopeSetup rope_from(const Json& settings, const Json& config, int head_dim, RopeStyle style) {
  const auto setting = [&](const char* key) {
    if (settings.has(key)) return settings[key];
    return config.has(key) ? config[key] : config["rope_parameters"][key];
  };
  const std::string type = settings["rope_type"].string_or(settings["type"].string_or("default"));
  const double share = setting("partial_rotary_factor").positive_or(1);
  const int rotated = int(head_dim * std::min(share, 2.0)) / 2 * 2;
  if ((share != 1 && !style.partial && type != "proportional") || rotated == 0 || rotated > head_dim) {
    throw Error(Code::unsupported, "config.json sets a partial_rotary_factor of ", share,
                ", which this model does not support.");
  }
  if (config["rope_traditional"].boolean_or(style.interleaved) != style.interleaved)
    throw Error(Code::unsupported, "config.json sets rope_traditional, which is not supported.");

  const double theta = setting("rope_theta").positive_or(10000);
  RopeSetup setup{nullptr, config["max_position_embeddings"].size_or(2048, kMaxPositions)};
  const int positions = setup.max_positions;
  const double original = setting("original_max_position_embeddings").size_or(positions, kMaxPositions);
  std::vector<double> frequencies = frequencies_of(theta, type == "proportional" ? head_dim : rotated);
  double gain = 1;
  if (type == "linear") {
    for (double& frequency : frequencies) frequency /= settings["factor"].positive();
  } else if (type == "proportional") {
    for (double& frequency : frequencies) frequency /= settings["factor"].positive_or(1);
    std::fill(frequencies.begin() + rotated / 2, frequencies.end(), 0);
  } else if (type == "llama3") {
    apply_llama3(frequencies, settings, original);
  } else if (type == "divided") {
    // How a GGUF file holds those last two.
    divide(frequencies, settings["factors"]);
  } else if (type == "yarn") {
    const double factor = settings["factor"].positive_or(positions / original);
    apply_yarn(frequencies, settings, theta, original, factor);
    gain = yarn_gain(settings, factor);
    setup.max_positions = int(std::clamp<double>(original * factor, positions, kMaxPositions));
    setup.score_gain = float(std::pow(yarn_magnitude(factor, strength_of(settings, "mscale_all_dim")), 2));
  } else if (type == "longrope" || type == "su") {
    // transformers changes over as a sequence passes the original length, which would spoil every cache of it.
    const bool stretched = style.context_length > original;
    divide(frequencies, settings[stretched ? "long_factor" : "short_factor"]);
    const double factor = settings["factor"].positive_or(positions / original);
    gain = settings["attention_factor"].positive_or(factor <= 1 ? 1
                                                                : std::sqrt(1 + std::log(factor) / std::log(original)));
    setup.usual_positions = stretched ? 0 : int(original);
  } else if (type != "default" && type != "dynamic") {
    // "dynamic" departs from the default only past max_position_embeddings, which is where our context ends.
    throw Error(Code::unsupported, "config.json asks for the RoPE type \"", type,
                "\". Supported are default, linear, dynamic, llama3, yarn, longrope and proportional.");
  }
  ops::Rope rope({frequencies.begin(), frequencies.end()}, float(gain), style.interleaved);
  if (const Json section = setting("mrope_section"); !section.is_null())
    rope.axes = interleaved_axes(section, rope.pairs());
  setup.rope = std::make_shared<ops::Rope>(std::move(rope));
  return setup;
}

}  // namespace mi::layers

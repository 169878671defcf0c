#include "weights/quantization.h"

#include <algorithm>

#include "base/error.h"

namespace mi::weights {
namespace {

using cpu::Coding;

constexpr int kMinSensitiveBits = 6;
// What affine matrices keep beside another mode. With fewer they would cause most of the error.
constexpr int kMinOtherBits = 4;

struct Mode {
  const char* name;
  Precision standard;
  const char* widths;
};
constexpr Mode kModes[] = {
    {"affine", {4, 64}, "2, 3, 4, 5, 6 or 8 bits, in groups of 32, 64 or 128"},
    {"mxfp4", {4, 32, Coding::mxfp4}, "4 bits in groups of 32"},
    {"mxfp8", {8, 32, Coding::mxfp8}, "8 bits in groups of 32"},
    {"nvfp4", {4, 16, Coding::nvfp4}, "4 bits in groups of 16"},
    {"trellis", {3, cpu::kRing, Coding::trellis}, "2, 3 or 4 bits in groups of 256"},
};

const Mode* find_mode(const std::string& name) {
  const Mode* mode = std::ranges::find(kModes, name, &Mode::name);
  return mode == std::end(kModes) ? nullptr : mode;
}

bool allows(const Mode& mode, int bits, int group) {
  if (mode.standard.mode == Coding::affine)
    return bits >= 2 && bits != 7 && bits <= 8 && (group == 32 || group == 64 || group == 128);
  return group == mode.standard.group &&
         (mode.standard.mode == Coding::trellis ? bits >= 2 && bits <= 4 : bits == mode.standard.bits);
}

Coding parse_trellis(const Json& entry) {
  const int state_bits = entry["L"].size_or(cpu::kStateBits, 64);
  const std::string code = entry["code"].string_or("1mad");
  if (state_bits != cpu::kStateBits || code != "1mad") {
    throw Error(Code::unsupported, "config.json asks for a trellis with L ", state_bits, " and the code \"", code,
                "\". Only L 12 with \"1mad\" is supported.");
  }
  return entry["axis"].integer(0, 1) ? Coding::trellis : Coding::transposed_trellis;
}

// As in mlx-lm, an override that names no mode is affine.
Precision parse(const Json& entry, Precision inherited) {
  const std::string name = entry["mode"].string_or("affine");
  const Mode* mode = find_mode(name);
  if (!mode) {
    throw Error(Code::unsupported, "The weights are quantized in the mode \"", name,
                "\". Use a checkpoint in affine, mxfp4, mxfp8, nvfp4 or trellis, or an unquantized one.");
  }
  const Precision fallback = inherited.bits && inherited.mode == mode->standard.mode ? inherited : mode->standard;
  const int bits = entry["bits"].size_or(fallback.bits, 64),
            group = entry["group_size"].size_or(fallback.group, 1 << 20);
  if (!allows(*mode, bits, group)) {
    throw Error(Code::unsupported, "config.json asks for ", bits, " bits in groups of ", group, ". The mode \"", name,
                "\" supports ", mode->widths, ".");
  }
  return {bits, group, fallback.mode == Coding::trellis ? parse_trellis(entry["trellis"]) : fallback.mode};
}

}  // namespace

Precision wanted_precision(const std::string& name, int bits, int group) {
  const Mode* mode = find_mode(name);
  if (name != "affine" && name != "mxfp4" && name != "trellis") {
    throw Error(Code::invalid_argument, "Weights cannot be quantized to \"", name, "\". Use affine, mxfp4 or trellis.");
  }
  if ((bits || name != "affine") && !allows(*mode, bits, group ? group : mode->standard.group)) {
    throw Error(Code::invalid_argument, "The mode \"", name, "\" supports ", mode->widths, ".");
  }
  return {bits, group, mode->standard.mode};
}

const char* name_of(Coding mode) {
  const Coding plain = cpu::is_trellis(mode) ? Coding::trellis : mode;
  return std::ranges::find(kModes, plain, [](const Mode& known) { return known.standard.mode; })->name;
}

StoredPrecisions::StoredPrecisions(const Json& config)
    : settings_(config[config.has("quantization") ? "quantization" : "quantization_config"]) {
  if (!settings_.has("quant_method")) {
    if (!settings_.is_null()) standard_ = parse(settings_, {});
  } else if (const std::string method = settings_["quant_method"].string(); method != "mxfp4") {
    throw Error(Code::unsupported, "The weights are quantized with \"", method,
                "\", which is not supported. Use an MLX checkpoint, or the unquantized one with the option quantize.");
  }
}

Precision StoredPrecisions::of(const std::string& stored_path, const std::string& path) const {
  const Json entry = settings_[settings_.has(stored_path) ? stored_path : path];
  if (entry.is_object()) return parse(entry, standard_);
  if (standard_.bits && entry.boolean_or(true)) return standard_;
  throw Error(Code::invalid_model, "The weights of ", stored_path,
              " are quantized, but config.json does not say so. Use the config that came with these weights.");
}

Precision precision_for(Precision wanted, int outputs, int inputs, bool sensitive) {
  if (wanted.mode != Coding::affine) {
    if (!sensitive && inputs % 32 == 0) {
      if (wanted.mode == Coding::mxfp4) return {wanted.bits, 32, wanted.mode};
      if (inputs % cpu::kRing == 0) return {wanted.bits, cpu::kRing, Coding::trellis};
      if (outputs % cpu::kRing == 0) return {wanted.bits, cpu::kRing, Coding::transposed_trellis};
    }
    wanted = {std::max(wanted.bits, kMinOtherBits)};
  }
  const int group = wanted.group ? wanted.group : inputs % 64 == 0 ? 64 : 32;
  if (!wanted.bits || inputs % group) return {};
  return {sensitive ? std::max(wanted.bits, kMinSensitiveBits) : wanted.bits, group};
}

}  // namespace mi::weights

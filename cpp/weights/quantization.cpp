#include "weights/quantization.h"

#include <algorithm>

#include "base/error.h"

namespace mi::weights {
namespace {

constexpr int kMinSensitiveBits = 6;

Precision parse(const Json& entry, Precision fallback) {
  if (const std::string mode = entry["mode"].string_or("affine"); mode != "affine") {
    throw Error(Code::unsupported, "The weights are quantized in the mode \"", mode,
                "\", and only \"affine\" is supported. Use an affine or an unquantized checkpoint.");
  }
  const Precision precision{entry["bits"].size_or(fallback.bits, 64),
                            entry["group_size"].size_or(fallback.group, 1 << 20)};
  const auto [bits, group] = precision;
  if (bits < 2 || bits == 7 || bits > 8 || (group != 32 && group != 64 && group != 128)) {
    throw Error(Code::unsupported, "config.json asks for ", bits, " bits in groups of ", group,
                ". Supported are 2, 3, 4, 5, 6 or 8 bits, in groups of 32, 64 or 128.");
  }
  return precision;
}

}  // namespace

StoredPrecisions::StoredPrecisions(const Json& config)
    : settings_(config[config.has("quantization") ? "quantization" : "quantization_config"]) {
  if (settings_.has("quant_method")) {
    throw Error(Code::unsupported, "The weights are quantized with \"", settings_["quant_method"].string(),
                "\", which is not supported. Use an MLX checkpoint, or the unquantized one with the option quantize.");
  }
  if (!settings_.is_null()) standard_ = parse(settings_, {4, 64});
}

Precision StoredPrecisions::of(const std::string& stored_path, const std::string& path) const {
  const Json entry = settings_[settings_.has(stored_path) ? stored_path : path];
  if (entry.is_object()) return parse(entry, standard_);
  if (standard_.bits && entry.boolean_or(true)) return standard_;
  throw Error(Code::invalid_model, "The weights of ", stored_path,
              " are quantized, but config.json does not say so. Use the config that came with these weights.");
}

Precision precision_for(Precision wanted, int inputs, bool sensitive) {
  const int group = wanted.group ? wanted.group : inputs % 64 == 0 ? 64 : 32;
  if (!wanted.bits || inputs % group) return {};
  return {sensitive ? std::max(wanted.bits, kMinSensitiveBits) : wanted.bits, group};
}

}  // namespace mi::weights

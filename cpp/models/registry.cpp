#include "models/registry.h"

#include "base/error.h"
#include "models/dense.h"

namespace mi::models {
namespace {

Builder dense(DenseFamily family) {
  return [family](const Json& config, weights::Loader& loader) { return build_dense(family, config, loader); };
}

}  // namespace

Builder find_family(const std::string& model_type) {
  const std::pair<const char*, Builder> families[] = {
      {"llama", dense({})},
      {"qwen3", dense({.head_norms = true, .head_dim = 128})},
  };
  std::string known;
  for (const auto& [name, builder] : families) {
    if (model_type == name) return builder;
    known += join(known.empty() ? "" : ", ", name);
  }
  throw Error(Code::unsupported, "The model_type \"", model_type,
              "\" is not supported. Use a model of one of these: ", known, ".");
}

}  // namespace mi::models

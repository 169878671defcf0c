#pragma once

#include <memory>

#include "models/model.h"
#include "weights/loader.h"

namespace mi::models {

// How a family differs from Llama, the model of which it is a look-alike.
struct DenseFamily {
  bool head_norms = false;
  // Where config.json gives none. 0 means the hidden size over the number of heads.
  int head_dim = 0;
};

std::unique_ptr<LanguageModel> build_dense(const DenseFamily& family, const Json& config, weights::Loader& loader);

}  // namespace mi::models

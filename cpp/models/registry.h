#pragma once

#include <functional>
#include <memory>

#include "models/model.h"
#include "weights/loader.h"

namespace mi::models {

// Builds a model whose weights the loader has yet to read.
using Builder = std::function<std::unique_ptr<LanguageModel>(const Json& config, weights::Loader& loader)>;

// Throws UNSUPPORTED, naming the families that there are.
Builder find_family(const std::string& model_type);

}  // namespace mi::models

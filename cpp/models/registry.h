#pragma once

#include <functional>
#include <memory>

#include "models/encoder.h"
#include "models/model.h"

namespace mi::models {

// These build a model whose weights the loader has yet to read.
using Builder = std::function<std::unique_ptr<LanguageModel>(Order order)>;
using EncoderBuilder =
    std::function<std::unique_ptr<Encoder>(const Json& config, const EncoderTask& task, weights::Loader& loader)>;

// Both throw UNSUPPORTED, naming the families that there are.
Builder find_family(const std::string& model_type);
EncoderBuilder find_encoder_family(const std::string& model_type);

}  // namespace mi::models

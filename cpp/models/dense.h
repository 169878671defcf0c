#pragma once

#include <memory>

#include "models/dense_config.h"
#include "models/encoder.h"
#include "models/model.h"

namespace mi::models {

std::unique_ptr<LanguageModel> build_dense(const DenseFamily& family, const Json& config, weights::Loader& loader);

// The same weights, reading whole texts.
std::unique_ptr<Encoder> build_dense_encoder(const DenseFamily& family, const Json& config, const EncoderTask& task,
                                             weights::Loader& loader);

}  // namespace mi::models

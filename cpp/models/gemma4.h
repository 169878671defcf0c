#pragma once

// The parts of Gemma 4 that its drafters and DiffusionGemma are made of too.

#include "models/decoder.h"

namespace mi::models {

// With the family's defaults. The others take this.
Json gemma4_config(const Json& config);
// For each layer, whether it has a window.
std::vector<bool> gemma4_windows(const Json& config);
layers::AttentionConfig gemma4_attention(const Json& config, int index, bool local);
// Its last stage multiplies by its "layer_scalar".
layers::Layer gemma4_layer(const layers::Site& site, const Json& config, const layers::AttentionConfig& attention,
                           int widening = 1);
Decoder gemma4_decoder(const Json& config, weights::Loader& loader);

}  // namespace mi::models

#include "models/encoder.h"

#include "base/error.h"
#include "layers/layer.h"

namespace mi::models {

EncoderSizes::EncoderSizes(const Json& config)
    : layers(config["num_hidden_layers"].size(layers::kMaxLayers)),
      vocab(config["vocab_size"].size(layers::kMaxVocab)),
      hidden(config["hidden_size"].size(layers::kMaxWidth)),
      heads(config["num_attention_heads"].size(layers::kMaxHeads)),
      intermediate(config["intermediate_size"].size(layers::kMaxWidth)) {
  if (hidden % heads || head_dim() % 2 || head_dim() > cpu::kMaxHeadDim) {
    throw Error(Code::invalid_model, "config.json has ", heads, " attention heads for a hidden_size of ", hidden,
                ". They must divide it into heads of an even size, at most ", cpu::kMaxHeadDim, ".");
  }
}

int count_labels(const Json& config) {
  return config.has("id2label") ? std::max(1, int(config["id2label"].object().size()))
                                : config["num_labels"].size_or(2, layers::kMaxWidth);
}

}  // namespace mi::models

#pragma once

#include "engine/embedder.h"
#include "engine/weights_load.h"

namespace mi::engine {

// One of sentence-transformers' Dense modules.
struct DenseSpec {
  std::string folder;
  int inputs, outputs;
  bool bias, tanh;
};

struct EmbedderSpec : WeightsSpec {
  models::EncoderTask task;
  std::vector<DenseSpec> dense = {};
};

struct LoadedEmbedder {
  std::shared_ptr<Embedder> embedder;
  std::string model_type, device;
  int outputs, max_tokens, vocab_size;
  size_t weight_bytes;
};

// Callable from any thread.
void load_embedder(EmbedderSpec spec, std::shared_ptr<Listener<LoadProgress, LoadedEmbedder>> listener);

}  // namespace mi::engine

#pragma once

#include "ops/texts.h"
#include "weights/loader.h"

namespace mi::models {

enum class Pooling { mean, first, last };

// What is wanted of an encoder.
struct EncoderTask {
  // Without one, the checkpoint's own head for sequences gives logits, or else the language model's does.
  std::optional<Pooling> pooling;
  // The tokens whose logits are wanted of a language model.
  std::vector<uint32_t> label_tokens = {};

  // A BERT's activations are mostly small beside their outliers, so coarse inputs hardly move an embedding. The scores
  // of attention magnify errors, and a reranker's result is one number.
  weights::Usage before_attention() const { return {.coarse_span = pooling ? 32 : 0, .uniform = pooling.has_value()}; }
  weights::Usage after_attention() const { return {.coarse_span = pooling ? 64 : 0, .uniform = pooling.has_value()}; }
};

struct TextBatch {
  ops::PackedTexts texts;
  // uint32 [tokens]. A type is 1 in the second text of a pair.
  mx::array tokens, types;
  // The one row of each text that the pooling takes, unless it takes them all.
  std::optional<mx::array> wanted;
};

struct EncoderShape {
  int vocab_size, max_tokens, layers;
  Pooling pooling;
  // Of `head`'s result.
  int outputs;
  // Activations that one layer makes for each token.
  size_t values_per_token;
};

// Reads whole texts. A batch goes through `embed`, each layer in turn and `finish`, and then its pooled rows through
// `head`. Past the last attention no token affects another, so the last layer gives only the rows that are wanted.
class Encoder {
 public:
  virtual ~Encoder() = default;

  virtual EncoderShape shape() const = 0;
  virtual mx::array embed(const TextBatch& batch) const = 0;
  virtual mx::array layer(int index, const mx::array& x, const TextBatch& batch) const = 0;
  virtual mx::array finish(const mx::array& x) const { return x; }
  virtual mx::array head(const mx::array& pooled) const = 0;

 protected:
  mx::array needed_rows(int index, const mx::array& x, const TextBatch& batch) const {
    return batch.wanted && index + 1 == shape().layers ? mx::take(x, *batch.wanted, 0) : x;
  }
};

// Whether the attention after this matrix may be coarse too.
inline bool is_coarse(const ops::Linear& layer) {
  return layer.weight->format().bits && layer.weight->format().coarse_span;
}

// The sizes that every family's config.json gives under the same names.
struct EncoderSizes {
  explicit EncoderSizes(const Json& config);

  int layers, vocab, hidden, heads, intermediate;

  int head_dim() const { return hidden / heads; }
  size_t values_per_token() const { return size_t(8) * hidden + intermediate; }
};

// How many logits a head for sequences gives.
int count_labels(const Json& config);

}  // namespace mi::models

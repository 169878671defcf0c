#pragma once

#include <functional>
#include <string>
#include <vector>

#include "layers/pass.h"
#include "ops/memory.h"

namespace mi::models {

// What a decoder needs to know of a segment, if it reads an encoder's output.
struct Source {
  const ops::Memory* memory;
  // Of each token. Those of parallel branches are the same.
  std::vector<uint32_t> positions;
  // If not null, it is given each layer's queries to the memory, as [tokens, heads * dim].
  std::vector<mx::array>* queries = nullptr;
};

// Is shown the output of each layer, by name.
using Observer = std::function<void(const std::string&, const mx::array&)>;

// The outputs of some layers, for every token.
struct Taps {
  // Ascending.
  std::vector<int> layers;
  std::vector<mx::array> outputs = {};
};

// Some consecutive tokens of a batch that stand in for a picture or a sound.
struct Insert {
  int first;
  // Each [tokens, hidden]: their embeddings, and then what is added to the outputs of the first layers.
  std::vector<mx::array> features;
};

// `x` has a row for each token of a batch. Those of each insert become what `change` makes of them.
mx::array splice(const mx::array& x, std::span<const Insert> inserts,
                 const std::function<mx::array(const Insert&, const mx::array& rows)>& change);

// The new tokens of several sequences, packed without padding.
struct Batch {
  std::vector<ops::Segment> segments;
  // The tokens, in ascending order, whose hidden states are wanted. There is at least one, and they are the last of
  // their segments.
  std::vector<uint32_t> wanted;
  // One for each segment, or none.
  std::vector<Source> sources = {};
  Observer observe = {};
  // uint32 [tokens]
  std::optional<mx::array> tokens = std::nullopt;
  std::vector<layers::Adapted> adapted = {};
  Taps* taps = nullptr;
  // For a canvas, which is the one segment: the mean embedding under the last step's prediction, as [tokens, hidden].
  std::optional<mx::array> expected = std::nullopt;
  // In order. None of their tokens needs logits. The caller puts in their embeddings.
  std::vector<Insert> inserts = {};
};

struct ModelShape {
  int vocab_size;
  int max_positions;
  ops::CacheShape cache;
  // Multiply-adds for each token: a fixed part, and a part for each position before it.
  double work_per_token, work_per_position;
  // Activations that one layer makes for each token.
  size_t values_per_token = 0;
  // Of weights that one token does not read: other tokens' embeddings, and the experts that it did not choose.
  size_t idle_bytes = 0;
  // Unless it is 0, the model was built for no more positions than this. It is built otherwise for more.
  int usual_positions = 0;
  // Unless it is 0, the model writes by denoising this many tokens at a time.
  int canvas = 0;
};

class Decoder;

class LanguageModel {
 public:
  virtual ~LanguageModel() = default;

  virtual const ops::Backend& backend() const = 0;
  virtual ModelShape shape() const = 0;

  // uint32 [tokens] to [tokens, hidden].
  virtual mx::array embed(const mx::array& tokens) const = 0;
  // [tokens, hidden] to [wanted, hidden]. Evaluating the result fills the caches of all the tokens.
  virtual mx::array forward(mx::array x, const Batch& batch) const = 0;
  // [rows, hidden] to float32 [rows, vocab].
  virtual mx::array logits(const mx::array& hidden) const = 0;
  // Its parts, for a drafter that shares them. It may be null.
  virtual const Decoder* decoder() const { return nullptr; }
};

// What a family builds a model from. The loader has yet to read its weights.
struct Order {
  Json config;
  weights::Loader& loader;
  // 0 if none was asked for.
  int context_length = 0;
  // All of config.json, if `config` is only its language model's part.
  Json outer = {};
};

}  // namespace mi::models

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cpu/attention.h"
#include "ops/linear.h"
#include "ops/placement.h"
#include "ops/rope.h"

namespace mi::ops {

// RMS norms of each head, before any rotation.
struct HeadNorms {
  Norm queries, keys;
  std::optional<Norm> values = std::nullopt;
};

// Each is null if there is none.
inline const Norm* query_norm(const std::optional<HeadNorms>& norms) { return norms ? &norms->queries : nullptr; }
inline const Norm* key_norm(const std::optional<HeadNorms>& norms) { return norms ? &norms->keys : nullptr; }
inline const Norm* value_norm(const std::optional<HeadNorms>& norms) {
  return norms && norms->values ? &*norms->values : nullptr;
}

// How one layer attends.
struct Pattern {
  float scale;
  const Rope* rope = nullptr;
  std::optional<HeadNorms> norms = std::nullopt;
  // The limit of a soft cap on the scores, or 0.
  float cap = 0;
  // [query heads]: the score of a position that every token sees, and whose value is zero.
  std::optional<mx::array> sinks = std::nullopt;
};

// The positions that each token is to see.
struct Selection {
  // For each segment, as its own `mask`; or none, if its tokens see all.
  std::vector<std::optional<mx::array>> masks;
  // Evaluating these stores the keys that chose them.
  std::vector<mx::array> stored;
};

struct PlainLayer;

// Causal attention over a ragged batch: the segments' tokens are packed one after another, without padding. It is
// made once for a step, after the stores, which have one plan, have been reserved, and serves every layer.
class BatchAttention {
 public:
  BatchAttention(const Backend& backend, std::vector<Segment> segments);
  BatchAttention(const BatchAttention&) = delete;

  const std::vector<Segment>& segments() const { return segments_; }

  // q is [tokens, query heads * dim]. `kv` is the keys and the values, each [tokens, heads * dim], or is empty if this
  // step has already stored them in that layer. Normalises and rotates q and k, stores k and v, and returns the shape
  // of q. The result must be evaluated before the store is used by another batch.
  mx::array operator()(int layer, const mx::array& q, const std::vector<mx::array>& kv, const Pattern& pattern,
                       const Selection* selection = nullptr) const;

  // Only stores, once the results are evaluated.
  std::vector<mx::array> store(int layer, const mx::array& k, const mx::array& v, const Pattern& pattern) const;

  // In attention_select.cpp. Stores the one head of `k`, and lets each token see the `count` positions with the
  // highest sum over its heads of weight * relu(q . k). `weights` is [tokens, heads].
  Selection select(int layer, const mx::array& q, const mx::array& k, const mx::array& weights, const Rope& rope,
                   int count) const;

 private:
  // What the CPU kernels of all the layers share.
  struct Plan {
    // For each group of layers.
    std::vector<std::vector<cpu::Sequence>> sequences;
    std::vector<std::shared_ptr<Block>> held;
    std::map<const Rope*, std::vector<float>> rotations;
  };

  // A layer's attention for our kernels, but for its arrays. It points into the plan.
  cpu::Attention describe(int layer, const Rope* rope) const;

  PlainLayer plain_layer(int layer) const;

  const Backend& backend_;
  std::vector<Segment> segments_;
  Stretch whole_;
  std::shared_ptr<Plan> plan_;
  // For each group of layers, if the backend is plain. They point into the segments.
  std::vector<std::vector<Placement>> placements_;
};

// [tokens, heads * dim] to [1, heads, tokens, dim], which is what stock attention takes, and back.
mx::array split_heads(const mx::array& x, int dim, const Norm* norm = nullptr);
mx::array merge_heads(const mx::array& x);

inline mx::array array_of(std::span<const uint32_t> ids) {
  return mx::array(ids.begin(), {int(ids.size())}, mx::uint32);
}

// Rows, or columns, `first` to `first + count` of a matrix, without a copy.
mx::array rows_of(const mx::array& x, int first, int count);
mx::array columns_of(const mx::array& x, int first, int count);

}  // namespace mi::ops

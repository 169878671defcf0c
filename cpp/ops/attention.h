#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/kv_store.h"
#include "ops/linear.h"

namespace mi::ops {

// Rotary position embedding over a whole head, pairing value i with value i + dim / 2.
struct Rope {
  Rope(std::vector<float> radians_per_position, float cosine_gain);

  // For our kernels: the cosines and then the sines of each position from `first` up to `end`.
  void append_rotations(int first, int end, std::vector<float>& rotations) const;

  std::vector<float> frequencies;
  // Multiplies the cosines and sines.
  float gain;
  // 1 / frequencies, which MLX's own op takes.
  mx::array periods;
};

// One sequence's share of a batch: its next `count` tokens, which follow the `position` that it has in `store`.
struct Segment {
  KvStore* store;
  int position, count;
  // Bool [count, position + count], for tokens that see only some of those before them: the branches of a tree.
  std::optional<mx::array> mask = std::nullopt;
};

struct HeadNorms {
  Norm queries, keys;
};

// Causal attention over a ragged batch: the segments' tokens are packed one after another, without padding. It is
// made once for a step, after the stores, which have one plan, have been reserved, and serves every layer.
class BatchAttention {
 public:
  // Without a `rope`, nothing is rotated.
  BatchAttention(const Backend& backend, const Rope* rope, std::vector<Segment> segments);

  // q is [tokens, query heads * dim]; k and v are [tokens, heads * dim]. Normalises and rotates q and k, stores k and
  // v, and returns the shape of q. The result must be evaluated before the store is used by another batch.
  mx::array operator()(int layer, const mx::array& q, const mx::array& k, const mx::array& v,
                       const std::optional<HeadNorms>& norms, float scale) const;

 private:
  struct Plan;

  mx::array plain(const Segment& segment, int layer, const mx::array& q, const mx::array& k, const mx::array& v,
                  const std::optional<HeadNorms>& norms, float scale) const;

  const Backend& backend_;
  const Rope* rope_;
  std::vector<Segment> segments_;
  std::shared_ptr<Plan> plan_;
};

// [tokens, heads * dim] to [1, heads, tokens, dim], which is what stock attention takes, and back.
mx::array split_heads(const mx::array& x, int dim, const Norm* norm = nullptr);
mx::array merge_heads(const mx::array& x);

inline mx::array array_of(std::span<const uint32_t> ids) {
  return mx::array(ids.begin(), {int(ids.size())}, mx::uint32);
}

// Rows `first` to `first + count` of a matrix, without a copy.
mx::array rows_of(const mx::array& x, int first, int count);

}  // namespace mi::ops

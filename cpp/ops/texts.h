#pragma once

// Ops over whole texts, as an encoder takes them: packed one after another, without padding, and with no cache.

#include <map>

#include "cpu/text_attention.h"
#include "ops/attention.h"

namespace mi::ops {

struct TextPattern {
  int dim;
  float scale;
  cpu::Sight sight = {};
  // Of whole heads, and not interleaved.
  const Rope* rope = nullptr;
  std::optional<HeadNorms> norms = {};
  // [heads, 2 * n + 1], for texts of up to n + 1 tokens. It is added to a score by how far the key lies after the
  // query.
  std::optional<mx::array> bias = {};
  // Our CPU kernels may round all its operands to int8.
  bool coarse = false;
};

class PackedTexts {
 public:
  // No text is empty.
  PackedTexts(const Backend& backend, std::span<const int> lengths);

  // Where each text starts, and then where the last one ends.
  const std::vector<int>& starts() const { return *starts_; }
  // Of each token, within its text.
  const std::vector<uint32_t>& positions() const { return positions_; }

  // q and the result are [tokens, query heads * dim]; k and v are [tokens, heads * dim].
  mx::array attend(const mx::array& q, const mx::array& k, const mx::array& v, const TextPattern& pattern) const;

  // [tokens, width] to [texts, width]. Each mean leaves out that many of its text's first tokens; of none, it is 0.
  mx::array means(const mx::array& x, const std::vector<int>& skipped) const;

 private:
  mx::array attend_plainly(const mx::array& q, const mx::array& k, const mx::array& v,
                           const TextPattern& pattern) const;
  std::shared_ptr<const std::vector<float>> rotations_of(const Rope* rope) const;

  Backend backend_;
  std::shared_ptr<const std::vector<int>> starts_;
  std::vector<uint32_t> positions_;
  mutable std::map<const Rope*, std::shared_ptr<std::vector<float>>> rotations_;
};

}  // namespace mi::ops

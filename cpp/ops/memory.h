#pragma once

#include <span>

#include "ops/attention.h"

namespace mi::ops {

// What is done to each head of some tokens before attention.
struct Shaping {
  std::optional<HeadNorms> norms = {};
  // As Rope::rotations_at gives them, for queries and keys.
  std::optional<mx::array> rotations = {};
};

// Keys and values that are written once, and that every query sees whole: an encoder's own, or those which a decoder
// takes from it. Stock MLX keeps them as floats, whatever the shape's encoding.
class Memory {
 public:
  // Throws OUT_OF_MEMORY.
  Memory(const Backend& backend, Budget& budget, KvShape shape, int length);
  // The caller has counted its bytes.
  Memory(const Backend& backend, KvShape shape, int length);

  static size_t bytes_of(const Backend& backend, KvShape shape, int length);

  int length() const { return length_; }

  // k and v are [tokens, heads * dim], from position `first` on: parts go in order, each evaluated before the next. The
  // writing is done once the result has been evaluated. A layer may be written again after all that read it has been
  // evaluated.
  std::vector<mx::array> write(int layer, const mx::array& k, const mx::array& v, int first = 0,
                               const Shaping& shaping = {});
  // [length][dim], for the host. The writing must be done.
  std::vector<float> keys(int layer, int head) const;

  // The next `count` rows of a batch of queries attend to `memory`.
  struct Reader {
    const Memory* memory;
    int count;
  };
  // q and the result are [tokens, heads * dim]. The memories have one shape, and may differ in length.
  static mx::array attend(std::span<const Reader> readers, int layer, const mx::array& q, float scale,
                          const Shaping& shaping = {});

 private:
  std::vector<uint8_t*> pages() const;

  Backend backend_;
  KvShape shape_;
  int length_;
  Budget::Charge charge_;
  std::shared_ptr<Block> block_;
  // For each layer: its keys and values for stock MLX, or else the mark of our kernel's having written them.
  std::vector<std::vector<mx::array>> written_;
};

}  // namespace mi::ops

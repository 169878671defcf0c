#pragma once

#include <memory>
#include <vector>

#include "base/block.h"
#include "cpu/attention.h"
#include "ops/backend.h"

namespace mi::ops {

using KvShape = cpu::PageShape;

// Room for one sequence's keys and values in every layer, in the form that the backend's attention reads. For our
// kernels that is pages, which are written in place and never move. For stock MLX it is an array a layer, of which the
// store holds the only reference, so that MLX updates it in place too.
class KvStore {
 public:
  KvStore(const Backend& backend, KvShape shape) : backend_(backend), shape_(shape) {}

  static size_t bytes_per_token(const Backend& backend, KvShape shape);

  // Makes room for this many positions, or throws OUT_OF_MEMORY and changes nothing.
  void reserve(int positions);
  void release();

  KvShape shape() const { return shape_; }
  const std::vector<std::shared_ptr<Block>>& pages() const { return pages_; }
  // [1, heads, capacity, dim]
  mx::array& keys(int layer) { return arrays_[2 * layer]; }
  mx::array& values(int layer) { return arrays_[2 * layer + 1]; }

 private:
  Backend backend_;
  KvShape shape_;
  int capacity_ = 0;
  std::vector<std::shared_ptr<Block>> pages_;
  std::vector<mx::array> arrays_;
};

}  // namespace mi::ops

#pragma once

#include <memory>
#include <vector>

#include "base/block.h"
#include "cpu/attention.h"
#include "ops/backend.h"

namespace mi::ops {

using KvShape = cpu::PageShape;

// Room for one sequence's keys and values in every layer, in the form that the backend's attention reads. For our
// kernels that is pages, which are written in place and never move. For stock MLX it is two arrays a layer,
// which are updated in place too.
class KvStore {
 public:
  KvStore(const Backend& backend, KvShape shape) : backend_(backend), shape_(shape) {}

  static size_t bytes_per_token(const Backend& backend, KvShape shape);

  // Makes room for this many positions, or throws OUT_OF_MEMORY and changes nothing.
  void reserve(int positions);
  void release();

  KvShape shape() const { return shape_; }
  const std::vector<std::shared_ptr<Block>>& pages() const { return pages_; }

  // For stock MLX: writes [1, heads, count, dim] from `position` on, and returns everything up to its end. `part` is
  // twice the layer for keys, and one more for values.
  mx::array write(int part, int position, const mx::array& update);
  const std::vector<mx::array>& arrays() const { return arrays_; }

 private:
  Backend backend_;
  KvShape shape_;
  int capacity_ = 0;
  std::vector<std::shared_ptr<Block>> pages_;
  std::vector<mx::array> arrays_;
};

}  // namespace mi::ops

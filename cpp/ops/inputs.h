#pragma once

#include "cpu/product.h"
#include "ops/linear.h"
#include "ops/primitive.h"

namespace mi::ops {

// A kernel's inputs of which some may be absent.
class Inputs {
 public:
  struct Slot {
    int index = -1;
    template <class T = float>
    const T* in(const Buffers& buffers) const {
      return index < 0 ? nullptr : buffers.in<T>(index);
    }
  };
  struct NormSlots {
    Slot gain, shift;
    float eps = 0;
    cpu::Norm in(const Buffers& buffers) const { return {gain.in(buffers), shift.in(buffers), eps}; }
  };

  Slot add(const std::optional<mx::array>& array) {
    if (!array) return {};
    arrays.push_back(*array);
    return {int(arrays.size()) - 1};
  }
  NormSlots add(const Norm* norm) {
    return norm ? NormSlots{add(norm->gain), add(norm->shift), norm->eps} : NormSlots{};
  }

  std::vector<mx::array> arrays;
};

}  // namespace mi::ops

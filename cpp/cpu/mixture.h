#pragma once

#include <span>

#include "cpu/context.h"
#include "cpu/matrix.h"

namespace mi::cpu {

// One matrix of each expert, as blocks of `outputs` rows in a taller one. That is a whole number of panels.
struct Stack {
  PackedMatrix whole;
  int outputs;
  // Expert `e` has the block `first + e * stride`.
  int first, stride;

  PackedMatrix of(int expert) const {
    const size_t panels = size_t(first + expert * stride) * outputs / kPanel;
    return {outputs, whole.inputs, whole.format, whole.data + panels * whole.panel_bytes()};
  }
};

// out = residual + the sum of down(silu(gate(x)) * up(x)) over each row's best experts, by the softmax of their logits.
struct Mixture {
  const float *x, *logits, *residual;
  float* out;
  int rows, experts, chosen;
  Stack gate, up, down;
};

void run_mixture(const Context& context, const Mixture& mixture);

}  // namespace mi::cpu

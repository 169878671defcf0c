#pragma once

#include "ops/linear.h"

namespace mi::ops {

// One matrix of each expert, as blocks of `outputs` rows in a taller one. `outputs` is a multiple of 32.
struct Stack {
  std::shared_ptr<const Matrix> whole;
  int outputs;
  // Expert `e` has the block `first + e * stride`.
  int first = 0, stride = 1;
};

struct Experts {
  Stack gate, up, down;
  // How many of them a token takes.
  int chosen;
};

// residual + the sum of down(silu(gate(x)) * up(x)) over each token's best experts, by the softmax of their logits.
// `logits` is [tokens, experts].
mx::array mix_add(const Backend& backend, const mx::array& x, const mx::array& logits, const Experts& experts,
                  const mx::array& residual);

}  // namespace mi::ops

#pragma once

#include "cpu/mixture.h"
#include "ops/linear.h"

namespace mi::ops {

// Matrices of `outputs` rows, one below another, each padded to whole panels.
struct Stack {
  std::shared_ptr<const Matrix> whole;
  int outputs;
};

// x is [tokens, heads * stride], and each head's `inputs` values from `first` on go through that head's matrix. The
// result is [tokens, heads * outputs].
mx::array project_heads(const Backend& backend, const mx::array& x, const Stack& stack, int first = 0);

struct Router {
  cpu::Routing routing;
  // Float32 [experts], as in cpu::route.
  std::optional<mx::array> preferences = std::nullopt, gains = std::nullopt;
};

// Its matrices are padded as those of a stack are.
struct HeldExpert {
  int number;
  const Matrix &gate, &up, &down;
};
// The experts are valid only during the call.
using ExpertUse = std::function<void(std::span<const HeldExpert>)>;
// Passes each of the wanted experts to `use` once, in as many calls as it likes.
using ExpertSource = std::function<void(std::span<const int> wanted, const ExpertUse& use)>;

// Gated MLPs.
struct Experts {
  Stack gate, up, down;
  // If it is set, the stacks hold nothing.
  ExpertSource source = nullptr;
  Activation activation = {};
  // [experts, outputs]
  std::optional<mx::array> gate_bias = std::nullopt, up_bias = std::nullopt, down_bias = std::nullopt;
};

// residual + the weighted sum of each token's experts, which its row of `logits` chooses. They take norm(x) if there is
// a norm.
mx::array mix(const Backend& backend, const mx::array& x, const mx::array& logits, const Router& router,
              const Experts& experts, const std::optional<mx::array>& residual, const Norm* norm = nullptr);

}  // namespace mi::ops

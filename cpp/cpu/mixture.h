#pragma once

#include <functional>
#include <span>

#include "cpu/context.h"
#include "cpu/matrix.h"

namespace mi::cpu {

// How a row's logits choose its experts and weigh them.
struct Routing {
  int experts, chosen;
  // Scores are the sigmoids of the logits, or else their softmax.
  bool sigmoid = false;
  // The chosen scores are made to sum to 1, before the gain.
  bool renormalise = true;
  float gain = 1;
  // Only experts of the best groups are chosen. A group counts as its two best.
  int groups = 1, kept_groups = 1;
};

// `preferences` are added to the scores for the choice alone, and `gains` multiply the weights. Both may be null.
void route(const Routing& routing, const float* logits, const float* preferences, const float* gains, uint32_t* chosen,
           float* weights);

struct Expert {
  int number;
  PackedMatrix gate, up, down;
};

// Passes each of the wanted experts to `use` once, in as many calls as it likes.
using ExpertSupply =
    std::function<void(std::span<const int> wanted, const std::function<void(std::span<const Expert>)>& use)>;

// out = residual + the weighted sum of down(activation(gate(x)) * up(x)) over each row's chosen experts.
struct Mixture {
  const float* x;
  const float* residual;  // Or null.
  float* out;
  int rows, width, inner, experts, chosen;
  const uint32_t* choices;  // [rows][chosen]
  const float* weights;     // [rows][chosen]
  Activation activation;
  const float *gate_bias, *up_bias, *down_bias;  // [experts][outputs], or null
};

void run_mixture(const Context& context, const Mixture& mixture, const ExpertSupply& supply);

// Block `index` of a matrix that stacks several of `rows` rows, each padded to whole panels.
inline PackedMatrix block_of(const PackedMatrix& stack, int rows, int index) {
  PackedMatrix block{rows, stack.inputs, stack.format};
  block.data = stack.data + index * block.bytes();
  return block;
}

}  // namespace mi::cpu

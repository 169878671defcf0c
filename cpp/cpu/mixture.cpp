#include "cpu/mixture.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/block.h"
#include "cpu/product.h"
#include "cpu/sampling.h"

namespace mi::cpu {
namespace {

struct Visit {
  size_t row;
  float weight;
};

// For each expert, the rows that chose it.
std::vector<std::vector<Visit>> route(const Mixture& mixture) {
  std::vector<std::vector<Visit>> visits(mixture.experts);
  std::vector<uint32_t> best(mixture.chosen);
  for (size_t row = 0; row < size_t(mixture.rows); ++row) {
    const std::span logits(mixture.logits + row * mixture.experts, mixture.experts);
    top_indices(logits, best);
    const auto weight_of = [&](uint32_t expert) { return std::exp(logits[expert] - logits[best[0]]); };
    float total = 0;
    for (const uint32_t expert : best) total += weight_of(expert);
    for (const uint32_t expert : best) visits[expert].push_back({row, weight_of(expert) / total});
  }
  return visits;
}

}  // namespace

// A row adds up its experts in the order of their numbers, so its result does not depend on the other rows.
void run_mixture(const Context& context, const Mixture& mixture) {
  const int width = mixture.down.outputs, inner = mixture.gate.outputs;
  thread_local Block scratch;
  float* outer_rows = scratch.reserve<float>(size_t(mixture.rows) * (width + inner));
  float* inner_rows = outer_rows + size_t(mixture.rows) * width;
  std::copy_n(mixture.residual, size_t(mixture.rows) * width, mixture.out);

  const auto visits = route(mixture);
  for (int expert = 0; expert < mixture.experts; ++expert) {
    const std::vector<Visit>& own = visits[expert];
    const int rows = int(own.size());
    if (!rows) continue;
    for (size_t i = 0; i < own.size(); ++i) std::copy_n(mixture.x + own[i].row * width, width, outer_rows + i * width);
    const Projection gated[] = {{mixture.gate.of(expert), nullptr, inner_rows},
                                {mixture.up.of(expert), nullptr, inner_rows}};
    run_product(context, {outer_rows, rows, width, gated, {}, Activation::swiglu});
    const Projection down[] = {{mixture.down.of(expert), nullptr, outer_rows}};
    run_product(context, {inner_rows, rows, inner, down});
    for (size_t i = 0; i < own.size(); ++i) {
      float* out = mixture.out + own[i].row * width;
      for (int column = 0; column < width; ++column) out[column] += own[i].weight * outer_rows[i * width + column];
    }
  }
}

}  // namespace mi::cpu

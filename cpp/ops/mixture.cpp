#include "ops/mixture.h"

#include "cpu/mixture.h"
#include "ops/primitive.h"

namespace mi::ops {
namespace {

// x is [tokens, 1 or chosen, 1, inputs], and `best` is [tokens, chosen].
mx::array gathered_product(const mx::array& x, const Stack& stack, const mx::array& best) {
  const auto part = [&](int index) {
    const mx::array& whole = stack.whole->arrays()[index];
    return mx::reshape(whole, {-1, stack.outputs, whole.shape(1)});
  };
  const mx::array blocks = best * mx::array(uint32_t(stack.stride)) + mx::array(uint32_t(stack.first));
  const Format format = stack.whole->format();
  if (!format.bits) return mx::gather_mm(x, mx::swapaxes(part(0), 1, 2), std::nullopt, blocks);
  return mx::gather_qmm(x, part(0), part(1), part(2), std::nullopt, blocks, true, format.group, format.bits);
}

mx::array plain_mix(const mx::array& x, const mx::array& logits, const Experts& experts) {
  const mx::array best = mx::slice(mx::argsort(mx::negative(logits), 1), {0, 0}, {x.shape(0), experts.chosen});
  const mx::array weights = mx::softmax(mx::take_along_axis(logits, best, 1), 1, true);
  const mx::array rows = mx::expand_dims(x, std::vector{1, 2}), gate = gathered_product(rows, experts.gate, best);
  const mx::array inner = gate * mx::sigmoid(gate) * gathered_product(rows, experts.up, best);
  return mx::sum(mx::squeeze(gathered_product(inner, experts.down, best), 2) * mx::expand_dims(weights, 2), 1);
}

}  // namespace

mx::array mix_add(const Backend& backend, const mx::array& x, const mx::array& logits, const Experts& experts,
                  const mx::array& residual) {
  if (backend.plain) return residual + plain_mix(x, logits, experts);
  return run_on_cpu(
      "Mixture", {x, logits, residual}, {x.shape()}, mx::float32,
      [context = backend.host, experts, rows = x.shape(0), count = logits.shape(1)](const Buffers& buffers) {
        const auto packed = [](const Stack& stack) {
          return cpu::Stack{stack.whole->packed(), stack.outputs, stack.first, stack.stride};
        };
        cpu::run_mixture(context, {buffers.in(0), buffers.in(1), buffers.in(2), buffers.out(), rows, count,
                                   experts.chosen, packed(experts.gate), packed(experts.up), packed(experts.down)});
      })[0];
}

}  // namespace mi::ops

#include "ops/mixture.h"

#include <cmath>
#include <map>
#include <numeric>

#include "ops/gpu_ops.h"
#include "ops/inputs.h"

namespace mi::ops {
namespace {

// From this many visits on, a GPU gains by reading each expert once.
constexpr int kSortedVisits = 64;

mx::array without_padding(const mx::array& y, const Stack& stack) {
  return y.shape(-1) == stack.outputs ? y : mx::split(y, mx::Shape{stack.outputs}, -1)[0];
}

// x is [..., 1, inputs].
mx::array multiply(const mx::array& x, const Stack& stack, const Matrix::Blocks& blocks) {
  return without_padding(stack.whole->multiply_blocks(x, blocks, round_up(stack.outputs, cpu::kPanel)), stack);
}

// For each of [tokens, chosen] visits, its token, and its own number. MLX would launch kernels for them in each
// product.
const std::pair<mx::array, mx::array>& numbers_of(const mx::Shape& visits) {
  static auto* known = new std::map<std::pair<int, int>, std::pair<mx::array, mx::array>>;
  const std::pair key(visits[0], visits[1]);
  if (const auto found = known->find(key); found != known->end()) return found->second;
  std::vector<uint32_t> tokens, own(visits[0] * visits[1]);
  std::iota(own.begin(), own.end(), 0);
  for (const uint32_t visit : own) tokens.push_back(visit / visits[1]);
  return known->emplace(key, std::pair{mx::array(tokens.begin(), visits), mx::array(own.begin(), visits)})
      .first->second;
}

mx::array best_of(const mx::array& ranks, int count) {
  return mx::split(mx::argpartition(mx::negative(ranks), count - 1, -1), mx::Shape{count}, -1)[0];
}

// The chosen experts and their weights, each [tokens, chosen].
std::pair<mx::array, mx::array> route(const Router& router, const mx::array& logits) {
  const cpu::Routing& routing = router.routing;
  const mx::array wide = mx::astype(logits, mx::float32);
  const mx::array scores = routing.sigmoid ? mx::sigmoid(wide) : mx::softmax(wide, 1);
  mx::array ranks = !routing.sigmoid ? logits : router.preferences ? scores + *router.preferences : scores;
  if (routing.kept_groups < routing.groups) {
    const mx::array groups = mx::unflatten(mx::astype(ranks, mx::float32), 1, {routing.groups, -1});
    const mx::array worst = best_of(-mx::sum(mx::topk(groups, 2, 2), 2), routing.groups - routing.kept_groups);
    ranks = mx::flatten(mx::put_along_axis(groups, mx::expand_dims(worst, 2), mx::array(-INFINITY), 1), 1, 2);
  }
  const mx::array best = best_of(ranks, routing.chosen);
  mx::array weights = mx::take_along_axis(scores, best, 1);
  if (routing.renormalise) {
    weights = routing.sigmoid ? weights / (mx::sum(weights, 1, true) + 1e-20f)
                              : mx::softmax(mx::take_along_axis(logits, best, 1), 1, true);
  }
  if (router.gains) weights = weights * mx::take(*router.gains, best, 0);
  return {best, times(weights, routing.gain)};
}

// Each token's experts' outputs, [tokens, chosen, width].
mx::array visit(const Backend& backend, const mx::array& x, const mx::array& best, const Experts& experts) {
  const bool sorted = int(best.size()) >= kSortedVisits;
  const mx::array order = mx::argsort(mx::flatten(best)), blocks = sorted ? mx::take(best, order) : best;
  const mx::array rows = sorted ? mx::take(x, mx::floor_divide(order, mx::array(uint32_t(best.shape(1)))), 0) : x;
  Matrix::Blocks inward{blocks, {}, sorted}, outward = inward;
  if (!sorted) std::tie(inward.from, outward.from) = numbers_of(best.shape());
  const auto through = [&](const mx::array& input, const Matrix::Blocks& which, const Stack& stack, const auto& bias) {
    const mx::array y = multiply(input, stack, which);
    return bias ? y + mx::expand_dims(mx::take(*bias, blocks, 0), -2) : y;
  };
  const mx::array input = mx::expand_dims(rows, -2);
  const mx::array inner = activate(backend, experts.activation, through(input, inward, experts.gate, experts.gate_bias),
                                   through(input, inward, experts.up, experts.up_bias));
  const mx::array outer = mx::squeeze(through(inner, outward, experts.down, experts.down_bias), -2);
  return sorted ? mx::unflatten(mx::take(outer, mx::argsort(order), 0), 0, best.shape()) : outer;
}

mx::array through_one(const Backend& backend, const mx::array& x, const HeldExpert& held, const Experts& experts) {
  const auto through = [&](const mx::array& input, const Matrix& matrix, const Stack& stack, const auto& bias) {
    const mx::array y = without_padding(matrix.multiply(input), stack);
    return bias ? y + mx::take(*bias, held.number, 0) : y;
  };
  const mx::array inner = activate(backend, experts.activation, through(x, held.gate, experts.gate, experts.gate_bias),
                                   through(x, held.up, experts.up, experts.up_bias));
  return through(inner, held.down, experts.down, experts.down_bias);
}

// As `visit`. The host has to know the choices, so it waits for them.
mx::array visit_streamed(const Backend& backend, const mx::array& x, const mx::array& best, const Experts& experts) {
  mx::array choices = mx::contiguous(best);
  choices.eval();
  std::map<int, std::vector<uint32_t>> visits;
  for (uint32_t i = 0; i < choices.size(); ++i) visits[int(choices.data<uint32_t>()[i])].push_back(i);
  std::vector<int> wanted;
  for (const auto& [number, own] : visits) wanted.push_back(number);

  std::vector<mx::array> outputs;
  std::vector<uint32_t> places(choices.size());
  uint32_t done = 0;
  experts.source(wanted, [&](std::span<const HeldExpert> all) {
    for (const HeldExpert& held : all) {
      std::vector<uint32_t> rows;
      for (const uint32_t visit : visits.at(held.number)) {
        rows.push_back(visit / best.shape(1));
        places[visit] = done++;
      }
      outputs.push_back(through_one(backend, x.shape(0) == 1 ? x : mx::take(x, array_of(rows), 0), held, experts));
    }
    // Until then, an evicted expert would keep its memory.
    mx::eval(outputs);
  });
  return mx::unflatten(mx::take(mx::concatenate(outputs, 0), array_of(places), 0), 0, best.shape());
}

cpu::PackedMatrix block_of(const Stack& stack, int index) {
  return cpu::block_of(stack.whole->packed(), stack.outputs, index);
}

cpu::ExpertSupply streamed_supply(const Experts& experts) {
  return [source = experts.source, inner = experts.gate.outputs, width = experts.down.outputs](
             std::span<const int> wanted, const auto& use) {
    source(wanted, [&](std::span<const HeldExpert> held) {
      std::vector<cpu::Expert> all;
      for (const auto& [number, gate, up, down] : held) {
        all.push_back({number, cpu::block_of(gate.packed(), inner, 0), cpu::block_of(up.packed(), inner, 0),
                       cpu::block_of(down.packed(), width, 0)});
      }
      use(all);
    });
  };
}

cpu::ExpertSupply supply_of(const Experts& experts) {
  if (experts.source) return streamed_supply(experts);
  return [gate = experts.gate, up = experts.up, down = experts.down](std::span<const int> wanted, const auto& use) {
    std::vector<cpu::Expert> all;
    for (const int number : wanted)
      all.push_back({number, block_of(gate, number), block_of(up, number), block_of(down, number)});
    use(all);
  };
}

}  // namespace

mx::array project_heads(const Backend& backend, const mx::array& x, const Stack& stack, int first) {
  const int tokens = x.shape(0), heads = stack.whole->outputs() / round_up(stack.outputs, cpu::kPanel);
  const int stride = x.shape(1) / heads;
  if (backend.plain) {
    const mx::array own = mx::slice(mx::reshape(x, {tokens, heads, stride}), {0, 0, first},
                                    {tokens, heads, first + stack.whole->inputs()});
    if (const auto ours = backend.shaders ? gpu_project_heads(backend, own, stack) : std::nullopt)
      return mx::reshape(*ours, {tokens, -1});
    const mx::array y = multiply(mx::swapaxes(own, 0, 1), stack, {});
    return mx::flatten(mx::swapaxes(y, 0, 1), 1, 2);
  }
  return run_on_cpu(
      "Heads", {x}, {{tokens, heads * stack.outputs}}, mx::float32,
      [=, context = backend.host](const Buffers& buffers) {
        std::vector<cpu::Projection> projections(heads);
        std::vector<cpu::Product> products;
        for (int head = 0; head < heads; ++head) {
          projections[head] = {block_of(stack, head), nullptr, buffers.out() + head * stack.outputs, nullptr,
                               heads * stack.outputs};
          products.push_back({buffers.in(0) + head * stride + first, tokens, heads * stride, {&projections[head], 1}});
        }
        cpu::run_products(context, products);
      })[0];
}

mx::array mix(const Backend& backend, const mx::array& x, const mx::array& logits, const Router& router,
              const Experts& experts, const std::optional<mx::array>& residual, const Norm* norm) {
  if (const auto ours = backend.shaders ? gpu_mix(backend, x, logits, router, experts, residual, norm) : std::nullopt)
    return *ours;
  if (norm) return mix(backend, normalise(backend, x, *norm), logits, router, experts, residual);
  if (backend.plain) {
    const auto [best, weights] = route(router, logits);
    const mx::array outputs = (experts.source ? visit_streamed : visit)(backend, x, best, experts);
    const mx::array shares = mx::expand_dims(mx::astype(weights, x.dtype()), 1);
    return mx::squeeze(
        residual ? mx::addmm(mx::expand_dims(*residual, 1), shares, outputs) : mx::matmul(shares, outputs), 1);
  }
  Inputs inputs{{x, logits}};
  const auto added = inputs.add(residual), preferences = inputs.add(router.preferences),
             gains = inputs.add(router.gains);
  const std::array biases{inputs.add(experts.gate_bias), inputs.add(experts.up_bias), inputs.add(experts.down_bias)};
  return run_on_cpu(
      "Mixture", std::move(inputs.arrays), {x.shape()}, mx::float32,
      [=, context = backend.host, routing = router.routing, supply = supply_of(experts), rows = x.shape(0),
       width = x.shape(1), inner = experts.gate.outputs, activation = experts.activation](const Buffers& buffers) {
        std::vector<uint32_t> choices(size_t(rows) * routing.chosen);
        std::vector<float> weights(choices.size());
        for (size_t row = 0; row < size_t(rows); ++row) {
          cpu::route(routing, buffers.in(1) + row * routing.experts, preferences.in(buffers), gains.in(buffers),
                     &choices[row * routing.chosen], &weights[row * routing.chosen]);
        }
        cpu::run_mixture(context,
                         {buffers.in(0), added.in(buffers), buffers.out(), rows, width, inner, routing.experts,
                          routing.chosen, choices.data(), weights.data(), activation, biases[0].in(buffers),
                          biases[1].in(buffers), biases[2].in(buffers)},
                         supply);
      })[0];
}

}  // namespace mi::ops

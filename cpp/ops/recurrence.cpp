#include "ops/recurrence.h"

#include <cmath>

#include "ops/inputs.h"

namespace mi::ops {
namespace {

struct Passages {
  Passages(std::span<const Segment> segments, int part) {
    int first = 0;
    for (const Segment& segment : segments) {
      const State *before = segment.store->states().before(), *after = segment.store->states().after();
      all.push_back({first, segment.count, before ? before->floats(part) : nullptr, after->floats(part)});
      held.insert(held.end(), {before ? before->block() : nullptr, after->block()});
      first += segment.count;
    }
  }

  std::vector<cpu::Passage> all;
  std::vector<std::shared_ptr<Block>> held;
};

// Calls step(own rows of an input, state) for each segment, which returns its rows of the result and its next state.
template <class Step>
mx::array each_segment(std::span<const Segment> segments, int part, const mx::Shape& shape, Step step) {
  std::vector<mx::array> results, states;
  int first = 0;
  for (const Segment& segment : segments) {
    State* before = segment.store->states().before();
    mx::array state = mx::zeros(shape);
    if (before) state = mx::reshape(mx::slice(mx::flatten(before->array(part)), {0}, {int(state.size())}), shape);
    const auto [result, next] = step([&](const mx::array& x) { return rows_of(x, first, segment.count); }, state);
    results.push_back(result);
    states.push_back(segment.store->states().after()->array(part) = next);
    first += segment.count;
  }
  return mx::depends({mx::concatenate(std::move(results), 0)}, states)[0];
}

mx::array convolve_plainly(std::span<const Segment> segments, const ShortConvolution& layer, const mx::array& x) {
  const int kept = layer.weights.shape(0) - 1;
  return each_segment(segments, layer.state, {kept, x.shape(1)}, [&](auto own, const mx::array& state) {
    const mx::array inputs = mx::concatenate({state, mx::astype(own(x), mx::float32)}, 0);
    const int count = inputs.shape(0) - kept;
    const mx::array windows = mx::as_strided(inputs, {count, kept + 1, x.shape(1)}, {x.shape(1), x.shape(1), 1}, 0);
    const mx::array sums = mx::sum(windows * layer.weights, 1);
    // A slice alone would keep all the inputs alive.
    return std::pair(mx::astype(layer.bias ? sums + *layer.bias : sums, x.dtype()),
                     rows_of(inputs, count, kept) + 0.0f);
  });
}

mx::array delta_rule_plainly(std::span<const Segment> segments, const DeltaRule& rule, const mx::array& qkv,
                             const mx::array& steps, const mx::array& rates) {
  const cpu::DeltaShape shape = rule.shape;
  const int width = shape.key_heads * shape.key_dim;
  const auto dim = float(shape.key_dim);
  const mx::array decays = mx::exp(rule.speed * mx::logaddexp(steps + rule.step_bias, mx::array(0.0f)));
  const mx::array learning = mx::sigmoid(rates);
  const mx::Shape state_shape{1, shape.value_heads, shape.value_dim, shape.key_dim};
  return each_segment(segments, rule.state, state_shape, [&](auto own, const mx::array& state) {
    const auto heads = [&](int first, int count, int size) {
      return mx::expand_dims(mx::unflatten(columns_of(own(qkv), first, count * size), 1, {count, size}), 0);
    };
    // An RMS norm leaves a length of sqrt(dim).
    const auto scaled = [&](int first, float gain) {
      const mx::array x = times(
          mx::fast::rms_norm(heads(first, shape.key_heads, shape.key_dim), std::nullopt, cpu::kLengthEps / dim), gain);
      return shape.tiled ? mx::tile(x, {1, 1, shape.value_heads / shape.key_heads, 1}) : x;
    };
    const auto both = mx::fast::gated_delta_update(
        scaled(0, 1 / dim), scaled(width, 1 / std::sqrt(dim)), heads(2 * width, shape.value_heads, shape.value_dim),
        mx::expand_dims(own(decays), 0), mx::expand_dims(own(learning), 0), state);
    return std::pair(mx::astype(mx::squeeze(both[0], 0), qkv.dtype()), both[1]);
  });
}

}  // namespace

mx::array convolve(const Backend& backend, std::span<const Segment> segments, const ShortConvolution& layer,
                   const mx::array& x) {
  if (backend.plain) return activate(backend, layer.activation, convolve_plainly(segments, layer, x));
  Inputs inputs{{x, layer.weights}};
  const auto bias = inputs.add(layer.bias);
  return run_on_cpu("ShortConvolution", std::move(inputs.arrays), {x.shape()}, mx::float32,
                    [context = backend.host, passages = Passages(segments, layer.state), bias, channels = x.shape(1),
                     taps = layer.weights.shape(0), activation = layer.activation](const Buffers& buffers) {
                      cpu::run_convolution(context, {channels, taps, buffers.in(1), bias.in(buffers), activation},
                                           passages.all, buffers.in(0), buffers.out());
                    })[0];
}

mx::array apply_delta_rule(const Backend& backend, std::span<const Segment> segments, const DeltaRule& rule,
                           const mx::array& qkv, const mx::array& steps, const mx::array& rates,
                           const mx::array& gates) {
  if (backend.plain) {
    const mx::array heads = normalise(backend, delta_rule_plainly(segments, rule, qkv, steps, rates), rule.norm);
    return activate(backend, {Curve::silu}, gates, mx::flatten(heads, 1, 2));
  }
  return run_on_cpu("DeltaRule", {qkv, steps, rates, gates, rule.speed, rule.step_bias, rule.norm.gain},
                    {gates.shape()}, mx::float32,
                    [context = backend.host, passages = Passages(segments, rule.state), shape = rule.shape,
                     eps = rule.norm.eps](const Buffers& buffers) {
                      cpu::run_delta_rule(context,
                                          {shape, buffers.in(0), buffers.in(1), buffers.in(2), buffers.in(3),
                                           buffers.in(4), buffers.in(5), buffers.in(6), eps, buffers.out()},
                                          passages.all);
                    })[0];
}

}  // namespace mi::ops

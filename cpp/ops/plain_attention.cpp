#include "ops/plain_attention.h"

#include <cmath>

namespace mi::ops {
namespace {

// A token and its draft. For several queries CUDA makes a plan for each length of the cache, which takes far longer.
constexpr int kFewQueries = 17;
// With fewer, version 0.32.5 asks CUDA for a block that is too deep when it rotates a large batch.
constexpr int kLeastBatchedPairs = 16;

struct Operands {
  mx::array queries, keys, values;
  float scale;
  std::optional<mx::array> sinks;

  mx::array attend(const std::string& mode, const std::optional<mx::array>& mask) const {
    return mx::fast::scaled_dot_product_attention(queries, keys, values, scale, -1, mode, mask, sinks);
  }

  mx::array attend_one_by_one() const {
    std::vector<mx::array> rows;
    for (int row = 0, count = queries.shape(2); row < count; ++row) {
      const int seen = keys.shape(2) - count + row + 1;
      const Operands one{positions_of(queries, row, 1), positions_of(keys, 0, seen), positions_of(values, 0, seen),
                         scale, sinks};
      rows.push_back(one.attend("", std::nullopt));
    }
    return mx::concatenate(std::move(rows), 2);
  }

  // MLX's fused attention has no cap.
  mx::array attend_capped(const Backend& backend, float cap, const mx::array& mask) const {
    const mx::array grouped = mx::unflatten(times(queries, scale), 1, {keys.shape(1), -1});
    const mx::array scores = mx::matmul(grouped, mx::swapaxes(mx::expand_dims(keys, 2), 3, 4));
    const mx::array capped = activate(backend, {Curve::soft_cap, cap}, scores);
    const mx::array weights = mx::softmax(mx::where(mask, capped, mx::array(-INFINITY, capped.dtype())), -1, true);
    return mx::flatten(mx::matmul(weights, mx::expand_dims(values, 2)), 1, 2);
  }
};

mx::array attend_alone(const Backend& backend, const Segment& segment, const KvShape& shape, const Operands& operands,
                       float cap, std::optional<mx::array> mask) {
  const int count = segment.count, end = segment.end(), oldest = shape.oldest_seen(segment.position);
  if (segment.both_ways) return cap ? operands.attend_capped(backend, cap, mx::array(true)) : operands.attend("", {});
  if (mask) mask = mx::slice(*mask, {0, oldest}, {count, end});
  if (segment.looks_ahead(shape)) {
    mask = mx::arange(oldest, end) <= mx::array(segment.horizons.begin(), {count, 1}, mx::int32);
    if (shape.window) mask = *mask && distances_from(segment, oldest) < shape.window;
  } else if (cap || (mask ? shape.window > 0 : shape.oldest_seen(end - 1) > oldest)) {
    const mx::array distance = distances_from(segment, oldest);
    const mx::array seen = distance >= 0 && distance < (shape.window ? shape.window : end);
    mask = mask ? *mask && seen : seen;
  }
  if (cap) return operands.attend_capped(backend, cap, *mask);
  const bool causal = count > 1 && !mask;
  return causal && count <= kFewQueries && backend.device_name() == "cuda"
             ? operands.attend_one_by_one()
             : operands.attend(causal ? "causal" : "", mask);
}

// From one sequence of all their tokens or positions to a batch, and back.
mx::array attend_together(const Backend& backend, const Placement::Bunch& bunch, Operands operands, float cap) {
  for (mx::array* x : {&operands.queries, &operands.keys, &operands.values})
    *x = mx::swapaxes(mx::reshape(*x, {x->shape(1), bunch.count, -1, x->shape(3)}), 0, 1);
  return mx::swapaxes(
      cap ? operands.attend_capped(backend, cap, mx::expand_dims(*bunch.mask, 1)) : operands.attend("", bunch.mask), 0,
      2);
}

}  // namespace

mx::array distances_from(const Segment& segment, int oldest) {
  return mx::expand_dims(mx::arange(segment.position, segment.end()), 1) - mx::arange(oldest, segment.end());
}

mx::array prepare_heads(const Placement& placement, const mx::array& x, const Norm* norm, const Rope* rope) {
  const mx::array heads = split_heads(x, placement.shape().dim, norm);
  if (!rope) return heads;
  if (has_points(placement.segments)) return rotate_by(heads, placement.rotations(*rope));
  if (placement.segments.size() > 1 && rope->pairs() >= kLeastBatchedPairs)
    return rope->rotate(heads, placement.positions());
  std::vector<mx::array> parts;
  for (int token = 0; const Segment& segment : placement.segments) {
    const mx::array own = positions_of(heads, token, segment.count);
    parts.push_back(segment.depths.empty()
                        ? rope->rotate(own, segment.depth_of(0))
                        : rope->rotate(own, mx::slice(placement.positions(), {token}, {token + segment.count})));
    token += segment.count;
  }
  return mx::concatenate(std::move(parts), 2);
}

void store_plainly(const Placement& placement, int layer, const mx::array& keys, const mx::array& values) {
  int part = 0;
  for (const mx::array& fresh : encode_kv(placement.shape(), keys, values))
    placement.arena().write(layer, part++, placement.fresh(), fresh);
}

void store_heads(const Placement& placement, int layer, const mx::array& k, const mx::array& v,
                 const Pattern& pattern) {
  store_plainly(placement, layer, prepare_heads(placement, k, key_norm(pattern.norms), pattern.rope),
                prepare_heads(placement, v, value_norm(pattern.norms), nullptr));
}

std::pair<mx::array, mx::array> read_plainly(const Placement& placement, int layer, const Places& places) {
  std::vector<mx::array> parts;
  while (parts.size() < placement.arena().arrays(layer).size())
    parts.push_back(placement.arena().read(layer, int(parts.size()), places));
  return decode_kv(placement.shape(), parts);
}

mx::array attend_plainly(const Backend& backend, const Placement& placement, int layer,
                         const std::vector<mx::array>& heads, const Pattern& pattern, const Selection* selection) {
  if (heads.size() > 1) store_heads(placement, layer, heads[1], heads[2], pattern);
  const mx::array queries = prepare_heads(placement, heads[0], query_norm(pattern.norms), pattern.rope);
  std::vector<mx::array> parts;
  for (int i = 0, token = 0; i < int(placement.segments.size()); token += parts.back().shape(2)) {
    const Segment& segment = placement.segments[i];
    const Placement::Bunch* bunch = selection ? nullptr : placement.bunch_at(i);
    const auto [keys, values] = read_plainly(placement, layer, bunch ? bunch->seen : placement.seen(i));
    const Operands operands{positions_of(queries, token, bunch ? bunch->count : segment.count), keys, values,
                            pattern.scale, pattern.sinks};
    parts.push_back(bunch ? attend_together(backend, *bunch, operands, pattern.cap)
                          : attend_alone(backend, segment, placement.shape(), operands, pattern.cap,
                                         selection ? selection->masks[placement.first_segment + i] : segment.mask));
    i += bunch ? bunch->count : 1;
  }
  const mx::array mixed = finish_values(placement.shape(), mx::concatenate(std::move(parts), 2));
  return merge_heads(mx::astype(mixed, queries.dtype()));
}

}  // namespace mi::ops

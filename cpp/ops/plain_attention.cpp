#include "ops/plain_attention.h"

#include <cmath>

namespace mi::ops {
namespace {

// A token and its draft. For several queries CUDA makes a plan for each length of the cache, which takes far longer.
constexpr int kFewQueries = 17;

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

}  // namespace

mx::array distances_from(const Segment& segment, int oldest) {
  const int end = segment.position + segment.count;
  return mx::expand_dims(mx::arange(segment.position, end), 1) - mx::arange(oldest, end);
}

std::pair<mx::array, mx::array> store_and_read(const Segment& segment, int layer, const std::vector<mx::array>& kv) {
  const int position = segment.position, end = position + segment.count;
  const KvPlan::Slot slot = segment.store->plan()->slots[layer];
  const KvShape& shape = segment.store->plan()->groups[slot.group];
  const KvStore::Run& run = segment.store->runs()[slot.group];
  const auto fresh = kv.empty() ? kv : encode_kv(shape, kv[0], kv[1]);
  std::vector<mx::array> parts;
  for (int part = 0, count = int(parts_of(shape).size()); part < count; ++part) {
    run.each(position, fresh.empty() ? position : end, [&](Slab& slab, int at, int from, int length) {
      slab.write(slot.layer, part, at, positions_of(fresh[part], from - position, length));
    });
    std::vector<mx::array> pieces;
    run.each(shape.oldest_seen(position), end, [&](const Slab& slab, int at, int, int length) {
      pieces.push_back(slab.read(slot.layer, part, at, length));
    });
    parts.push_back(mx::concatenate(std::move(pieces), 2));
  }
  return decode_kv(shape, parts);
}

mx::array attend_plainly(const Backend& backend, const Segment& segment, int layer, const mx::array& q,
                         std::vector<mx::array> kv, const Pattern& pattern) {
  const int count = segment.count, end = segment.position + count;
  const KvShape& shape = segment.store->plan()->shape_of(layer);
  const auto& norms = pattern.norms;
  const auto rotated = [&](const mx::array& x, const Norm* norm) {
    const mx::array heads = split_heads(x, shape.dim, norm);
    return pattern.rope ? pattern.rope->rotate(heads, segment.position) : heads;
  };
  if (!kv.empty()) {
    kv = {rotated(kv[0], norms ? &norms->keys : nullptr),
          split_heads(kv[1], shape.dim, norms && norms->values ? &*norms->values : nullptr)};
  }
  const auto [keys, values] = store_and_read(segment, layer, kv);
  const Operands operands{rotated(q, norms ? &norms->queries : nullptr), keys, values, pattern.scale, pattern.sinks};

  const int oldest = shape.oldest_seen(segment.position);
  std::optional<mx::array> mask = segment.mask;
  if (mask) mask = mx::slice(*mask, {0, oldest}, {count, end});
  if (pattern.cap || (mask ? shape.window > 0 : shape.oldest_seen(end - 1) > oldest)) {
    const mx::array distance = distances_from(segment, oldest);
    const mx::array seen = distance >= 0 && distance < (shape.window ? shape.window : end);
    mask = mask ? *mask && seen : seen;
  }
  const bool causal = count > 1 && !mask;
  const mx::array mixed = pattern.cap ? operands.attend_capped(backend, pattern.cap, *mask)
                          : causal && count <= kFewQueries && backend.device_name() == "cuda"
                              ? operands.attend_one_by_one()
                              : operands.attend(causal ? "causal" : "", mask);
  return merge_heads(mx::astype(finish_values(shape, mixed), q.dtype()));
}

}  // namespace mi::ops

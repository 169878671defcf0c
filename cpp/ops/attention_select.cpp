#include <cmath>

#include "cpu/selection.h"
#include "ops/plain_attention.h"
#include "ops/primitive.h"

namespace mi::ops {
namespace {

// `queries` is [1, heads, tokens, dim], and `keys` [1, 1, positions, dim].
mx::array select_plainly(const Segment& segment, const mx::array& queries, const mx::array& keys,
                         const mx::array& weights, int count) {
  const auto wide = [](const mx::array& x) { return mx::astype(x, mx::float32); };
  // One head at a time, since all of them would take hundreds of megabytes for a long prompt.
  const mx::array columns = mx::transpose(wide(mx::flatten(keys, 0, 2)));
  mx::array scores(0.0f);
  for (int head = 0; head < queries.shape(1); ++head) {
    const mx::array own = mx::matmul(wide(mx::take(mx::squeeze(queries, 0), head, 0)), columns);
    scores = scores + mx::maximum(own, mx::array(0.0f)) * wide(columns_of(weights, head, 1));
  }
  const mx::array seen = distances_from(segment, 0) >= 0;
  const mx::array best = columns_of(mx::argsort(mx::where(seen, -scores, mx::array(INFINITY)), 1), 0, count);
  return mx::put_along_axis(mx::zeros_like(seen), best, mx::array(true), 1) && seen;
}

Selection select_in(const PlainLayer& cache, const mx::array& q, const mx::array& k, const mx::array& weights,
                    const Rope& rope, int count) {
  const auto rotated = [&](const mx::array& x) {
    return prepare_heads(cache.stretch, x, cache.shape().dim, nullptr, &rope);
  };
  const mx::array queries = rotated(q), keys = rotated(k);
  cache.store(keys, keys);
  Selection selection{{}, cache.arrays()};
  for (int token = 0; const Placement& placement : cache.placements) {
    for (int i = 0; i < int(placement.segments.size()); token += placement.segments[i++].count) {
      const Segment& segment = placement.segments[i];
      auto& mask = selection.masks.emplace_back();
      if (segment.end() <= count) continue;
      mask =
          select_plainly(segment, positions_of(queries, token, segment.count),
                         cache.read(placement, placement.seen(i)).first, rows_of(weights, token, segment.count), count);
    }
  }
  return selection;
}

}  // namespace

Selection BatchAttention::select(int layer, const mx::array& q, const mx::array& k, const mx::array& weights,
                                 const Rope& rope, int count) const {
  if (backend_.plain) return select_in(plain_layer(layer), q, k, weights, rope, count);
  Selection selection{std::vector<std::optional<mx::array>>(segments_.size()), {}};
  const cpu::Attention pages = describe(layer, &rope);
  selection.stored = run_on_cpu("IndexKeys", {k}, {{1}}, mx::float32,
                                [pages, context = backend_.host, plan = plan_](const Buffers& buffers) {
                                  cpu::Attention own = pages;
                                  own.query_heads = 1;
                                  own.keys = own.values = buffers.in(0);
                                  cpu::run_attention(context, own);
                                });
  for (size_t i = 0; i < segments_.size(); ++i) {
    if (segments_[i].end() <= count) continue;
    selection.masks[i] = run_on_cpu(
        "Select", {q, weights, selection.stored[0]}, {{segments_[i].count, segments_[i].end()}}, mx::bool_,
        [=, context = backend_.host, plan = plan_, heads = weights.shape(1)](const Buffers& buffers) {
          cpu::select_positions(
              context, {pages, pages.sequences[i], heads, buffers.in(0), buffers.in(1), count, buffers.out<uint8_t>()});
        })[0];
  }
  return selection;
}

}  // namespace mi::ops

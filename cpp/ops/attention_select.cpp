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

}  // namespace

Selection BatchAttention::select(int layer, const mx::array& q, const mx::array& k, const mx::array& weights,
                                 const Rope& rope, int count) const {
  const int dim = k.shape(1);
  Selection selection{std::vector<std::optional<mx::array>>(segments_.size()), {}};
  const cpu::Attention pages = backend_.plain ? cpu::Attention{} : describe(layer, &rope);
  if (!backend_.plain) {
    selection.stored = run_on_cpu("IndexKeys", {k}, {{1}}, mx::float32,
                                  [pages, context = backend_.host, plan = plan_](const Buffers& buffers) {
                                    cpu::Attention own = pages;
                                    own.query_heads = 1;
                                    own.keys = own.values = buffers.in(0);
                                    cpu::run_attention(context, own);
                                  });
  }
  for (int i = 0, first = 0; i < int(segments_.size()); first += segments_[i++].count) {
    const Segment& segment = segments_[i];
    const int end = segment.position + segment.count;
    if (backend_.plain) {
      const auto rotated = [&](const mx::array& x) {
        return rope.rotate(split_heads(rows_of(x, first, segment.count), dim), segment.position);
      };
      const mx::array own = rotated(k);
      const auto [keys, values] = store_and_read(segment, layer, {own, own});
      selection.stored.insert(selection.stored.end(), {keys, values});
      if (end > count)
        selection.masks[i] = select_plainly(segment, rotated(q), keys, rows_of(weights, first, segment.count), count);
    } else if (end > count) {
      selection.masks[i] =
          run_on_cpu("Select", {q, weights, selection.stored[0]}, {{segment.count, end}}, mx::bool_,
                     [=, context = backend_.host, plan = plan_, heads = weights.shape(1)](const Buffers& buffers) {
                       cpu::select_positions(context, {pages, pages.sequences[i], heads, buffers.in(0), buffers.in(1),
                                                       count, buffers.out<uint8_t>()});
                     })[0];
    }
  }
  return selection;
}

}  // namespace mi::ops

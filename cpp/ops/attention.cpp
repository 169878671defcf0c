#include "ops/attention.h"

#include <cmath>

#include "cpu/attention.h"
#include "ops/primitive.h"

namespace mi::ops {
namespace {

mx::array inverses(const std::vector<float>& values) {
  std::vector<float> inverted;
  for (const float value : values) inverted.push_back(1 / value);
  return mx::array(inverted.begin(), {int(inverted.size())}, mx::float32);
}

// A token and its draft. For several queries CUDA makes a plan for each length of the cache, which takes far longer.
constexpr int kFewQueries = 17;

mx::array attend_one_by_one(const mx::array& queries, const mx::array& keys, const mx::array& values, float scale) {
  std::vector<mx::array> rows;
  for (int row = 0, count = queries.shape(2); row < count; ++row) {
    const int seen = keys.shape(2) - count + row + 1;
    rows.push_back(mx::fast::scaled_dot_product_attention(positions_of(queries, row, 1), positions_of(keys, 0, seen),
                                                          positions_of(values, 0, seen), scale));
  }
  return mx::concatenate(std::move(rows), 2);
}

}  // namespace

Rope::Rope(std::vector<float> radians_per_position, float cosine_gain)
    : frequencies(std::move(radians_per_position)), gain(cosine_gain), periods(inverses(frequencies)) {}

void Rope::append_rotations(int first, int end, std::vector<float>& rotations) const {
  for (int at = first; at < end; ++at) {
    for (const float frequency : frequencies) rotations.push_back(std::cos(float(at) * frequency));
    for (const float frequency : frequencies) rotations.push_back(std::sin(float(at) * frequency));
  }
}

mx::array rows_of(const mx::array& x, int first, int count) {
  return mx::slice(x, {first, 0}, {first + count, x.shape(1)});
}

mx::array split_heads(const mx::array& x, int dim, const Norm* norm) {
  const mx::array split = mx::reshape(x, {1, x.shape(0), -1, dim});
  return mx::transpose(norm ? mx::fast::rms_norm(split, norm->gain, norm->eps) : split, {0, 2, 1, 3});
}

mx::array merge_heads(const mx::array& x) { return mx::reshape(mx::transpose(x, {0, 2, 1, 3}), {x.shape(2), -1}); }

// What the CPU kernels of all the layers share.
struct BatchAttention::Plan {
  // For each group of layers.
  std::vector<std::vector<cpu::Sequence>> sequences;
  std::vector<std::shared_ptr<Block>> held;
  std::vector<float> rotations;
};

BatchAttention::BatchAttention(const Backend& backend, const Rope* rope, std::vector<Segment> segments)
    : backend_(backend), rope_(rope), segments_(std::move(segments)) {
  if (backend.plain) return;
  auto plan = std::make_shared<Plan>();
  int first = 0;
  for (const auto& [store, position, count, mask] : segments_) {
    plan->sequences.resize(store->runs().size());
    for (size_t group = 0; group < store->runs().size(); ++group) {
      const KvStore::Run& run = store->runs()[group];
      auto& pages = plan->sequences[group].emplace_back(cpu::Sequence{first, count, position, {}}).pages;
      pages.resize(run.first / cpu::kPage);
      run.each(run.first, position + count, [&](const Slab& slab, int, int, int length) {
        for (int at = 0; at < length; at += cpu::kPage) pages.push_back(slab.page(at));
        plan->held.push_back(slab.block());
      });
    }
    if (rope) rope->append_rotations(position, position + count, plan->rotations);
    first += count;
  }
  plan_ = std::move(plan);
}

mx::array BatchAttention::plain(const Segment& segment, int layer, const mx::array& q, const mx::array& k,
                                const mx::array& v, const std::optional<HeadNorms>& norms, float scale) const {
  const int position = segment.position, count = segment.count, end = position + count;
  const KvPlan::Slot slot = segment.store->plan()->slots[layer];
  const KvShape& shape = segment.store->plan()->groups[slot.group];
  const KvStore::Run& run = segment.store->runs()[slot.group];
  const auto rotated = [&](const mx::array& x, const Norm* norm) {
    const mx::array heads = split_heads(x, shape.dim, norm);
    return rope_ ? mx::fast::rope(heads, shape.dim, false, std::nullopt, 1, position, rope_->periods) : heads;
  };

  const int oldest = shape.oldest_seen(position);
  std::vector<mx::array> parts =
      encode_kv(shape, rotated(k, norms ? &norms->keys : nullptr), split_heads(v, shape.dim));
  for (int part = 0; part < int(parts.size()); ++part) {
    run.each(position, end, [&](Slab& slab, int at, int from, int length) {
      slab.write(slot.layer, part, at, positions_of(parts[part], from - position, length));
    });
    std::vector<mx::array> pieces;
    run.each(oldest, end, [&](const Slab& slab, int at, int, int length) {
      pieces.push_back(slab.read(slot.layer, part, at, length));
    });
    parts[part] = mx::concatenate(std::move(pieces), 2);
  }

  std::optional<mx::array> mask = segment.mask;
  if (mask) mask = mx::slice(*mask, {0, oldest}, {count, end});
  if (mask ? shape.window > 0 : shape.oldest_seen(end - 1) > oldest) {
    const mx::array distance = mx::expand_dims(mx::arange(position, end), 1) - mx::arange(oldest, end);
    const mx::array seen = distance >= 0 && distance < shape.window;
    mask = mask ? *mask && seen : seen;
  }
  const auto [keys, values] = decode_kv(shape, parts);
  const mx::array queries = rotated(q, norms ? &norms->queries : nullptr);
  const mx::array mixed = !mask && count > 1 && count <= kFewQueries && backend_.device_name() == "cuda"
                              ? attend_one_by_one(queries, keys, values, scale)
                              : mx::fast::scaled_dot_product_attention(queries, keys, values, scale, -1,
                                                                       count > 1 && !mask ? "causal" : "", mask);
  return merge_heads(mx::astype(finish_values(shape, mixed), q.dtype()));
}

mx::array BatchAttention::operator()(int layer, const mx::array& q, const mx::array& k, const mx::array& v,
                                     const std::optional<HeadNorms>& norms, float scale) const {
  // The gain would multiply both the queries and the keys, which is the same as scaling the scores.
  if (rope_) scale *= rope_->gain * rope_->gain;
  if (backend_.plain) {
    std::vector<mx::array> parts;
    int first = 0;
    for (const Segment& segment : segments_) {
      const auto own = [&](const mx::array& x) { return rows_of(x, first, segment.count); };
      parts.push_back(plain(segment, layer, own(q), own(k), own(v), norms, scale));
      first += segment.count;
    }
    return mx::concatenate(std::move(parts), 0);
  }

  std::vector<mx::array> inputs{q, k, v};
  if (norms) inputs.insert(inputs.end(), {norms->queries.gain, norms->keys.gain});
  // The sequence and the input of each mask.
  std::vector<std::pair<size_t, size_t>> masks;
  for (size_t i = 0; i < segments_.size(); ++i) {
    if (!segments_[i].mask) continue;
    masks.emplace_back(i, inputs.size());
    inputs.push_back(*segments_[i].mask);
  }
  const KvPlan& cache = *segments_.front().store->plan();
  const KvPlan::Slot slot = cache.slots[layer];
  const KvShape shape = cache.groups[slot.group];
  return run_on_cpu("Attention", std::move(inputs), {q.shape()}, mx::float32,
                    [context = backend_.host, plan = plan_, shape, slot, scale, heads = q.shape(1) / shape.dim, masks,
                     normed = norms.has_value(), eps = norms ? norms->keys.eps : 0](const Buffers& buffers) {
                      for (const auto& [sequence, input] : masks)
                        plan->sequences[slot.group][sequence].mask = buffers.in<uint8_t>(input);
                      cpu::run_attention(context, {shape, slot.layer, heads, plan->sequences[slot.group], buffers.in(0),
                                                   buffers.in(1), buffers.in(2), scale, buffers.out(),
                                                   normed ? buffers.in(3) : nullptr, normed ? buffers.in(4) : nullptr,
                                                   eps, plan->rotations.empty() ? nullptr : plan->rotations.data()});
                    })[0];
}

}  // namespace mi::ops

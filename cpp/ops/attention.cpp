#include "ops/attention.h"

#include "ops/gpu_ops.h"
#include "ops/inputs.h"
#include "ops/plain_attention.h"

namespace mi::ops {
namespace {

// Our GPU kernels rotate a token by its place in the cache. If that is not its position, they get the heads ready made.
std::optional<mx::array> attend_with_shaders(const Backend& backend, const Placement& placement, int layer,
                                             std::vector<mx::array> heads, const Pattern& pattern) {
  const auto is_moved = [](const Segment& segment) { return segment.shift || !segment.points.empty(); };
  if (std::ranges::none_of(placement.segments, is_moved)) return gpu_attend(backend, placement, layer, heads, pattern);
  const std::array gains{query_norm(pattern.norms), key_norm(pattern.norms), value_norm(pattern.norms)};
  for (size_t i = 0; i < heads.size(); ++i)
    heads[i] = merge_heads(
        prepare_heads(placement, heads[i], placement.shape().dim, gains[i], i < 2 ? pattern.rope : nullptr));
  return gpu_attend(backend, placement, layer, heads, {pattern.scale, nullptr, {}, pattern.cap, pattern.sinks});
}

}  // namespace

mx::array rows_of(const mx::array& x, int first, int count) {
  return mx::slice(x, {first, 0}, {first + count, x.shape(1)});
}

mx::array columns_of(const mx::array& x, int first, int count) {
  return mx::slice(x, {0, first}, {x.shape(0), first + count});
}

mx::array split_heads(const mx::array& x, int dim, const Norm* norm) {
  const mx::array split = mx::reshape(x, {1, x.shape(0), -1, dim});
  return mx::transpose(norm ? mx::fast::rms_norm(split, norm->gain, norm->eps) : split, {0, 2, 1, 3});
}

mx::array merge_heads(const mx::array& x) { return mx::reshape(mx::transpose(x, {0, 2, 1, 3}), {x.shape(2), -1}); }

BatchAttention::BatchAttention(const Backend& backend, std::vector<Segment> segments)
    : backend_(backend), segments_(std::move(segments)), whole_(segments_, 0, int(segments_.size())) {
  if (backend.plain) {
    for (int group = 0; group < int(segments_[0].store->runs().size()); ++group)
      placements_.push_back(Placement::of(segments_, group));
    return;
  }
  plan_ = std::make_shared<Plan>();
  int first = 0;
  for (const Segment& segment : segments_) {
    const KvStore* store = segment.store;
    plan_->sequences.resize(store->runs().size());
    for (size_t group = 0; group < store->runs().size(); ++group) {
      const KvStore::Run& run = store->runs()[group];
      cpu::Sequence sequence{first, segment.count, segment.position, {}, segment.both_ways};
      sequence.branches = segment.mask && !segment.depths.empty();
      if (segment.looks_ahead(store->plan()->groups[group])) sequence.horizons = segment.horizons;
      auto& pages = plan_->sequences[group].emplace_back(std::move(sequence)).pages;
      pages.resize(run.first / cpu::kPage);
      run.each(run.first, segment.end(), [&](const Slab& slab, int, int, int length) {
        for (int at = 0; at < length; at += cpu::kPage) pages.push_back(slab.page(at));
        plan_->held.push_back(slab.block());
      });
    }
    first += segment.count;
  }
}

PlainLayer BatchAttention::plain_layer(int layer) const {
  const KvPlan::Slot slot = segments_[0].store->plan()->slots[layer];
  return {whole_, placements_[slot.group], slot.layer};
}

cpu::Attention BatchAttention::describe(int layer, const Rope* rope) const {
  const KvPlan& cache = *segments_.front().store->plan();
  const KvPlan::Slot slot = cache.slots[layer];
  cpu::Attention attention{cache.groups[slot.group], slot.layer, 0, plan_->sequences[slot.group]};
  if (!rope) return attention;
  std::vector<float>& rotations = plan_->rotations[rope];
  if (rotations.empty() && has_points(segments_)) {
    const mx::array all = rope->rotations_at(points_of(segments_));
    rotations.assign(all.data<float>(), all.data<float>() + all.size());
  } else if (rotations.empty()) {
    for (const Segment& segment : segments_) {
      for (int i = 0; i < segment.count; ++i)
        rope->append_rotations(segment.depth_of(i), segment.depth_of(i) + 1, rotations);
    }
  }
  attention.rotation = {rotations.data(), rope->pairs(), rope->interleaved};
  return attention;
}

std::vector<mx::array> BatchAttention::store(int layer, const mx::array& k, const mx::array& v,
                                             const Pattern& pattern) const {
  if (backend_.plain) {
    const PlainLayer cache = plain_layer(layer);
    cache.store(k, v, pattern);
    return cache.arrays();
  }
  Inputs inputs{{k, v}};
  const auto keys = inputs.add(key_norm(pattern.norms));
  const auto values = inputs.add(value_norm(pattern.norms));
  return run_on_cpu(
      "Store", std::move(inputs.arrays), {{1}}, mx::float32,
      [=, pages = describe(layer, pattern.rope), context = backend_.host, plan = plan_](const Buffers& buffers) {
        cpu::Attention own = pages;
        own.query_heads = pages.shape.heads;
        own.keys = buffers.in(0);
        own.values = buffers.in(1);
        own.key_gain = keys.gain.in(buffers);
        own.value_gain = values.gain.in(buffers);
        own.eps = keys.eps;
        cpu::run_attention(context, own);
      });
}

mx::array BatchAttention::operator()(int layer, const mx::array& queries, const std::vector<mx::array>& kv,
                                     const Pattern& pattern, const Selection* selection) const {
  const mx::array q = selection ? mx::depends({queries}, selection->stored)[0] : queries;
  const auto mask_of = [&](size_t i) { return selection ? selection->masks[i] : segments_[i].mask; };
  if (backend_.plain) {
    const PlainLayer cache = plain_layer(layer);
    std::vector heads{q};
    heads.insert(heads.end(), kv.begin(), kv.end());
    bool usual = true;
    for (size_t i = 0; i < segments_.size(); ++i) usual &= segments_[i].is_usual() && !mask_of(i);
    if (!backend_.shaders || !usual) return cache.attend(backend_, heads, pattern, selection);
    std::vector<mx::array> parts;
    for (const Placement& placement : cache.placements) {
      std::vector<mx::array> own;
      for (const mx::array& x : heads) own.push_back(rows_of(x, placement.first_token, placement.tokens));
      const auto ours = attend_with_shaders(backend_, placement, cache.index, own, pattern);
      const PlainLayer twin{placement, {&placement, 1}, cache.index};
      parts.push_back(ours ? *ours : twin.attend(backend_, own, pattern, selection));
    }
    return mx::concatenate(std::move(parts), 0);
  }

  Inputs inputs{{q}};
  const auto keys = inputs.add(kv.empty() ? std::nullopt : std::optional(kv[0]));
  const auto values = inputs.add(kv.empty() ? std::nullopt : std::optional(kv[1])), sinks = inputs.add(pattern.sinks);
  const std::array gains{inputs.add(query_norm(pattern.norms)), inputs.add(key_norm(pattern.norms)),
                         inputs.add(value_norm(pattern.norms))};
  std::vector<Inputs::Slot> masks;
  for (size_t i = 0; i < segments_.size(); ++i) masks.push_back(inputs.add(mask_of(i)));
  cpu::Attention attention = describe(layer, pattern.rope);
  attention.query_heads = q.shape(1) / attention.shape.dim;
  attention.scale = pattern.scale;
  attention.cap = pattern.cap;
  attention.causal = true;
  attention.eps = gains[0].eps;
  return run_on_cpu("Attention", std::move(inputs.arrays), {q.shape()}, mx::float32,
                    [=, context = backend_.host, plan = plan_, masks = std::move(masks)](const Buffers& buffers) {
                      cpu::Attention own = attention;
                      std::vector<const uint8_t*> seen;
                      for (const Inputs::Slot mask : masks) seen.push_back(mask.in<uint8_t>(buffers));
                      own.masks = seen.data();
                      own.queries = buffers.in(0);
                      own.keys = keys.in(buffers);
                      own.values = values.in(buffers);
                      own.out = buffers.out();
                      own.query_gain = gains[0].gain.in(buffers);
                      own.key_gain = gains[1].gain.in(buffers);
                      own.value_gain = gains[2].gain.in(buffers);
                      own.sinks = sinks.in(buffers);
                      cpu::run_attention(context, own);
                    })[0];
}

}  // namespace mi::ops

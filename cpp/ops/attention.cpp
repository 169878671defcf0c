#include "ops/attention.h"

#include <cmath>

#include "ops/primitive.h"

namespace mi::ops {
namespace {

mx::array inverses(const std::vector<float>& values) {
  std::vector<float> inverted;
  for (const float value : values) inverted.push_back(1 / value);
  return mx::array(inverted.begin(), {int(inverted.size())}, mx::float32);
}

}  // namespace

Rope::Rope(std::vector<float> radians_per_position, float cosine_gain)
    : frequencies(std::move(radians_per_position)), gain(cosine_gain), periods(inverses(frequencies)) {}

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
  std::vector<cpu::Sequence> sequences;
  std::vector<std::shared_ptr<Block>> held;
  std::vector<float> rotations;
};

BatchAttention::BatchAttention(const Backend& backend, const Rope* rope, std::vector<Segment> segments)
    : backend_(backend), rope_(rope), segments_(std::move(segments)) {
  if (backend.plain) return;
  auto plan = std::make_shared<Plan>();
  int first = 0;
  for (const auto& [store, position, count, mask] : segments_) {
    auto& sequence = plan->sequences.emplace_back(cpu::Sequence{first, count, position, {}});
    for (const auto& page : store->pages()) {
      sequence.pages.push_back(page->data());
      plan->held.push_back(page);
    }
    for (int at = position; rope && at < position + count; ++at) {
      for (const float frequency : rope->frequencies) plan->rotations.push_back(std::cos(float(at) * frequency));
      for (const float frequency : rope->frequencies) plan->rotations.push_back(std::sin(float(at) * frequency));
    }
    first += count;
  }
  plan_ = std::move(plan);
}

mx::array BatchAttention::plain(const Segment& segment, int layer, const mx::array& q, const mx::array& k,
                                const mx::array& v, const std::optional<HeadNorms>& norms, float scale) const {
  const auto& [store, position, count, mask] = segment;
  const int dim = store->shape().dim;
  const auto rotated = [&](const mx::array& x, const Norm* norm) {
    const mx::array heads = split_heads(x, dim, norm);
    return rope_ ? mx::fast::rope(heads, dim, false, std::nullopt, 1, segment.position, rope_->periods) : heads;
  };
  const mx::array keys = store->write(2 * layer, position, rotated(k, norms ? &norms->keys : nullptr));
  const mx::array values = store->write(2 * layer + 1, position, split_heads(v, dim));
  return merge_heads(mx::fast::scaled_dot_product_attention(rotated(q, norms ? &norms->queries : nullptr), keys, values,
                                                            scale, -1, count > 1 && !mask ? "causal" : "", mask));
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
  const KvShape shape = segments_.front().store->shape();
  return run_on_cpu("Attention", std::move(inputs), {q.shape()}, mx::float32,
                    [context = backend_.host, plan = plan_, shape, layer, scale, heads = q.shape(1) / shape.dim, masks,
                     normed = norms.has_value(), eps = norms ? norms->keys.eps : 0](const Buffers& buffers) {
                      for (const auto& [sequence, input] : masks)
                        plan->sequences[sequence].mask = buffers.in<uint8_t>(input);
                      cpu::run_attention(context, {shape, layer, heads, plan->sequences, buffers.in(0), buffers.in(1),
                                                   buffers.in(2), scale, buffers.out(),
                                                   normed ? buffers.in(3) : nullptr, normed ? buffers.in(4) : nullptr,
                                                   eps, plan->rotations.empty() ? nullptr : plan->rotations.data()});
                    })[0];
}

}  // namespace mi::ops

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

// What the CPU kernels of all the layers share.
struct BatchAttention::Plan {
  std::vector<cpu::Sequence> sequences;
  std::vector<std::shared_ptr<Block>> held;
  std::vector<float> rotations;
};

BatchAttention::BatchAttention(const Backend& backend, const Rope& rope, std::vector<Segment> segments)
    : backend_(backend), rope_(rope), segments_(std::move(segments)) {
  if (backend.plain) return;
  auto plan = std::make_shared<Plan>();
  int first = 0;
  for (const auto& [store, position, count] : segments_) {
    auto& sequence = plan->sequences.emplace_back(cpu::Sequence{first, count, position, {}});
    for (const auto& page : store->pages()) {
      sequence.pages.push_back(page->data<uint16_t>());
      plan->held.push_back(page);
    }
    for (int at = position; at < position + count; ++at) {
      for (const float frequency : rope.frequencies) plan->rotations.push_back(std::cos(float(at) * frequency));
      for (const float frequency : rope.frequencies) plan->rotations.push_back(std::sin(float(at) * frequency));
    }
    first += count;
  }
  plan_ = std::move(plan);
}

mx::array BatchAttention::plain(const Segment& segment, int layer, const mx::array& q, const mx::array& k,
                                const mx::array& v, const std::optional<HeadNorms>& norms, float scale) const {
  const auto [store, position, count] = segment;
  const KvShape shape = store->shape();
  const auto heads_of = [&](const mx::array& x, const RmsNorm* norm) {
    const mx::array split = mx::reshape(x, {1, segment.count, -1, shape.dim});
    return mx::transpose(norm ? mx::fast::rms_norm(split, norm->gain, norm->eps) : split, {0, 2, 1, 3});
  };
  const auto rotated = [&](const mx::array& x) {
    return mx::fast::rope(x, shape.dim, false, std::nullopt, 1, segment.position, rope_.periods);
  };
  const mx::array keys = store->write(2 * layer, position, rotated(heads_of(k, norms ? &norms->keys : nullptr)));
  const mx::array values = store->write(2 * layer + 1, position, heads_of(v, nullptr));
  const mx::array mixed = mx::fast::scaled_dot_product_attention(
      rotated(heads_of(q, norms ? &norms->queries : nullptr)), keys, values, scale, -1, count > 1 ? "causal" : "");
  return mx::reshape(mx::transpose(mixed, {0, 2, 1, 3}), {count, -1});
}

mx::array BatchAttention::operator()(int layer, const mx::array& q, const mx::array& k, const mx::array& v,
                                     const std::optional<HeadNorms>& norms, float scale) const {
  // The gain would multiply both the queries and the keys, which is the same as scaling the scores.
  scale *= rope_.gain * rope_.gain;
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
  const KvShape shape = segments_.front().store->shape();
  return run_on_cpu(
      "Attention", std::move(inputs), {q.shape()}, mx::float32,
      [context = backend_.host, plan = plan_, shape, layer, scale, heads = q.shape(1) / shape.dim,
       eps = norms ? norms->keys.eps : 0](const Buffers& buffers) {
        const auto gain = [&](size_t at) { return at < buffers.inputs.size() ? buffers.in(at) : nullptr; };
        cpu::run_attention(context, {shape, layer, heads, plan->sequences, buffers.in(0), buffers.in(1), buffers.in(2),
                                     gain(3), gain(4), eps, scale, plan->rotations.data(), buffers.out()});
      })[0];
}

}  // namespace mi::ops

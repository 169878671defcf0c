#include "gpu/attention.h"
#include "ops/gpu_ops.h"
#include "ops/trial.h"

namespace mi::ops {
namespace {

// Two prompts, of which one follows five pages of zeros so that it has to be split; a token of each; and then steps
// with few heads and with many.
std::vector<mx::array> try_attention(Samples& samples, KvShape shape, int share, const Pattern& like) {
  const Backend& backend = samples.backend;
  shape.layers = 1;
  shape.heads = 2;
  if (shape.window) shape.window = 601;
  const auto plan = std::make_shared<KvPlan>(backend, CacheShape{{shape}}, KvLayout::paged, Budget::open(backend));
  Pattern pattern{1 / std::sqrt(float(shape.dim)), like.rope, {}, like.cap ? 2.0f : 0};
  if (like.norms) pattern.norms = {samples.norm(shape.dim), samples.norm(shape.dim), samples.norm(shape.dim)};
  if (like.sinks) pattern.sinks = samples.values({2 * share});

  KvStore first(plan), second(plan);
  second.reserve({0, 620, 0});
  std::vector<mx::array> results;
  for (const std::vector<Segment>& step : {std::vector<Segment>{{&first, 0, 3}, {&second, 620, 35}},
                                           {{&first, 3, 1}, {&second, 655, 1}},
                                           {{&first, 4, 2}},
                                           {{&first, 6, 17}, {&second, 656, 16}}}) {
    int tokens = 0;
    for (const Segment& segment : step) {
      segment.store->reserve({segment.position, segment.end(), 0});
      tokens += segment.count;
    }
    const auto heads = [&](int count) { return samples.values({tokens, count * shape.dim}); };
    const mx::array q = heads(2 * share);
    results.emplace_back(BatchAttention(backend, step)(0, q, {heads(2), heads(2)}, pattern)).eval();
  }
  return results;
}

gpu::Attention describe(const Placement& placement, int layer, const mx::array& q, const Pattern& pattern) {
  const KvShape& shape = placement.shape();
  gpu::Attention attention{shape, q.dtype(), dtype_of(shape.real), {}, int(placement.segments.size()), placement.tokens,
                           0,     0};
  for (const Segment& segment : placement.segments) {
    attention.most_tokens = std::max(attention.most_tokens, segment.count);
    attention.most_seen = std::max(attention.most_seen, segment.end() - shape.oldest_seen(segment.end() - 1));
  }
  gpu::AttentionArguments& a = attention.arguments;
  a.query_heads = q.shape(1) / shape.dim;
  a.key_heads = shape.heads;
  a.capacity = placement.arena().arrays(layer)[0].shape(2);
  a.window = shape.window;
  a.scale = pattern.scale;
  a.cap = pattern.cap;
  a.has_sinks = pattern.sinks.has_value();
  a.segments_at = 3 * placement.tokens;
  if (pattern.rope) {
    a.pairs = pattern.rope->pairs();
    a.interleaved = pattern.rope->interleaved;
    a.rope_gain = pattern.rope->gain;
  }
  if (pattern.norms) {
    a.eps = pattern.norms->queries.eps;
    a.normed = pattern.norms->values ? 7 : 3;
  }
  return attention;
}

}  // namespace

std::optional<mx::array> gpu_attend(const Backend& backend, const Placement& placement, int layer,
                                    const std::vector<mx::array>& heads, const Pattern& pattern) {
  const gpu::Attention attention = describe(placement, layer, heads[0], pattern);
  if (!attention.suits(*backend.shaders)) return std::nullopt;
  const auto fault = [&] {
    // A code may fall on the other side of a tie.
    const bool coarse = attention.shape.bits || attention.real == mx::bfloat16;
    const mx::Dtype coarsest = coarse ? mx::bfloat16 : attention.real == mx::float32 ? attention.held : attention.real;
    return fault_of(backend, attention.real, coarsest, [&](Samples& samples) {
      return try_attention(samples, attention.shape, attention.share(), pattern);
    });
  };
  if (!backend.shaders->trusts({attention.kernel()}, fault)) return std::nullopt;

  const auto typed = [&](const mx::array& array) { return mx::astype(array, attention.real); };
  gpu::AttentionInputs inputs{placement.table(), placement.arena().arrays(layer), heads, {}, {}, {}};
  if (const auto& norms = pattern.norms) {
    inputs.gains = {typed(norms->queries.gain), typed(norms->keys.gain)};
    if (norms->values) inputs.gains[2] = typed(norms->values->gain);
  }
  if (pattern.rope) inputs.frequencies = pattern.rope->radians;
  if (pattern.sinks) inputs.sinks = typed(*pattern.sinks);
  return gpu::attend(*backend.shaders, attention, inputs);
}

}  // namespace mi::ops

#include "gpu/attention.h"

namespace mi::gpu {
namespace {

static_assert(kPagePositions == cpu::kPage);

const std::vector<const char*> kPageConstants{"DIM", "BITS", "GROUP", "TURBO"};
const Source kStore{"metal/store.metal", "AttentionArguments", "ibHHbHHTTTTTTf", "T", kPageConstants};
const Source kRagged{"metal/attention.metal", "AttentionArguments", "ibHHbHHTT", "Tf", {"DIM", "BITS", "GROUP", "TURBO", "SHARE"}};
const Source kMerge{"metal/merge.metal", "AttentionArguments", "f", "T", kPageConstants};
const Source kTiles{"cuda/tile_attention.cu", "AttentionArguments", "ibHHbHHTT", "T", kPageConstants};

constexpr int kThreads = 256, kMostShare = 4, kMostShared = 512;
// A token and its draft.
constexpr int kFewTokens = 17;
// Past this many scores for a head of one sequence, reading the cache for each token loses to MLX's attention.
constexpr int kMostRaggedScores = 1 << 18;
// Splits are made until there are this many groups, or until they are this short.
constexpr int kEnoughGroups = 512, kShortestSplit = 64, kMostSplits = 64;

bool is_turbo(const Attention& a) { return a.shape.encoding == cpu::PageEncoding::turbo; }

Variant variant_of(const Source& source, const Attention& a, int shared_floats, int share = 0) {
  return {&source, a.real, shared_floats, {a.shape.dim, a.shape.bits, a.shape.group, is_turbo(a), share}, a.held};
}

bool takes_tiles(const Runtime& runtime, const Attention& a) {
  return runtime.tensor_cores && a.most_tokens > kFewTokens && !a.shape.bits && a.real != mx::float32 &&
         a.held == a.real && a.shape.dim % 32 == 0 && a.shape.dim <= 256;
}

// The table and the cache, with the keys in place of any part that the encoding lacks.
std::vector<mx::array> with_cache(const AttentionInputs& in, std::initializer_list<mx::array> others) {
  std::vector<mx::array> all{in.table};
  all.insert(all.end(), in.cache.begin(), in.cache.end());
  if (in.cache.size() == 2) all.insert(all.begin() + 2, 2, in.cache[0]);
  all.resize(7, in.cache[0]);
  all.insert(all.end(), others);
  return all;
}

mx::array store(Runtime& runtime, const Attention& attention, const AttentionInputs& in) {
  const AttentionArguments& a = attention.arguments;
  const mx::array& q = in.heads[0];
  const bool writes = in.heads.size() > 1;
  return runtime.launch(variant_of(kStore, attention, attention.shape.dim),
                        {a.query_heads + 2 * writes * a.key_heads, attention.tokens, 1, 32}, a,
                        with_cache(in, {q, in.heads[writes], in.heads[2 * writes], in.gains[0].value_or(q),
                                        in.gains[1].value_or(q), in.gains[2].value_or(q), in.frequencies.value_or(q)}),
                        {q.shape()})[0];
}

}  // namespace

bool Attention::suits(const Runtime& runtime) const {
  return shape.dim % 8 == 0 && (most_tokens <= kFewTokens || takes_tiles(runtime, *this) ||
                                int64_t(most_tokens) * most_seen <= kMostRaggedScores);
}

int Attention::share() const {
  int heads = std::clamp(kMostShared / shape.dim, 1, kMostShare);
  while (arguments.query_heads / arguments.key_heads % heads) --heads;
  return heads;
}

Variant Attention::kernel() const {
  return variant_of(kRagged, *this, kThreads / 32 * share() * (shape.dim + 2), share());
}

mx::array attend(Runtime& runtime, const Attention& attention, const AttentionInputs& in) {
  const mx::array queries = store(runtime, attention, in);
  std::vector<mx::array> inputs = with_cache(in, {queries, in.sinks.value_or(queries)});
  AttentionArguments a = attention.arguments;
  const int dim = attention.shape.dim, tokens = attention.tokens;
  if (takes_tiles(runtime, attention)) {
    const int blocks = ceil_div(attention.most_tokens * (a.query_heads / a.key_heads), 64);
    return runtime.launch(variant_of(kTiles, attention, (dim > 128 ? 32 : 64) * (dim + 20)),
                          {blocks, a.key_heads, attention.sequences, 128}, a, std::move(inputs), {queries.shape()})[0];
  }

  const int groups = a.query_heads / attention.share();
  a.splits = std::clamp(std::min(kEnoughGroups / (groups * tokens), attention.most_seen / kShortestSplit), 1, kMostSplits);
  a.partial = a.splits > 1 || is_turbo(attention);
  const mx::Shape unused{1}, parts{tokens, a.query_heads, a.splits, dim + 2};
  const auto outputs = runtime.launch(attention.kernel(), {a.splits, groups, tokens, kThreads}, a, std::move(inputs),
                                      {a.partial ? unused : queries.shape(), a.partial ? parts : unused});
  if (!a.partial) return outputs[0];
  return runtime.launch(variant_of(kMerge, attention, dim), {tokens * a.query_heads, 1, 1, std::min(kThreads, round_up(dim, 32))},
                        a, {outputs[1]}, {queries.shape()})[0];
}

}  // namespace mi::gpu

#include "gpu/attention.h"

namespace mi::gpu {
namespace {

static_assert(kPagePositions == cpu::kPage);

const std::vector<const char*> kPageConstants{"DIM", "BITS", "GROUP", "TURBO"};
const Source kStore{"metal/store.metal", "AttentionArguments", "ibHHbHHTTTTTTf", "T", kPageConstants};
const Source kRagged{
    "metal/attention.metal", "AttentionArguments", "ibHHbHHTTTTTTfT", "Tf", {"DIM", "BITS", "GROUP", "TURBO", "SHARE"}};
const Source kMerge{"metal/merge.metal", "AttentionArguments", "f", "T", kPageConstants};
const Source kTileAttention{"cuda/tile_attention.cu", "AttentionArguments", "ibHHbHHTT", "T", kPageConstants};

constexpr int kThreads = 256, kMostShare = 4, kMostShared = 512;
// A token and its draft.
constexpr int kFewQueries = 17;
// Past this many scores for a head of one sequence, reading the cache for each token loses to MLX's attention.
constexpr int kMostRaggedScores = 1 << 18;
// Heads share their reads only if there are this many. Fewer would leave most of the GPU idle.
constexpr int kManyHeads = 128;
// Splits are made until there are enough groups, or until they are this short. Merging them costs a launch.
constexpr int kEnoughGroups = 512, kShortestSplit = 128, kMostSplits = 64, kLongestWhole = 512;

bool is_turbo(const Attention& a) { return a.shape.encoding == cpu::PageEncoding::turbo; }

Variant variant_of(const Source& source, const Attention& a, int shared_floats, int share = 0) {
  return {&source, a.real, shared_floats, {a.shape.dim, a.shape.bits, a.shape.group, is_turbo(a), share}, a.held};
}

bool takes_tiles(const Runtime& runtime, const Attention& a) {
  return runtime.tensor_cores && a.most_tokens > kFewQueries && !a.shape.bits && a.real != mx::float32 &&
         a.held == a.real && a.shape.dim % 32 == 0 && a.shape.dim <= 256;
}

Variant ragged_variant(const Attention& a, int share) {
  return variant_of(kRagged, a, kThreads / 32 * share * (a.shape.dim + 2), share);
}

// The table and the cache, and then the others.
std::vector<Operand> with_cache(const AttentionInputs& in, std::initializer_list<Operand> others) {
  std::vector<Operand> all(7 + others.size());
  all[0] = &in.table;
  for (size_t i = 0; i < in.cache.size(); ++i) all[1 + (in.cache.size() == 2 ? 3 * i : i)] = &in.cache[i];
  std::ranges::copy(others, all.begin() + 7);
  return all;
}

std::vector<Operand> with_heads(const AttentionInputs& in) {
  const auto head = [&](size_t kind) { return kind < in.heads.size() ? &in.heads[kind] : nullptr; };
  return with_cache(in, {head(0), head(1), head(2), operand(in.gains[0]), operand(in.gains[1]), operand(in.gains[2]),
                         operand(in.frequencies)});
}

mx::array attend_ragged(Runtime& runtime, const Attention& attention, AttentionArguments a, const AttentionInputs& in) {
  const int dim = attention.shape.dim, tokens = attention.tokens, heads = tokens * a.query_heads,
            seen = attention.most_seen;
  const int share = heads * ceil_div(seen, kLongestWhole) < kManyHeads ? 1 : attention.share();
  a.splits = seen <= kLongestWhole
                 ? 1
                 : std::clamp(std::min(kEnoughGroups * share / heads, seen / kShortestSplit), 1, kMostSplits);
  a.partial = a.splits > 1 || is_turbo(attention);
  std::vector<Operand> inputs = with_heads(in);
  inputs.push_back(operand(in.sinks));
  const mx::Shape whole = in.heads[0].shape(), parts{heads, a.splits, dim + 2};
  const mx::array result =
      runtime.launch(ragged_variant(attention, share), {a.splits, a.query_heads / share, tokens, kThreads}, a, inputs,
                     {a.partial ? mx::Shape{} : whole, a.partial ? parts : mx::Shape{}})[0];
  if (!a.partial) return result;
  return runtime.launch(variant_of(kMerge, attention, dim), {heads, 1, 1, std::min(kThreads, round_up(dim, 32))}, a,
                        {&result}, {whole})[0];
}

}  // namespace

bool Attention::suits(const Runtime& runtime) const {
  return shape.dim % 8 == 0 && (most_tokens <= kFewQueries || takes_tiles(runtime, *this) ||
                                int64_t(most_tokens) * most_seen <= kMostRaggedScores);
}

int Attention::share() const {
  int heads = std::clamp(kMostShared / shape.dim, 1, kMostShare);
  while (arguments.query_heads / arguments.key_heads % heads) --heads;
  return heads;
}

Variant Attention::kernel() const { return ragged_variant(*this, share()); }

mx::array attend(Runtime& runtime, const Attention& attention, const AttentionInputs& in) {
  AttentionArguments a = attention.arguments;
  a.stores = in.heads.size() > 1;
  if (attention.most_tokens == 1) return attend_ragged(runtime, attention, a, in);

  const int dim = attention.shape.dim;
  const mx::array queries = runtime.launch(variant_of(kStore, attention, dim),
                                           {a.query_heads + 2 * a.stores * a.key_heads, attention.tokens, 1, 32}, a,
                                           with_heads(in), {in.heads[0].shape()})[0];
  a.stores = a.normed = a.pairs = 0;
  if (!takes_tiles(runtime, attention))
    return attend_ragged(runtime, attention, a, {in.table, in.cache, {queries}, {}, {}, in.sinks});
  const int blocks = ceil_div(attention.most_tokens * (a.query_heads / a.key_heads), 64);
  return runtime.launch(variant_of(kTileAttention, attention, (dim > 128 ? 32 : 64) * (dim + 20)),
                        {blocks, a.key_heads, attention.sequences, 128}, a,
                        with_cache(in, {&queries, operand(in.sinks)}), {queries.shape()})[0];
}

}  // namespace mi::gpu

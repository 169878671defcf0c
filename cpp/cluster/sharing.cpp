#include "cluster/sharing.h"

#include "cluster/agreement.h"
#include "cluster/partition.h"

namespace mi::cluster {
namespace {

using models::Decoder;

// The context for whose cache a pipeline leaves room, if none was asked for.
constexpr int kPlannedContext = 4096;
// Of a worker's room for caches. The rest is for what MLX holds without a charge.
constexpr double kTrustedRoom = 0.95;

// The range's items in a list that grew as the layers were built.
bool is_built_in(const Decoder& decoder, Range range, size_t Decoder::Mark::* list, size_t index) {
  return index >= decoder.marks[range.first].*list && index < decoder.marks[range.end].*list;
}

bool holds_cache_layer(const Decoder& decoder, Range range, size_t index) {
  return range.has(int(index)) || is_built_in(decoder, range, &Decoder::Mark::cache_layers, index);
}

size_t weight_bytes_of(const Decoder& decoder, Range range) {
  return decoder.marks[range.end].weight_bytes - decoder.marks[range.first].weight_bytes;
}

// Keeps every group, and some state, even if the range has none: then all ranks' caches can go back equally far.
void narrow_cache(const Decoder& decoder, Range range, ops::KvPlan& cache) {
  for (ops::KvShape& group : cache.groups) group.layers = 0;
  for (size_t i = 0; i < cache.slots.size(); ++i) {
    ops::KvPlan::Slot& slot = cache.slots[i];
    if (!holds_cache_layer(decoder, range, i)) slot = {-1, 0};
    if (slot.group >= 0) slot.layer = cache.groups[slot.group].layers++;
  }
  for (ops::KvShape& group : cache.groups) group.layers = std::max(group.layers, 1);
  while (cache.is_recurrent() && decoder.marks[range.first].states == decoder.marks[range.end].states)
    range.first ? --range.first : ++range.end;
  for (size_t i = 0; i < cache.states.size(); ++i) {
    if (!is_built_in(decoder, range, &Decoder::Mark::states, i)) cache.states[i] = 0;
  }
}

double cache_bytes_of(const Decoder& decoder, Range range, const ops::KvPlan& whole, int context) {
  ops::KvPlan own = whole;
  for (ops::KvShape& group : own.groups) group.layers = 0;
  for (size_t i = 0; i < own.slots.size(); ++i) {
    if (own.slots[i].group >= 0 && holds_cache_layer(decoder, range, i)) ++own.groups[own.slots[i].group].layers;
  }
  own.states = {whole.states.begin() + decoder.marks[range.first].states,
                whole.states.begin() + decoder.marks[range.end].states};
  return double(own.bytes_for(context));
}

// The shortest runs of layers of which none needs anything of an earlier run but its output.
std::vector<Range> blocks_of(const Decoder& decoder) {
  std::vector<Range> blocks;
  for (int i = 0; i < decoder.layer_count; ++i) {
    const int needed = decoder.stack[i].mixer.reads_layer.value_or(i);
    Range block{i, i + 1};
    for (; block.first > needed; blocks.pop_back()) block.first = blocks.back().first;
    blocks.push_back(block);
  }
  return blocks;
}

std::vector<Range> plan_pipeline(const Decoder& decoder, const ops::KvPlan& cache, const Room& room,
                                 size_t other_bytes) {
  const std::vector<Range> blocks = blocks_of(decoder);
  const int context =
      room.context_length ? room.context_length : std::min(kPlannedContext, decoder.shape.max_positions);
  std::vector<Load> loads;
  std::vector<double> rooms;
  for (const Range block : blocks)
    loads.push_back({double(weight_bytes_of(decoder, block)), cache_bytes_of(decoder, block, cache, context)});
  const size_t own = room.limit - std::min(room.limit, room.work_bytes + other_bytes);
  for (const auto& each : exchange_sizes({&own, 1})) rooms.push_back(double(each[0]));
  std::vector<Range> ranges = partition(loads, rooms);
  for (Range& range : ranges) range = {blocks[range.first].first, blocks[range.end - 1].end};
  return ranges;
}

// Only rank 0 embeds and samples, unless the layers take more of the embeddings than the first one's input.
bool is_for_rank_0(const Spec& spec, const Decoder& decoder, const ops::Matrix& matrix) {
  if (&matrix == decoder.embeddings.get()) return !(spec.pipeline && decoder.make_extra);
  return &matrix == decoder.head.get();
}

// What a rank tells the others once it has its share. Then follow the bytes of its state, and of each group's page.
enum Fact { kWeights, kLimit, kFixed, kUnits };

// The most that rank 0's caches may take, and the rank that sets it.
std::pair<double, int> room_for_caches(const std::vector<std::vector<size_t>>& facts) {
  std::pair<double, int> least{INFINITY, 0};
  for (size_t rank = 0; rank < facts.size(); ++rank) {
    const std::vector<size_t>& own = facts[rank];
    double ratio = 0;
    for (size_t i = kUnits; i < own.size(); ++i) {
      if (own[i]) ratio = std::max(ratio, double(own[i]) / double(facts[0][i]));
    }
    least = std::min(least, {(double(own[kLimit]) - double(own[kFixed])) * (rank ? kTrustedRoom : 1) / ratio, rank});
  }
  return least;
}

}  // namespace

std::unique_ptr<models::LanguageModel> build_for(const Spec& spec, const models::Builder& build,
                                                 const models::Order& order,
                                                 const std::function<weights::Loader()>& another) {
  const auto built = [&](weights::Loader& loader, weights::Shard shard) {
    loader.read_only(shard);
    auto model = build({order.config, loader, order.context_length});
    if (!model->shape().canvas) return model;
    throw Error(Code::unsupported, "A diffusion model cannot run on a cluster. Leave out cluster.");
  };
  if (spec.pipeline) {
    auto model = built(order.loader, {});
    const size_t most = blocks_of(*model->decoder()).size();
    if (size_t(spec.size()) <= most) return model;
    throw Error(Code::invalid_argument, "This model cannot be a pipeline of ", spec.size(), " machines: its ",
                model->decoder()->layer_count, " layers can be cut into ", most, most > 1 ? " runs" : " run",
                " at most. ", most > 1 ? join("Use up to ", most, " machines, this one included, or pass") : "Pass",
                " split: \"tensor\".");
  }
  try {
    return built(order.loader, {spec.rank, spec.size()});
  } catch (const weights::Indivisible& fault) {
    std::string sizes;
    for (int size = 2; size <= kMaxRanks; ++size) {
      try {
        weights::Loader loader = another();
        built(loader, {0, size});
        sizes += join(sizes.empty() ? "" : " or ", size);
      } catch (const weights::Indivisible&) {
      }
    }
    throw Error(Code::invalid_argument, "This model cannot be split by tensors over ", spec.size(),
                " machines: ", fault.what(), ". ",
                sizes.empty() ? "No other number divides it, so pass"
                              : join("Use ", sizes, " machines, this one included, or pass"),
                " split: \"pipeline\".");
  }
}

Share take_share(const Spec& spec, const Room& room, weights::Loader& loader, ops::KvPlan& cache,
                 std::unique_ptr<models::LanguageModel>& model) {
  const Decoder& decoder = *model->decoder();
  const Range all{0, decoder.layer_count};
  std::vector<bool> unwanted;
  size_t unwanted_bytes = 0;
  for (const weights::Transfer& transfer : loader.transfers()) {
    unwanted.push_back(spec.rank && is_for_rank_0(spec, decoder, transfer.matrix()));
    if (unwanted.back()) unwanted_bytes += transfer.matrix().bytes();
  }
  const size_t other_bytes = loader.weight_bytes() - unwanted_bytes - weight_bytes_of(decoder, all);
  const std::vector<Range> ranges =
      spec.pipeline ? plan_pipeline(decoder, cache, room, other_bytes) : std::vector<Range>(spec.size(), all);
  const Range own = ranges[spec.rank];
  for (size_t i = decoder.marks.front().transfers; i < decoder.marks.back().transfers; ++i)
    unwanted[i] = !is_built_in(decoder, own, &Decoder::Mark::transfers, i);
  loader.leave_out(unwanted, unwanted_bytes + weight_bytes_of(decoder, all) - weight_bytes_of(decoder, own));
  narrow_cache(decoder, own, cache);
  cache.mirrored = true;
  if (spec.rank == 0) cache.journal = std::make_shared<ops::Journal>();

  const size_t fixed = loader.weight_bytes() + room.work_bytes;
  std::vector<size_t> told{loader.weight_bytes(), room.limit, fixed, cache.state_bytes()};
  for (size_t group = 0; group < cache.groups.size(); ++group) told.push_back(cache.page_bytes(int(group)));
  const auto facts = exchange_sizes(told);
  const auto [cache_room, tightest] = room_for_caches(facts);
  const int context = room.context_length ? room.context_length : std::min(cpu::kPage, decoder.shape.max_positions);
  if (spec.rank == 0 && cache_room < double(cache.bytes_for(context))) {
    throw Error(Code::out_of_memory, tightest ? "The worker " + spec.names[tightest] : "The first machine", " needs ",
                ops::megabytes(facts[tightest][kFixed]), " for its share and to work in, and a cache of ", context,
                " tokens, but can use only ", ops::megabytes(facts[tightest][kLimit]),
                ". Add machines, raise its memory limit, pass quantize: 4, or ask for a shorter contextLength.");
  }

  Share share{std::make_shared<Stage>(spec, decoder, own), {}, spec.rank ? room.limit : fixed + size_t(cache_room)};
  for (int rank = 0; rank < spec.size(); ++rank) share.members.push_back({ranges[rank], facts[rank][kWeights]});
  model = model_of(share.stage, cache.journal);
  return share;
}

}  // namespace mi::cluster

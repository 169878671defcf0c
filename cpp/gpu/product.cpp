#include "gpu/product.h"

#include "base/math.h"
#include "gpu/weights.h"

namespace mi::gpu {
namespace {

static_assert(int(cpu::Curve::silu) == kSilu && int(cpu::Curve::clamped_silu) == kClampedSilu);

constexpr std::string_view kInputs = "TTTufussTussTussT";
const Source kFewRows{"metal/product.metal", "ProductArguments", kInputs, "TTT", {"CODING", "BITS", "GROUP", "TOKENS"}};
const Source kOneRow{"cuda/row_product.cu", "ProductArguments", kInputs, "TTT", {"CODING", "BITS", "GROUP", "SUMMED"}};
const Source kTiles{"cuda/tile_product.cu",
                    "ProductArguments",
                    kInputs,
                    "TTT",
                    {"CODING", "BITS", "GROUP", "TOKENS", "STRIPS", "ACROSS", "ALONG", "STAGES"}};

constexpr int kBand = 8, kMostThreads = 128;
constexpr int kFewTokens = 8;
// For more, cuBLAS wins even if the weights have to be expanded first.
constexpr int kMostTokens = 96, kMostFloatTokens = 64;

// The fastest on an H200 at 4 bits, of some sixty.
struct Tiling {
  int least_tokens, tokens, strips, across, along, stages;
};
constexpr Tiling kDense[] = {{2, 8, 1, 2, 4, 3}, {9, 32, 1, 2, 4, 3}};
constexpr Tiling kOfExperts[] = {{5, 8, 1, 4, 1, 4}, {97, 32, 2, 4, 1, 3}};

// Wider codes get fewer stages, or narrower ones.
Variant tile_variant(Tiling t, int coding, int bits, int group, mx::Dtype real, int room) {
  if (bits > 8) t.strips = 1;
  const int band = 16 * t.strips * t.across;
  const auto stage = [&] {
    const int scale_bytes = 128 * t.along / (group ? group : 128) * (coding == kAffine ? 2 : 1);
    return t.tokens * 64 * t.along + band * (4 * (t.along * bits | 4) + 2 * (ceil_div(scale_bytes, 4) + 1));
  };
  if (bits > 8 || 64 + 2 * stage() > room) t.along = ceil_div(t.along, 2);
  t.stages = std::min(t.stages, (room - 64) / stage());
  const int floats = 64 + std::max(t.stages * stage(), t.along * t.tokens * (band + 4));
  return {&kTiles, real, floats, {coding, bits, group, t.tokens, t.strips, t.across, t.along, t.stages}};
}

// Its Staging, and the input in whole runs for each lane.
int row_floats(int inputs, int run) { return 32 + kRowThreads + round_up(inputs, 32 * run) / 2; }

// One wave of groups takes all the codes, so that each stages the input once. Floats gain nothing by that.
int band_rows_of(const Runtime& runtime, int coding, const ProductArguments& a) {
  const int rows = (a.outputs0 + a.outputs1 + a.outputs2) * (1 + a.gated) * a.rows;
  return coding == kFloats ? 2
                           : std::min(32, 2 * ceil_div(rows, 2 * runtime.processors * kRowGroups * kRowThreads / 32));
}

ProductArguments arguments_of(const Product& p) {
  ProductArguments a{};
  const auto outputs = [&](size_t part) { return part < p.parts.size() ? p.parts[part].outputs : 0; };
  a.fan = p.visits ? p.visits->fan : 1;
  a.summed = p.visits ? p.visits->summed : 1;
  a.rows = p.x.shape(0) * a.fan / a.summed;
  a.depth = p.x.shape(1);
  a.gated = p.activation.curve != cpu::Curve::none && p.parts.size() == 2;
  a.outputs0 = outputs(0);
  a.outputs1 = a.gated ? 0 : outputs(1);
  a.outputs2 = outputs(2);
  for (size_t part = 0; part < p.parts.size(); ++part) a.biased |= p.parts[part].bias.has_value() << part;
  a.normed = p.norm.has_value();
  a.added = p.residual.has_value();
  a.curve = int(p.activation.curve);
  a.eps = p.norm ? p.norm->second : 0;
  a.limit = p.activation.limit;
  a.slope = p.activation.slope;
  if (!p.visits) return a;
  a.expert_rows = p.visits->expert_rows;
  a.weighted = p.visits->shares.has_value();
  a.list_length = p.visits->tokens + 1;
  return a;
}

Grid grid_of(const ProductKernel& kernel, const Product& product, const ProductArguments& a) {
  const auto [coding, bits, group, tokens, strips, across, along, stages] = kernel.variant.constants;
  const bool one_row = kernel.variant.source == &kOneRow;
  const int width = (one_row ? a.band_rows : kernel.tiled ? 16 * strips * across : kBand) / (1 + a.gated);
  const int bands = ceil_div(a.outputs0, width) + ceil_div(a.outputs1, width) + ceil_div(a.outputs2, width);
  if (one_row) {
    return {ceil_div(bands, kRowThreads / 32), a.rows, 1, kRowThreads,
            row_floats(a.summed * a.depth, run_of(coding, bits, group))};
  }
  if (!kernel.tiled) {
    const int runs = a.summed * a.depth / run_of(coding, bits, group);
    return {bands, ceil_div(a.rows, tokens), 1, std::min(kMostThreads, round_up(runs, 32))};
  }
  // An expert has blocks for its even share of the visits, and they loop if it has more.
  const int experts = product.visits ? product.visits->table.shape(0) : 1;
  return {ceil_div(a.rows, experts * tokens), bands, experts, 32 * across * along};
}

}  // namespace

std::optional<ProductKernel> product_kernel(const Runtime& runtime, cpu::Format format, mx::Dtype real, int depth,
                                            int tokens, Use use) {
  const bool of_experts = use.kind != Use::dense;
  const int coding = coding_of(format), bits = bits_of(format, real);
  if (depth % 8 || (!of_experts && tokens > (format.bits ? kMostTokens : kMostFloatTokens))) return std::nullopt;

  const Tiling* tiling = nullptr;
  for (const Tiling& each : of_experts ? std::span<const Tiling>(kOfExperts) : kDense) {
    if (tokens >= each.least_tokens) tiling = &each;
  }
  if (tiling && runtime.tensor_cores && real != mx::float32 && coding < kTrellis && depth * bits % 128 == 0)
    return ProductKernel{tile_variant(*tiling, coding, bits, format.group, real, runtime.shared_floats),
                         tiling->least_tokens, true};
  // CUDA's own products with experts take minutes to compile, so there ours serve for any count.
  if (tokens > kFewTokens && !(of_experts && runtime.tensor_cores)) return std::nullopt;
  const int at_once = tokens == 1 || of_experts ? 1 : 4;
  // A head's rows are too short for it.
  if (at_once == 1 && use.kind != Use::heads && runtime.tensor_cores && real != mx::float32 &&
      (coding == kFloats || (coding == kAffine && bits == 4)) &&
      row_floats(std::max(1, use.summed) * depth, run_of(coding, bits, format.group)) <= runtime.shared_floats)
    return ProductKernel{
        {&kOneRow, real, runtime.shared_floats, {coding, bits, format.group, use.summed > 0}}, 1, false};
  const int floats = kMostThreads / 32 * at_once * (kBand + 1);
  return ProductKernel{{&kFewRows, real, floats, {coding, bits, format.group, at_once}}, at_once == 1 ? 1 : 2, false};
}

std::vector<mx::array> multiply(Runtime& runtime, const ProductKernel& kernel, const Product& product) {
  ProductArguments a = arguments_of(product);
  a.band_rows = band_rows_of(runtime, kernel.variant.constants[0], a);
  const auto& visits = product.visits;
  std::vector<Operand> inputs(kInputs.size());
  inputs[0] = &product.x;
  inputs[1] = product.norm ? &product.norm->first : nullptr;
  inputs[2] = operand(product.residual);
  inputs[3] = visits ? &visits->table : nullptr;
  inputs[4] = visits ? operand(visits->shares) : nullptr;
  for (size_t part = 0; part < product.parts.size(); ++part) {
    const Weights& weights = product.parts[part];
    for (size_t i = 0; i < weights.arrays.size(); ++i) inputs[5 + 4 * part + i] = &weights.arrays[i];
    inputs[8 + 4 * part] = operand(weights.bias);
  }
  const auto shape = [&](int outputs) { return outputs ? mx::Shape{a.rows, outputs} : mx::Shape{}; };
  return runtime.launch(kernel.variant, grid_of(kernel, product, a), a, inputs,
                        {shape(a.outputs0), shape(a.outputs1), shape(a.outputs2)});
}

}  // namespace mi::gpu

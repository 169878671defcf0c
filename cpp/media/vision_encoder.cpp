#include "media/vision_encoder.h"

#include "base/error.h"
#include "ops/primitive.h"

namespace mi::media {
namespace {

// Of a slow device, for one run of patches in one block.
constexpr double kRunSeconds = 0.25;
// Fewer would mostly read weights.
constexpr int kLeastRun = 48;
// Stock attention may compute a run's scores whole.
constexpr double kMostScores = 1 << 27;

// A picture's patches, and the runs in which they are taken.
struct Cut {
  Cut(const Vision& vision, const Item& item)
      : size{item.height / vision.patch, item.width / vision.patch}, patches(size.row * size.column) {
    const int in_cell = vision.cell * vision.cell, cells = patches / in_cell;
    const double width = vision.heads * vision.dim, mlp = double(vision.blocks[0].up.size() + 1) * vision.inner;
    double most =
        kRunSeconds * vision.backend.assumed_speed() / ((4 * width + mlp) * vision.hidden + 2 * width * patches);
    if (vision.backend.plain) most = std::min(most, kMostScores / vision.heads / patches);
    const int most_cells =
        ceil_div(int(std::clamp<double>(most, kLeastRun, 2 * vision.backend.max_step_tokens())), in_cell);
    run = ceil_div(cells, ceil_div(cells, most_cells)) * in_cell;
  }

  Vision::Place size;
  int patches, run;
};

// With quantized weights our kernels attend in integers too. Not to heads that are normalised, whose scores are large.
ops::KvShape memory_shape(const Vision& vision) {
  const Vision::Block& block = vision.blocks[0];
  const bool coarse = block.heads[0].linear.weight->format().bits && !block.head_norms;
  return {1, vision.heads, vision.dim, coarse ? cpu::PageEncoding::integer : cpu::PageEncoding::floats};
}

// One picture on its way. Each block goes over all the runs twice: to write their keys and values, and for the rest.
class Progress {
 public:
  Progress(const Vision& vision, const Item& item)
      : vision_(vision),
        backend_(vision.backend),
        item_(item),
        cut_(vision, item),
        memory_(backend_, memory_shape(vision), cut_.patches),
        features_(vision.outlets.size()) {}

  std::optional<Features> advance() {
    if (block_ == 0 && !attends_) runs_.push_back(embed(int(runs_.size()) * cut_.run));
    attends_ ? attend(runs_[next_]) : remember(runs_[next_]);
    if (int(++next_) * cut_.run < cut_.patches) return std::nullopt;
    next_ = 0;
    block_ += std::exchange(attends_, !attends_);
    if (block_ < vision_.depth) return std::nullopt;
    Features whole;
    for (std::vector<mx::array>& parts : features_) whole.push_back(mx::concatenate(std::move(parts), 0));
    mx::eval(whole);
    return whole;
  }

 private:
  struct Run {
    int first;
    mx::array x;
    std::optional<mx::array> rotations, queries = {};
  };

  Vision::Place place_of(int patch) const {
    const int side = vision_.cell, cell = patch / (side * side), across = cut_.size.column / side;
    return {cell / across * side + patch / side % side, cell % across * side + patch % side};
  }

  // Float32 [count, values of a patch].
  mx::array pixels_of(int first, int count) const {
    const int side = vision_.patch, area = vision_.frames * side * side;
    const int pixel_step = vision_.colours_last ? 3 : 1, colour_step = vision_.colours_last ? 1 : area;
    float gains[3], shifts[3];
    for (int colour = 0; colour < 3; ++colour) {
      gains[colour] = vision_.pixel_gain / item_.deviation[colour];
      shifts[colour] = vision_.pixel_shift - item_.mean[colour] * gains[colour];
    }
    mx::array values = ops::allocate({count, 3 * area}, mx::float32);
    for (int patch = 0; patch < count; ++patch) {
      const auto [row, column] = place_of(first + patch);
      float* to = values.data<float>() + size_t(patch) * 3 * area;
      for (int line = 0; line < vision_.frames * side; ++line) {
        const size_t y = size_t(line / side % item_.frames) * item_.height + row * side + line % side;
        const uint8_t* from = &item_.pixels[(y * item_.width + column * side) * 3];
        for (int x = 0; x < side; ++x, from += 3, to += pixel_step) {
          for (int colour = 0; colour < 3; ++colour)
            to[colour * colour_step] = from[colour] * gains[colour] + shifts[colour];
        }
      }
    }
    return values;
  }

  // `taps` has as many for each of `count` patches.
  mx::array positions_of(const std::vector<Vision::Tap>& taps, int count) const {
    const size_t each = taps.size() / count;
    std::optional<mx::array> sum;
    for (size_t tap = 0; tap < each; ++tap) {
      std::vector<uint32_t> rows;
      std::vector<float> weights;
      for (size_t at = tap; at < taps.size(); at += each) {
        rows.push_back(taps[at].row);
        weights.push_back(taps[at].weight);
      }
      mx::array own = ops::embed(backend_, vision_.positions, ops::array_of(rows));
      if (std::ranges::count(weights, 1.0f) < count) own = own * mx::array(weights.begin(), {count, 1}, mx::float32);
      sum = sum ? *sum + own : own;
    }
    return mx::astype(*sum, backend_.dtype);
  }

  Run embed(int first) const {
    const int count = std::min(cut_.run, cut_.patches - first);
    std::vector<Vision::Tap> taps;
    std::vector<ops::Point> points;
    for (int patch = first; patch < first + count; ++patch) {
      const Vision::Place place = place_of(patch);
      vision_.taps(place, cut_.size, taps);
      points.push_back({place.row, place.column});
    }
    const mx::array pixels = mx::astype(pixels_of(first, count), backend_.dtype);
    return {first, ops::project_add(backend_, pixels, vision_.stem, positions_of(taps, count)),
            vision_.rope ? std::optional(vision_.rope->rotations_at(points)) : std::nullopt};
  }

  void remember(Run& run) {
    const Vision::Block& block = vision_.blocks[block_];
    const std::vector<mx::array> heads = project(backend_, run.x, &block.before_attention, block.heads);
    std::vector<mx::array> due = memory_.write(0, heads[1], heads[2], run.first, {block.head_norms, run.rotations});
    due.push_back(run.queries.emplace(heads[0]));
    mx::eval(due);
  }

  void attend(Run& run) {
    const Vision::Block& block = vision_.blocks[block_];
    const ops::Memory::Reader all{&memory_, run.x.shape(0)};
    const mx::array heads = ops::Memory::attend({&all, 1}, 0, *std::exchange(run.queries, std::nullopt), vision_.scale,
                                                {block.head_norms, run.rotations});
    const mx::array x = project_add(backend_, heads, block.output, block.after_attention, run.x);
    const mx::array inner = project_through(backend_, x, &block.before_mlp, block.up, vision_.activation);
    std::vector due{run.x = project_add(backend_, inner, block.down, block.after_mlp, x)};
    for (size_t i = 0; i < features_.size(); ++i) {
      const Vision::Outlet& outlet = vision_.outlets[i];
      if (outlet.block == block_) due.push_back(features_[i].emplace_back(outlet.project(run.x)));
    }
    mx::eval(due);
  }

  const Vision& vision_;
  const ops::Backend& backend_;
  const Item& item_;
  const Cut cut_;
  ops::Memory memory_;
  std::vector<Run> runs_;
  // For each outlet, those of each run.
  std::vector<std::vector<mx::array>> features_;
  int block_ = 0;
  size_t next_ = 0;
  bool attends_ = false;
};

class VisionEncoder : public Encoder {
 public:
  explicit VisionEncoder(Vision vision) : vision_(std::move(vision)) {}

  Layout measure(const Item& item) const override {
    check(item);
    const Vision& v = vision_;
    const Cut cut(v, item);
    const int length = cut.patches / (v.cell * v.cell);
    const size_t real = mx::size_of(v.backend.dtype), width = v.heads * v.dim;
    const size_t features = v.outlets.size() * length * v.model_hidden * real;
    // Kernels round their outputs up by a quarter, and stock MLX copies the keys and values as it appends to them.
    const size_t kept = size_t(cut.patches) * (v.hidden + width + v.dim) * real * 5 / 4 +
                        2 * ops::Memory::bytes_of(v.backend, memory_shape(v), cut.patches);
    const size_t scores = v.backend.plain ? size_t(2) * v.heads * cut.patches : 0;
    const size_t passing = cut.run * (6 * (v.inner + width + v.hidden) + v.stem.weight->inputs() + scores) * real;
    return {length, v.tokens_on_grid ? cut.size.column / v.cell : 0, v.lookahead, kept + passing + features, features};
  }

  Encoding begin(const Item& item) const override {
    return [progress = std::make_shared<Progress>(vision_, item)] { return progress->advance(); };
  }

 private:
  void check(const Item& item) const {
    const Vision& v = vision_;
    const auto require = [&](bool holds, const auto&... rule) {
      if (holds) return;
      throw Error(Code::invalid_argument, "A picture has ", item.frames, " frames of ", item.width, " by ", item.height,
                  " pixels, but this model's encoder takes ", rule...,
                  ". Use the processor's config that came with these weights.");
    };
    const int step = v.patch * v.cell, longest = std::max(item.height, item.width) / v.patch;
    require(item.frames == 1 || item.frames == v.frames, v.frames, " at a time");
    if (v.fixed_side) {
      require(item.height == v.fixed_side && item.width == v.fixed_side, v.fixed_side, " by ", v.fixed_side);
    } else {
      require(std::min(item.height, item.width) > 0 && item.height % step == 0 && item.width % step == 0,
              "sides that are multiples of ", step);
    }
    require(longest <= v.most_patches_a_side, "sides of up to ", v.most_patches_a_side * v.patch);
    require(int64_t(item.height / v.patch) * (item.width / v.patch) <= kMaxPatches, "up to ",
            kMaxPatches * v.patch * v.patch, " pixels in each");
    require(item.pixels.size() == size_t(3) * item.frames * item.height * item.width, "three bytes for each pixel");
    for (int colour = 0; colour < 3; ++colour)
      require(std::isfinite(item.mean[colour] / item.deviation[colour]), "no image_std of 0");
  }

  const Vision vision_;
};

}  // namespace

std::unique_ptr<Encoder> vision_encoder(Vision vision) { return std::make_unique<VisionEncoder>(std::move(vision)); }

}  // namespace mi::media

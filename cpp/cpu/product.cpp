#include "cpu/product.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/block.h"
#include "cpu/pool.h"

namespace mi::cpu {
namespace {

// Rows that pass by a panel before the next panel is taken: few enough that they stay in the second-level cache.
constexpr int kMaxSlab = 22 * kRowBlock;

// One of a product's matrices, with all that a tile needs. Other threads read it from this one's cache, a line at a
// time.
struct Part : Projection {
  size_t panel_bytes;
  // Of the input in the form that it takes, which an earlier part may have made.
  size_t row_bytes, offset;
  bool encodes;
  // A pair of panels counts once.
  int tiles;
};

constexpr float kZeros[kPanel] = {};

// One row is bound by memory, and a core reads two streams faster than one.
bool suits_pairs(const Product& product) {
  const auto suits = [&](const Projection& projection) {
    const Format format = projection.matrix.format;
    return format.coding == Coding::affine && !format.uniform &&
           (!product.is_gated() || format == product.projections[0].matrix.format);
  };
  return product.rows == 1 && std::ranges::all_of(product.projections, suits);
}

class ProductRun {
 public:
  // Its encoded input starts at `bytes`, which is moved past it.
  ProductRun(const Context& context, const Product& product, size_t& bytes)
      : kernels_(*context.kernels),
        product_(product),
        inputs_(product.projections[0].matrix.inputs),
        in_pairs_(suits_pairs(product)) {
    parts_.reserve(product.projections.size());
    for (const Projection& projection : product.projections) {
      const PackedMatrix& matrix = projection.matrix;
      const auto alike = std::ranges::find_if(parts_, [&](const Part& known) {
        return kernels_.encoding_of(known.matrix.format) == kernels_.encoding_of(matrix.format);
      });
      const bool encodes = alike == parts_.end();
      const size_t row_bytes = kernels_.encoded_bytes(inputs_, matrix.format), offset = encodes ? bytes : alike->offset;
      const int tiles = in_pairs_ && !product.is_gated() ? ceil_div(matrix.panels(), 2) : matrix.panels();
      parts_.push_back({projection, matrix.panel_bytes(), row_bytes, offset, encodes, tiles});
      if (encodes) bytes += round_up(row_bytes * product.rows, 64);
      panels_ += tiles;
    }
    if (product.is_gated()) panels_ /= 2;
    slab_ = ceil_div(blocks(), ceil_div(product.rows, kMaxSlab)) * kRowBlock;
  }

  void encode_into(uint8_t* encoded) { encoded_ = encoded; }
  int blocks() const { return ceil_div(product_.rows, kRowBlock); }
  int tiles() const { return ceil_div(product_.rows, slab_) * panels_; }

  void encode_block(int block) const {
    thread_local Block normalised;
    const int first = block * kRowBlock;
    const int rows = std::min(kRowBlock, product_.rows - first);
    for (int row = 0; row < rows; ++row) {
      const float* x =
          product_.x + size_t(product_.picks ? product_.picks[first + row] : first + row) * product_.stride;
      if (product_.norm.gain) {
        product_.norm.apply(kernels_, x, inputs_, normalised.reserve<float>(inputs_));
        x = normalised.data<float>();
      }
      for (const Part& part : parts_) {
        if (part.encodes) kernels_.encode(x, inputs_, part.matrix.format, row, rows, input_for(part, first));
      }
    }
  }

  void compute(int number) const {
    const int first = number / panels_ * slab_, rows = std::min(slab_, product_.rows - first);
    int panel = number % panels_;
    size_t index = 0;
    while (panel >= parts_[index].tiles) panel -= parts_[index++].tiles;
    if (in_pairs_) return compute_pair(index, panel);
    const Part& projection = parts_[index];
    const size_t outputs = projection.stride ? projection.stride : projection.matrix.outputs;
    const size_t at = first * outputs + size_t(panel) * kPanel;
    const float* residual = product_.residual ? product_.residual + at : nullptr;
    // The tile's rows lie far apart, which the processor's own prefetching does not follow.
    for (size_t row = 0; row < size_t(rows); ++row) prefetch_outputs(projection, at + row * outputs);

    alignas(64) float tile[kMaxSlab][kPanel];
    multiply(projection, panel, first, rows, tile);
    if (product_.activation.curve != Curve::none) {
      alignas(64) float up[kMaxSlab][kPanel];
      if (product_.is_gated()) multiply(parts_[1], panel, first, rows, up);
      kernels_.activate(product_.activation, tile[0], product_.is_gated() ? up[0] : nullptr, rows * kPanel, tile[0]);
    }

    kernels_.store_tile(tile[0], rows, columns_of(projection, panel), residual, projection.out + at, outputs);
  }

 private:
  // A gate's panel and its up's, or else one from each half of a matrix. Without a partner, a panel is its own.
  void compute_pair(size_t index, int panel) const {
    const bool gated = product_.is_gated();
    const Part &first = parts_[index], &second = parts_[index + gated];
    const int other = gated || panel + first.tiles >= first.matrix.panels() ? panel : panel + first.tiles;
    for (const int own : {panel, other}) prefetch_outputs(first, own * kPanel);
    alignas(64) float tile[2][kPanel];
    write_bias(first, panel, tile[0]);
    write_bias(second, other, tile[1]);
    const Panel near = panel_at(first, panel);
    kernels_.multiply_pair(near, panel_at(second, other).data - near.data, input_for(first, 0), tile[0]);
    add_addend(first, panel, 0, 1, &tile[0]);
    add_addend(second, other, 0, 1, &tile[1]);
    if (product_.activation.curve != Curve::none)
      kernels_.activate(product_.activation, tile[0], gated ? tile[1] : nullptr, (gated ? 1 : 2) * kPanel, tile[0]);
    const auto store = [&](const float* values, int own) {
      const float* residual = product_.residual ? product_.residual + own * kPanel : nullptr;
      kernels_.store_tile(values, 1, columns_of(first, own), residual, first.out + own * kPanel, 0);
    };
    store(tile[0], panel);
    if (other != panel) store(tile[1], other);
  }

  void prefetch_outputs(const Projection& projection, size_t at) const {
    for (const int i : {kPanel / 2 - 1, kPanel - 1}) {
      __builtin_prefetch(projection.out + at + i, 1, 2);
      if (product_.residual) __builtin_prefetch(product_.residual + at + i, 0, 2);
    }
  }

  static int columns_of(const Projection& projection, int panel) {
    return std::min(kPanel, projection.matrix.outputs - panel * kPanel);
  }

  uint8_t* input_for(const Part& part, int row) const { return encoded_ + part.offset + row * part.row_bytes; }

  Panel panel_at(const Part& part, int panel) const {
    return {part.matrix.data + panel * part.panel_bytes, inputs_, part.matrix.format};
  }

  static void write_bias(const Projection& projection, int panel, float* out) {
    std::memcpy(out, kZeros, sizeof kZeros);
    if (projection.bias) std::copy_n(projection.bias + panel * kPanel, columns_of(projection, panel), out);
  }

  static void add_addend(const Projection& projection, int panel, int first, int rows, float (*tile)[kPanel]) {
    for (int row = 0; projection.addend && row < rows; ++row) {
      const float* addend = projection.addend + size_t(first + row) * projection.matrix.outputs + panel * kPanel;
      for (int i = 0, columns = columns_of(projection, panel); i < columns; ++i) tile[row][i] += addend[i];
    }
  }

  void multiply(const Part& part, int panel, int first, int rows, float (*tile)[kPanel]) const {
    alignas(64) uint8_t scratch[kProductScratch];
    float bias[kPanel];
    write_bias(part, panel, bias);
    kernels_.multiply(panel_at(part, panel), input_for(part, first), rows, bias, tile[0], scratch);
    add_addend(part, panel, first, rows, tile);
  }

  const Kernels& kernels_;
  const Product product_;
  const int inputs_;
  const bool in_pairs_;
  std::vector<Part> parts_;
  uint8_t* encoded_ = nullptr;
  // Panels are numbered through all the matrices; a pair counts once.
  int panels_ = 0, slab_;
};

uint8_t* room_for_input(size_t bytes) {
  thread_local Block encoded;
  return encoded.reserve<uint8_t>(bytes);
}

// Calls `work` for each of the `count` jobs of each run.
void share_out(int threads, const std::vector<ProductRun>& runs, int (ProductRun::*count)() const,
               void (ProductRun::*work)(int) const) {
  std::vector<int> starts{0};
  for (const ProductRun& run : runs) starts.push_back(starts.back() + (run.*count)());
  parallel_for(threads, starts.back(), [&](int job) {
    const size_t index = std::upper_bound(starts.begin(), starts.end(), job) - starts.begin() - 1;
    (runs[index].*work)(job - starts[index]);
  });
}

}  // namespace

void run_product(const Context& context, const Product& product) {
  size_t bytes = 0;
  ProductRun run(context, product, bytes);
  run.encode_into(room_for_input(bytes));
  parallel_for(context.threads, run.blocks(), [&](int block) { run.encode_block(block); });
  parallel_for(context.threads, run.tiles(), [&](int tile) { run.compute(tile); });
}

void run_products(const Context& context, std::span<const Product> products) {
  std::vector<ProductRun> runs;
  runs.reserve(products.size());
  size_t bytes = 0;
  for (const Product& product : products) runs.emplace_back(context, product, bytes);
  for (ProductRun& run : runs) run.encode_into(room_for_input(bytes));
  share_out(context.threads, runs, &ProductRun::blocks, &ProductRun::encode_block);
  share_out(context.threads, runs, &ProductRun::tiles, &ProductRun::compute);
}

void run_feed_forward(const Context& context, const FeedForward& layer) {
  const int total = layer.up.rows, inner = layer.down.matrix.inputs, blocks = ceil_div(total, kRowBlock);
  const int jobs = std::min(blocks, round_up(ceil_div(total, kFedRows), context.threads));
  parallel_for(context.threads, jobs, [&](int job) {
    const size_t first = job * blocks / jobs * kRowBlock;
    const int rows = std::min(total, (job + 1) * blocks / jobs * kRowBlock) - int(first);
    thread_local Block between;
    std::vector<Projection> ups(layer.up.projections.begin(), layer.up.projections.end());
    ups[0].out = between.reserve<float>(size_t(rows) * inner);
    const Context alone{context.kernels, 1};
    run_product(alone,
                {layer.up.x + first * layer.up.stride, rows, layer.up.stride, ups, layer.up.norm, layer.up.activation});
    Projection down = layer.down;
    down.out += first * down.matrix.outputs;
    run_product(alone, {ups[0].out, rows, inner, {&down, 1}, {}, {}, layer.residual + first * down.matrix.outputs});
  });
}

}  // namespace mi::cpu

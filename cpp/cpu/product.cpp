#include "cpu/product.h"

#include <algorithm>
#include <vector>

#include "base/block.h"
#include "cpu/pool.h"

namespace mi::cpu {
namespace {

// Rows that pass by a panel before the next panel is taken: few enough that they stay in the second-level cache.
constexpr int kMaxSlab = 22 * kRowBlock;

// The input in the form that some of the matrices take.
struct Encoding {
  Format format;
  size_t row_bytes;
  size_t offset;
};

class ProductRun {
 public:
  // Its encoded input starts at `bytes`, which is moved past it.
  ProductRun(const Context& context, const Product& product, size_t& bytes)
      : kernels_(*context.kernels), product_(product), inputs_(product.projections[0].matrix.inputs) {
    for (const Projection& projection : product.projections) {
      const Format format = projection.matrix.format;
      const auto same = [&](const Encoding& known) {
        return kernels_.encoding_of(known.format) == kernels_.encoding_of(format);
      };
      const size_t index = std::find_if(encodings_.begin(), encodings_.end(), same) - encodings_.begin();
      encoding_of_.push_back(index);
      panel_bytes_.push_back(projection.matrix.panel_bytes());
      if (index < encodings_.size()) continue;
      const size_t row_bytes = kernels_.encoded_bytes(inputs_, format);
      encodings_.push_back({format, row_bytes, bytes});
      bytes += round_up(row_bytes * product.rows, 64);
    }
    for (const Projection& projection : product.projections) panels_ += projection.matrix.panels();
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
      for (const Encoding& encoding : encodings_) {
        kernels_.encode(x, inputs_, encoding.format, row, rows, input_at(encoding, first));
      }
    }
  }

  void compute(int number) const {
    const int first = number / panels_ * slab_, rows = std::min(slab_, product_.rows - first);
    int panel = number % panels_;
    size_t index = 0;
    while (panel >= product_.projections[index].matrix.panels()) panel -= product_.projections[index++].matrix.panels();
    const Projection& projection = product_.projections[index];
    const size_t outputs = projection.stride ? projection.stride : projection.matrix.outputs;
    const size_t at = first * outputs + size_t(panel) * kPanel;
    const float* residual = product_.residual ? product_.residual + at : nullptr;
    // The tile's rows lie far apart, which the processor's own prefetching does not follow.
    for (size_t row = 0; row < size_t(rows); ++row) {
      for (const int i : {kPanel / 2 - 1, kPanel - 1}) {
        __builtin_prefetch(projection.out + at + row * outputs + i, 1, 2);
        if (residual) __builtin_prefetch(residual + row * outputs + i, 0, 2);
      }
    }

    alignas(64) float tile[kMaxSlab][kPanel];
    multiply(index, panel, first, rows, tile);
    if (product_.activation.curve != Curve::none) {
      alignas(64) float up[kMaxSlab][kPanel];
      if (product_.is_gated()) multiply(1, panel, first, rows, up);
      kernels_.activate(product_.activation, tile[0], product_.is_gated() ? up[0] : nullptr, rows * kPanel, tile[0]);
    }

    kernels_.store_tile(tile[0], rows, columns_of(projection, panel), residual, projection.out + at, outputs);
  }

 private:
  static int columns_of(const Projection& projection, int panel) {
    return std::min(kPanel, projection.matrix.outputs - panel * kPanel);
  }

  uint8_t* input_at(const Encoding& encoding, int row) const {
    return encoded_ + encoding.offset + row * encoding.row_bytes;
  }

  void multiply(size_t index, int panel, int first, int rows, float (*tile)[kPanel]) const {
    const Projection& projection = product_.projections[index];
    alignas(64) uint8_t scratch[kProductScratch];
    const uint8_t* input = input_at(encodings_[encoding_of_[index]], first);
    static constexpr float kZeros[kPanel] = {};
    float bias[kPanel];
    if (projection.bias) {
      const int columns = columns_of(projection, panel);
      std::fill(std::copy_n(projection.bias + panel * kPanel, columns, bias), std::end(bias), 0.0f);
    }
    const PackedMatrix& matrix = projection.matrix;
    kernels_.multiply({matrix.data + panel * panel_bytes_[index], matrix.inputs, matrix.format}, input, rows,
                      projection.bias ? bias : kZeros, tile[0], scratch);
    for (int row = 0; projection.addend && row < rows; ++row) {
      const float* addend = projection.addend + size_t(first + row) * projection.matrix.outputs + panel * kPanel;
      for (int i = 0, columns = columns_of(projection, panel); i < columns; ++i) tile[row][i] += addend[i];
    }
  }

  const Kernels& kernels_;
  const Product& product_;
  const int inputs_;
  std::vector<Encoding> encodings_;
  std::vector<size_t> encoding_of_, panel_bytes_;
  uint8_t* encoded_ = nullptr;
  // Panels are numbered through all the matrices; a gated pair counts once.
  int panels_ = 0, slab_;
};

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

void run_products(const Context& context, std::span<const Product> products) {
  std::vector<ProductRun> runs;
  runs.reserve(products.size());
  size_t bytes = 0;
  for (const Product& product : products) runs.emplace_back(context, product, bytes);
  thread_local Block encoded;
  for (ProductRun& run : runs) run.encode_into(encoded.reserve<uint8_t>(bytes));
  share_out(context.threads, runs, &ProductRun::blocks, &ProductRun::encode_block);
  share_out(context.threads, runs, &ProductRun::tiles, &ProductRun::compute);
}

}  // namespace mi::cpu

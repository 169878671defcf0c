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
  ProductRun(const Context& context, const Product& product)
      : kernels_(*context.kernels), product_(product), inputs_(product.projections[0].matrix.inputs) {
    size_t bytes = 0;
    for (const Projection& projection : product.projections) {
      const Format format = projection.matrix.format;
      const auto same = [&](const Encoding& known) {
        return kernels_.encoding_of(known.format) == kernels_.encoding_of(format);
      };
      const size_t index = std::find_if(encodings_.begin(), encodings_.end(), same) - encodings_.begin();
      encoding_of_.push_back(index);
      if (index < encodings_.size()) continue;
      const size_t row_bytes = kernels_.encoded_bytes(inputs_, format);
      encodings_.push_back({format, row_bytes, bytes});
      bytes += round_up(row_bytes * product.rows, 64);
    }
    thread_local Block encoded;
    encoded_ = encoded.reserve<uint8_t>(bytes);
  }

  void encode_block(int first) const {
    thread_local Block normalised;
    const int rows = std::min(kRowBlock, product_.rows - first);
    for (int row = 0; row < rows; ++row) {
      const float* x = product_.x + size_t(first + row) * product_.stride;
      if (product_.norm.gain) {
        product_.norm.apply(kernels_, x, inputs_, normalised.reserve<float>(inputs_));
        x = normalised.data<float>();
      }
      for (const Encoding& encoding : encodings_) {
        kernels_.encode(x, inputs_, encoding.format, row, rows, input_at(encoding, first));
      }
    }
  }

  // Panels are numbered through all the matrices; a gated pair counts once.
  int panels() const {
    int count = 0;
    for (const Projection& projection : product_.projections) count += projection.matrix.panels();
    return is_gated(product_.activation) ? count / 2 : count;
  }

  void compute(int panel, int first, int rows) const {
    size_t index = 0;
    while (panel >= product_.projections[index].matrix.panels()) panel -= product_.projections[index++].matrix.panels();
    const Projection& projection = product_.projections[index];
    const size_t outputs = projection.matrix.outputs;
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
    const Activation activation = product_.activation;
    if (activation == Activation::gelu || activation == Activation::geglu)
      kernels_.gelu(tile[0], size_t(rows) * kPanel);
    if (is_gated(activation)) {
      alignas(64) float up[kMaxSlab][kPanel];
      multiply(1, panel, first, rows, up);
      if (activation == Activation::swiglu) kernels_.swiglu(tile[0], up[0], size_t(rows) * kPanel);
      for (int row = 0; activation == Activation::geglu && row < rows; ++row) {
        for (int i = 0; i < kPanel; ++i) tile[row][i] *= up[row][i];
      }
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
    float bias[kPanel] = {};
    if (projection.bias) std::copy_n(projection.bias + panel * kPanel, columns_of(projection, panel), bias);
    kernels_.multiply(projection.matrix.panel(panel), input, rows, bias, tile[0], scratch);
  }

  const Kernels& kernels_;
  const Product& product_;
  const int inputs_;
  std::vector<Encoding> encodings_;
  std::vector<size_t> encoding_of_;
  uint8_t* encoded_;
};

}  // namespace

void run_product(const Context& context, const Product& product) {
  const ProductRun run(context, product);
  const int blocks = ceil_div(product.rows, kRowBlock);
  parallel_for(context.threads, blocks, [&](int block) { run.encode_block(block * kRowBlock); });

  const int slab = ceil_div(blocks, ceil_div(product.rows, kMaxSlab)) * kRowBlock;
  const int panels = run.panels();
  parallel_for(context.threads, ceil_div(product.rows, slab) * panels, [&](int job) {
    const int first = job / panels * slab;
    run.compute(job % panels, first, std::min(slab, product.rows - first));
  });
}

}  // namespace mi::cpu

#pragma once

#include <optional>
#include <span>

#include "cpu/kernels.h"
#include "gpu/runtime.h"

namespace mi::gpu {

struct Weights {
  // As Matrix holds them: the weights, then any scales and biases, which the weights keep alive.
  std::span<const mx::array> arrays;
  int outputs;
  std::optional<mx::array> bias;
};

// How the rows of a product find their experts. The numbers are as in ProductArguments.
struct Visits {
  // Each visit's expert; or, for a tiled kernel, `list_visits` of those.
  mx::array table;
  int tokens, expert_rows, fan = 1, summed = 1;
  std::optional<mx::array> shares = std::nullopt;
};

// Every float in it has one type, and the matrices have one format.
struct Product {
  mx::array x;
  // Up to three. If there is an activation, a second one multiplies it.
  std::vector<Weights> parts;
  cpu::Activation activation = {};
  std::optional<mx::array> residual = std::nullopt;
  // The gains and the epsilon of an RMS norm of x, which only a kernel that is not tiled takes.
  std::optional<std::pair<mx::array, float>> norm = std::nullopt;
  std::optional<Visits> visits = std::nullopt;
};

// A kernel, and the fewest tokens for which it is chosen.
struct ProductKernel {
  Variant variant;
  int least_tokens;
  bool tiled;
};

struct Use {
  enum { dense, heads, experts } kind = dense;
  // Visits whose weighted sum is wanted, or 0.
  int summed = 0;
};

// None if MLX's own product is the better one. The format is one that MLX has, or a trellis.
std::optional<ProductKernel> product_kernel(const Runtime& runtime, cpu::Format format, mx::Dtype real, int depth,
                                            int tokens, Use use = {});

std::vector<mx::array> multiply(Runtime& runtime, const ProductKernel& kernel, const Product& product);

}  // namespace mi::gpu

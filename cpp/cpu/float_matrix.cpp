#include "cpu/float_matrix.h"

#include <algorithm>

#include "cpu/product.h"

namespace mi::cpu {

FloatMatrix::FloatMatrix(const Kernels& kernels, const float* weights, int outputs, int inputs, std::vector<float> bias)
    : packed_{outputs, inputs, {}}, memory_(packed_.bytes()), bias_(std::move(bias)) {
  packed_.data = memory_.data();
  for (int first = 0; first < outputs; first += kPanel) {
    auto* rows = reinterpret_cast<uint8_t*>(const_cast<float*>(weights + size_t(first) * inputs));
    pack_panel(kernels, {std::min(kPanel, outputs - first), inputs, {}, rows}, {}, nullptr,
               packed_.data + first / kPanel * packed_.panel_bytes());
  }
}

void FloatMatrix::apply(const Context& context, const float* x, int rows, int stride, float* out) const {
  const Projection projection{packed_, bias_.empty() ? nullptr : bias_.data(), out};
  run_product(context, {.x = x, .rows = rows, .stride = stride, .projections = {&projection, 1}});
}

}  // namespace mi::cpu

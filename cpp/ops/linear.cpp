#include "ops/linear.h"

#include "cpu/pool.h"
#include "cpu/product.h"
#include "ops/primitive.h"

namespace mi::ops {
namespace {

mx::array plain_linear(const mx::array& x, const Linear& layer) {
  const auto& w = layer.weight->arrays();
  const Format format = layer.weight->format();
  const mx::array y = format.bits ? ops::quantized_matmul(x, w[0], w[1], w[2], true, format.group, format.bits, {})
                                  : mx::matmul(x, mx::transpose(w[0]));
  return layer.bias ? y + *layer.bias : y;
}

std::vector<mx::array> swiglu_of(const std::vector<mx::array>& gate_and_up) {
  return {gate_and_up[0] * mx::sigmoid(gate_and_up[0]) * gate_and_up[1]};
}

// On a CPU, compiling would call the system's C++ compiler.
mx::array plain_swiglu(const Backend& backend, const std::vector<mx::array>& gate_and_up) {
  if (!backend.is_gpu()) return swiglu_of(gate_and_up)[0];
  static const auto* compiled = new auto(mx::compile(swiglu_of, true));
  return (*compiled)(gate_and_up)[0];
}

std::vector<mx::array> fused_product(const Backend& backend, const mx::array& x, const RmsNorm* norm,
                                     const std::vector<Linear>& layers, bool gated, const mx::array* residual) {
  // The kernel's inputs are x, then whichever of the gain, the residual and the biases are present.
  std::vector<mx::array> inputs{x};
  if (norm) inputs.push_back(norm->gain);
  if (residual) inputs.push_back(*residual);
  std::vector<std::pair<std::shared_ptr<const Matrix>, bool>> weights;
  std::vector<mx::Shape> shapes;
  for (const Linear& layer : layers) {
    if (layer.bias) inputs.push_back(*layer.bias);
    weights.emplace_back(layer.weight, layer.bias.has_value());
    if (!gated || shapes.empty()) shapes.push_back({x.shape(0), layer.weight->outputs()});
  }
  return run_on_cpu("Product", std::move(inputs), std::move(shapes), mx::float32,
                    [context = backend.host, weights = std::move(weights), rows = x.shape(0), gated,
                     eps = norm ? norm->eps : 0, has_norm = !!norm, has_residual = !!residual](const Buffers& buffers) {
                      size_t next = 1;
                      const auto take = [&](bool present) { return present ? buffers.in(next++) : nullptr; };
                      const float* gain = take(has_norm);
                      const float* added = take(has_residual);
                      std::vector<cpu::Projection> parts;
                      for (const auto& [weight, has_bias] : weights) {
                        parts.push_back({weight->packed(), take(has_bias), buffers.out(gated ? 0 : parts.size())});
                      }
                      cpu::run_product(context, {buffers.in(0), rows, gain, eps, parts, gated, added});
                    });
}

}  // namespace

mx::array quantized_matmul(const mx::array& x, const mx::array& weights, const mx::array& scales,
                           const mx::array& biases, bool transpose, int group, int bits, mx::StreamOrDevice s) {
  const mx::array product = mx::quantized_matmul(x, weights, scales, biases, transpose, group, bits, "affine", s);
  if (!transpose || x.shape(-1) != group) return product;
  const mx::array floats = mx::dequantize(weights, scales, biases, group, bits, "affine", {}, product.dtype(), s);
  return mx::matmul(x, mx::swapaxes(floats, -1, -2, s), s);
}

mx::array embed(const Backend& backend, const std::shared_ptr<const Matrix>& table, const mx::array& ids) {
  if (backend.plain) {
    const auto rows = [&](int part) { return mx::take(table->arrays()[part], ids, 0); };
    const Format format = table->format();
    return format.bits ? mx::dequantize(rows(0), rows(1), rows(2), format.group, format.bits) : rows(0);
  }
  const int count = ids.shape(0);
  return run_on_cpu("Embed", {ids}, {{count, table->inputs()}}, mx::float32,
                    [context = backend.host, table, count](const Buffers& buffers) {
                      cpu::parallel_for(context.threads, count, [&](int row) {
                        const int id = int(buffers.in<uint32_t>(0)[row]);
                        context.kernels->gather(table->packed().panel(id / cpu::kPanel), id % cpu::kPanel,
                                                buffers.out() + size_t(row) * table->inputs());
                      });
                    })[0];
}

std::vector<mx::array> norm_project(const Backend& backend, const mx::array& x, const RmsNorm& norm,
                                    const std::vector<Linear>& layers) {
  if (!backend.plain) return fused_product(backend, x, &norm, layers, false, nullptr);
  const mx::array normed = mx::fast::rms_norm(x, norm.gain, norm.eps);
  std::vector<mx::array> outputs;
  for (const Linear& layer : layers) outputs.push_back(plain_linear(normed, layer));
  return outputs;
}

mx::array norm_swiglu(const Backend& backend, const mx::array& x, const RmsNorm& norm, const Linear& gate,
                      const Linear& up) {
  if (!backend.plain) return fused_product(backend, x, &norm, {gate, up}, true, nullptr)[0];
  return plain_swiglu(backend, norm_project(backend, x, norm, {gate, up}));
}

mx::array project_add(const Backend& backend, const mx::array& x, const Linear& layer, const mx::array& residual) {
  if (!backend.plain) return fused_product(backend, x, nullptr, {layer}, false, &residual)[0];
  return residual + plain_linear(x, layer);
}

}  // namespace mi::ops

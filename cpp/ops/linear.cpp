#include "ops/linear.h"

#include <cmath>

#include "cpu/pool.h"
#include "cpu/product.h"
#include "ops/primitive.h"

namespace mi::ops {
namespace {

using cpu::Activation;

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

std::vector<mx::array> gelu_of(const std::vector<mx::array>& x) {
  const auto constant = [&](double value) { return mx::array(value, x[0].dtype()); };
  return {x[0] * constant(0.5) * (constant(1) + mx::erf(x[0] * constant(std::sqrt(0.5))))};
}

std::vector<mx::array> geglu_of(const std::vector<mx::array>& gate_and_up) {
  return {gelu_of(gate_and_up)[0] * gate_and_up[1]};
}

// On a CPU, compiling would call the system's C++ compiler.
template <auto Function>
mx::array plain_activation(const Backend& backend, const std::vector<mx::array>& inputs) {
  if (!backend.is_gpu()) return Function(inputs)[0];
  static const auto* compiled = new auto(mx::compile(Function, true));
  return (*compiled)(inputs)[0];
}

// A kernel's inputs of which some may be absent.
class Inputs {
 public:
  struct Slot {
    int index = -1;
    const float* in(const Buffers& buffers) const { return index < 0 ? nullptr : buffers.in(index); }
  };
  struct NormSlots {
    Slot gain, shift;
    float eps = 0;
    cpu::Norm in(const Buffers& buffers) const { return {gain.in(buffers), shift.in(buffers), eps}; }
  };

  Slot add(const std::optional<mx::array>& array) {
    if (!array) return {};
    arrays.push_back(*array);
    return {int(arrays.size()) - 1};
  }
  NormSlots add(const Norm* norm) {
    return norm ? NormSlots{add(norm->gain), add(norm->shift), norm->eps} : NormSlots{};
  }

  std::vector<mx::array> arrays;
};

std::vector<mx::array> fused_product(const Backend& backend, const mx::array& x, const Norm* norm,
                                     const std::vector<Linear>& layers, Activation activation = Activation::none,
                                     const std::optional<mx::array>& residual = std::nullopt) {
  Inputs inputs{{x}};
  const auto normed = inputs.add(norm);
  const auto added = inputs.add(residual);
  std::vector<std::pair<std::shared_ptr<const Matrix>, Inputs::Slot>> weights;
  std::vector<mx::Shape> shapes;
  for (const Linear& layer : layers) {
    weights.emplace_back(layer.weight, inputs.add(layer.bias));
    if (!is_gated(activation) || shapes.empty()) shapes.push_back({x.shape(0), layer.weight->outputs()});
  }
  return run_on_cpu("Product", std::move(inputs.arrays), std::move(shapes), mx::float32,
                    [context = backend.host, weights = std::move(weights), rows = x.shape(0), width = x.shape(1),
                     normed, activation, added](const Buffers& buffers) {
                      std::vector<cpu::Projection> parts;
                      for (const auto& [weight, bias] : weights) {
                        float* out = buffers.out(std::min(parts.size(), buffers.outputs.size() - 1));
                        parts.push_back({weight->packed(), bias.in(buffers), out});
                      }
                      cpu::run_product(context, {buffers.in(0), rows, width, parts, normed.in(buffers), activation,
                                                 added.in(buffers)});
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

mx::array normalise(const Backend& backend, const mx::array& x, const Norm& norm) {
  if (backend.plain) {
    return norm.shift ? mx::fast::layer_norm(x, norm.gain, norm.shift, norm.eps)
                      : mx::fast::rms_norm(x, norm.gain, norm.eps);
  }
  Inputs inputs{{x}};
  const auto normed = inputs.add(&norm);
  return run_on_cpu("Norm", std::move(inputs.arrays), {x.shape()}, mx::float32,
                    [context = backend.host, normed, rows = x.shape(0), width = x.shape(1)](const Buffers& buffers) {
                      cpu::parallel_for(context.threads, rows, [&](size_t row) {
                        normed.in(buffers).apply(*context.kernels, buffers.in(0) + row * width, width,
                                                 buffers.out() + row * width);
                      });
                    })[0];
}

std::vector<mx::array> project(const Backend& backend, const mx::array& x, const std::vector<Linear>& layers) {
  if (!backend.plain) return fused_product(backend, x, nullptr, layers);
  std::vector<mx::array> outputs;
  for (const Linear& layer : layers) outputs.push_back(plain_linear(x, layer));
  return outputs;
}

std::vector<mx::array> norm_project(const Backend& backend, const mx::array& x, const Norm& norm,
                                    const std::vector<Linear>& layers) {
  if (!backend.plain) return fused_product(backend, x, &norm, layers);
  return project(backend, normalise(backend, x, norm), layers);
}

mx::array norm_swiglu(const Backend& backend, const mx::array& x, const Norm& norm, const Linear& gate,
                      const Linear& up) {
  if (!backend.plain) return fused_product(backend, x, &norm, {gate, up}, Activation::swiglu)[0];
  return plain_activation<swiglu_of>(backend, norm_project(backend, x, norm, {gate, up}));
}

mx::array norm_geglu(const Backend& backend, const mx::array& x, const Norm& norm, const Linear& gate,
                     const Linear& up) {
  if (!backend.plain) return fused_product(backend, x, &norm, {gate, up}, Activation::geglu)[0];
  return plain_activation<geglu_of>(backend, norm_project(backend, x, norm, {gate, up}));
}

mx::array norm_gelu(const Backend& backend, const mx::array& x, const Norm* norm, const Linear& layer) {
  if (!backend.plain) return fused_product(backend, x, norm, {layer}, Activation::gelu)[0];
  return plain_activation<gelu_of>(backend, {plain_linear(norm ? normalise(backend, x, *norm) : x, layer)});
}

mx::array project_add(const Backend& backend, const mx::array& x, const Linear& layer, const mx::array& residual) {
  if (!backend.plain) return fused_product(backend, x, nullptr, {layer}, Activation::none, residual)[0];
  return residual + plain_linear(x, layer);
}

}  // namespace mi::ops

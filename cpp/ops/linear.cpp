#include "ops/linear.h"

#include "cpu/pool.h"
#include "ops/inputs.h"

namespace mi::ops {
namespace {

mx::array plain_linear(const mx::array& x, const Linear& layer) {
  mx::array y = layer.weight->multiply(x);
  if (layer.bias) y = y + *layer.bias;
  return layer.addend ? y + *layer.addend : y;
}

std::vector<mx::array> fused_product(const Backend& backend, const mx::array& x, const Norm* norm,
                                     const std::vector<Linear>& layers, Activation activation = {},
                                     const std::optional<mx::array>& residual = std::nullopt) {
  Inputs inputs{{x}};
  const auto normed = inputs.add(norm);
  const auto added = inputs.add(residual);
  std::vector<std::tuple<std::shared_ptr<const Matrix>, Inputs::Slot, Inputs::Slot>> weights;
  std::vector<mx::Shape> shapes;
  for (const Linear& layer : layers) {
    weights.push_back({layer.weight, inputs.add(layer.bias), inputs.add(layer.addend)});
    if (activation.curve == Curve::none || shapes.empty()) shapes.push_back({x.shape(0), layer.weight->outputs()});
  }
  return run_on_cpu("Product", std::move(inputs.arrays), std::move(shapes), mx::float32,
                    [context = backend.host, weights = std::move(weights), rows = x.shape(0), width = x.shape(1),
                     normed, activation, added](const Buffers& buffers) {
                      std::vector<cpu::Projection> parts;
                      for (const auto& [weight, bias, addend] : weights) {
                        float* out = buffers.out(std::min(parts.size(), buffers.outputs.size() - 1));
                        parts.push_back({weight->packed(), bias.in(buffers), out, addend.in(buffers)});
                      }
                      cpu::run_product(context, {buffers.in(0), rows, width, parts, normed.in(buffers), activation,
                                                 added.in(buffers)});
                    });
}

}  // namespace

mx::array embed(const Backend& backend, const std::shared_ptr<const Matrix>& table, const mx::array& ids) {
  if (backend.plain) return table->look_up(ids);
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

mx::array project_through(const Backend& backend, const mx::array& x, const Norm* norm,
                          const std::vector<Linear>& layers, Activation activation) {
  if (!backend.plain) return fused_product(backend, x, norm, layers, activation)[0];
  const auto outputs = norm ? norm_project(backend, x, *norm, layers) : project(backend, x, layers);
  return activate(backend, activation, outputs[0], layers.size() > 1 ? std::optional(outputs[1]) : std::nullopt);
}

mx::array project_add(const Backend& backend, const mx::array& x, const Linear& layer, const mx::array& residual) {
  if (!backend.plain) return fused_product(backend, x, nullptr, {layer}, {}, residual)[0];
  return residual + plain_linear(x, layer);
}

}  // namespace mi::ops

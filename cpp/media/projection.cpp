#include "media/projection.h"

#include "base/error.h"

namespace mi::media {
namespace {

std::vector<ops::Linear> linears_of(std::span<const Projection> layers) {
  std::vector<ops::Linear> linears;
  for (const Projection& layer : layers) linears.push_back(layer.linear);
  return linears;
}

}  // namespace

Projection load_clipped(weights::Loader& loader, const std::string& path, int outputs, int inputs, bool clipped,
                        weights::RowMap source_of) {
  Projection layer{loader.linears(path + ".linear", {{path, outputs, std::move(source_of)}}, inputs, false, {})[0]};
  const auto bound = [&](const char* name) { return loader.floats(join(path, '.', name), {1}).item<float>(); };
  if (clipped) layer.bounds = {bound("input_min"), bound("input_max"), bound("output_min"), bound("output_max")};
  return layer;
}

std::function<mx::array(const mx::array&)> load_embedder(const Order& order, const std::string& name, int width,
                                                         float eps) {
  const std::string path = name + ".embedding_projection";
  return [eps, backend = order.loader.backend(),
          linear = order.loader.linear(order.before(path) + path, order.hidden, width, false)](const mx::array& x) {
    // Before the norm, the values may be past float16's range.
    return ops::project(backend, mx::astype(mx::fast::rms_norm(x, std::nullopt, eps), backend.dtype), {linear})[0];
  };
}

std::vector<mx::array> project(const ops::Backend& backend, const mx::array& x, const ops::Norm* norm,
                               std::span<const Projection> layers) {
  if (!layers[0].bounds)
    return norm ? ops::norm_project(backend, x, *norm, linears_of(layers))
                : ops::project(backend, x, linears_of(layers));
  const mx::array input = norm ? ops::normalise(backend, x, *norm) : x;
  std::vector<mx::array> outputs;
  for (const auto& [linear, bounds] : layers) {
    const mx::array clamped = ops::clamp(backend, input, bounds->input_min, bounds->input_max);
    outputs.push_back(
        ops::clamp(backend, ops::project(backend, clamped, {linear})[0], bounds->output_min, bounds->output_max));
  }
  return outputs;
}

mx::array project_through(const ops::Backend& backend, const mx::array& x, const ops::Norm* norm,
                          std::span<const Projection> layers, ops::Activation activation) {
  if (!layers[0].bounds) return ops::project_through(backend, x, norm, linears_of(layers), activation);
  const std::vector<mx::array> outputs = project(backend, x, norm, layers);
  return ops::activate(backend, activation, outputs[0], layers.size() > 1 ? std::optional(outputs[1]) : std::nullopt);
}

mx::array project_add(const ops::Backend& backend, const mx::array& x, const Projection& layer,
                      const std::optional<ops::Norm>& after, const mx::array& residual) {
  if (!after && !layer.bounds) return ops::project_add(backend, x, layer.linear, residual);
  const mx::array output = project(backend, x, nullptr, {&layer, 1})[0];
  return after ? ops::add_normalised(backend, output, *after, residual) : residual + output;
}

}  // namespace mi::media

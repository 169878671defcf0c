#include "layers/recurrent.h"

#include "ops/recurrence.h"

namespace mi::layers {
namespace {

mx::array evaluated(mx::array values) {
  values.eval();
  return values;
}

ops::ShortConvolution load_convolution(const Site& site, const std::string& path, int channels, int taps, bool bias,
                                       ops::Activation activation) {
  return {evaluated(mx::contiguous(mx::transpose(site.loader.floats(path + ".weight", {channels, taps})))),
          bias ? std::optional(site.loader.floats(path + ".bias", {channels})) : std::nullopt, activation,
          site.add_state(size_t(channels) * (taps - 1))};
}

}  // namespace

Mixer delta_net(const Site& site, const Input& input, cpu::DeltaShape shape, int taps, ops::Activation activation) {
  weights::Loader& loader = site.loader;
  const std::string path = site.path("linear_attn.");
  const int heads = shape.value_heads, width = heads * shape.value_dim;
  const auto project = [&](const char* name, int outputs, const weights::Usage& usage) {
    return loader.linear(path + name, outputs, site.hidden, false, usage);
  };
  const std::vector projections{project("in_proj_qkv", shape.channels(), input.usage),
                                project("in_proj_a", heads, {.exact = true}),
                                project("in_proj_b", heads, {.exact = true}), project("in_proj_z", width, input.usage)};
  const ops::ShortConvolution convolution =
      load_convolution(site, path + "conv1d", shape.channels(), taps, false, activation);
  // A GGUF file holds the speeds themselves. This norm's gains are whole in every checkpoint.
  const ops::DeltaRule rule{shape,
                            loader.has(path + "A") ? loader.floats(path + "A", {heads})
                                                   : evaluated(-mx::exp(loader.floats(path + "A_log", {heads}))),
                            loader.floats(path + "dt_bias", {heads}),
                            {loader.array(path + "norm.weight", {shape.value_dim}), site.eps},
                            site.add_state(heads * shape.head_floats())};
  return {[=, norm = input.norm](Pass& pass, const mx::array& x) {
            const auto parts = pass.project(x, norm, projections);
            const auto& segments = pass.attention->segments();
            const mx::array qkv = ops::convolve(pass.backend, segments, convolution, parts[0]);
            return ops::apply_delta_rule(pass.backend, segments, rule, qkv, parts[1], parts[2], parts[3]);
          },
          loader.linear(path + "out_proj", site.hidden, width, false)};
}

Mixer gated_convolution(const Site& site, const Input& input, int taps, bool bias) {
  const std::string path = site.path("conv.");
  const auto projections =
      site.loader.linears(path + "in_proj", {3, {"", site.hidden}}, site.hidden, bias, input.usage);
  const ops::ShortConvolution convolution = load_convolution(site, path + "conv", site.hidden, taps, bias, {});
  return {[=, norm = input.norm](Pass& pass, const mx::array& x) {
            const auto parts = pass.project(x, norm, projections);
            return parts[1] * ops::convolve(pass.backend, pass.attention->segments(), convolution, parts[0] * parts[2]);
          },
          site.loader.linear(path + "out_proj", site.hidden, site.hidden, bias)};
}

}  // namespace mi::layers

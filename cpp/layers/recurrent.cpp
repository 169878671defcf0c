#include "layers/recurrent.h"

#include "ops/recurrence.h"

namespace mi::layers {
namespace {

mx::array evaluated(mx::array values) {
  values.eval();
  return values;
}

ops::ShortConvolution load_convolution(const Site& site, const std::string& path, const weights::Cut& channels,
                                       int taps, bool bias, ops::Activation activation) {
  return {evaluated(
              mx::contiguous(mx::transpose(channels.of(site.loader.floats(path + ".weight", {channels.whole, taps}))))),
          bias ? std::optional(channels.of(site.loader.floats(path + ".bias", {channels.whole}))) : std::nullopt,
          activation, site.add_state(size_t(channels.size()) * (taps - 1))};
}

// The value heads that go with some key heads.
weights::Cut values_of(const cpu::DeltaShape& shape, const weights::Cut& keys) {
  const int each = shape.value_heads / shape.key_heads;
  if (!shape.tiled) return keys.times(each);
  weights::Cut values = keys;
  for (int i = 1; i < each; ++i) values = values.then(keys);
  return values;
}

}  // namespace

Mixer delta_net(const Site& site, const Input& input, cpu::DeltaShape shape, int taps, ops::Activation activation) {
  weights::Loader& loader = site.loader;
  const std::string path = site.path("linear_attn.");
  const weights::Cut keys = loader.shard().cut(shape.key_heads, "key heads of linear attention");
  const weights::Cut heads = values_of(shape, keys), width = heads.times(shape.value_dim);
  const weights::Cut channels = keys.then(keys).times(shape.key_dim).then(width);
  shape.key_heads = keys.size();
  shape.value_heads = heads.size();
  const auto of_heads = [&](const char* name) { return heads.of(loader.floats(path + name, {heads.whole})); };
  const auto project = [&](const char* name, const weights::Cut& outputs, const weights::Usage& usage) {
    return loader.linear_part(path + name, outputs, site.hidden, false, usage);
  };
  const std::vector projections{project("in_proj_qkv", channels, input.usage),
                                project("in_proj_a", heads, {.exact = true}),
                                project("in_proj_b", heads, {.exact = true}), project("in_proj_z", width, input.usage)};
  const ops::ShortConvolution convolution = load_convolution(site, path + "conv1d", channels, taps, false, activation);
  // A GGUF file holds the speeds themselves. This norm's gains are whole in every checkpoint.
  const ops::DeltaRule rule{shape,
                            loader.has(path + "A") ? of_heads("A") : evaluated(-mx::exp(of_heads("A_log"))),
                            of_heads("dt_bias"),
                            {loader.array(path + "norm.weight", {shape.value_dim}), site.eps},
                            site.add_state(heads.size() * shape.head_floats())};
  return {[=, norm = input.norm](Pass& pass, const mx::array& x) {
            const auto parts = pass.project(x, norm, projections);
            const auto& segments = pass.attention->segments();
            const mx::array qkv = ops::convolve(pass.backend, segments, convolution, parts[0]);
            return ops::apply_delta_rule(pass.backend, segments, rule, qkv, parts[1], parts[2], parts[3]);
          },
          loader.linear_part(path + "out_proj", site.hidden, width, false)};
}

Mixer gated_convolution(const Site& site, const Input& input, int taps, bool bias) {
  const std::string path = site.path("conv.");
  const weights::Cut channels = site.loader.shard().cut(site.hidden, "channels of a convolution");
  const auto projections = site.loader.linears(path + "in_proj", {3, {"", site.hidden, {}, false, channels}},
                                               site.hidden, bias, input.usage);
  const ops::ShortConvolution convolution = load_convolution(site, path + "conv", channels, taps, bias, {});
  return {[=, norm = input.norm](Pass& pass, const mx::array& x) {
            const auto parts = pass.project(x, norm, projections);
            return parts[1] * ops::convolve(pass.backend, pass.attention->segments(), convolution, parts[0] * parts[2]);
          },
          site.loader.linear_part(path + "out_proj", site.hidden, channels, bias)};
}

}  // namespace mi::layers

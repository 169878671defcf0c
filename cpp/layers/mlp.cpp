#include "layers/mlp.h"

#include "base/error.h"
#include "layers/partial_sums.h"

namespace mi::layers {

Feed mlp(const Site& site, const std::string& name, const Input& input, const MlpConfig& config) {
  const std::string path = site.path(name) + '.', fused = path + "gate_up_proj";
  std::vector<std::string> firsts{path + config.names.up};
  if (config.names.gate) firsts.insert(firsts.begin(), path + config.names.gate);
  const weights::Cut inner = site.loader.shard().cut(config.inner, "columns of an MLP");
  std::vector<ops::Linear> layers;
  if (config.names.gate && site.loader.has_matrix(fused)) {
    layers = site.loader.linears(
        fused, {{firsts[0], config.inner, {}, false, inner}, {firsts[1], config.inner, {}, false, inner}}, site.hidden,
        config.bias, input.usage);
  } else {
    for (const std::string& first : firsts)
      layers.push_back(site.loader.linear_part(first, inner, site.hidden, config.bias, input.usage));
  }
  const ops::Linear down =
      site.loader.linear_part(path + config.names.down, site.hidden, inner, config.bias, {.fed_by = firsts});
  return totalled([=, norm = input.norm, activation = config.activation](const Pass& pass, const mx::array& x,
                                                                         const auto& residual) {
    return pass.project_add(pass.project_through(x, norm, layers, activation), down, residual);
  });
}

ops::Activation activation_of(const Json& config, const char* key) {
  const std::string name = config[key].string_or("silu");
  if (name == "silu" || name == "swish") return {ops::Curve::silu};
  if (name == "gelu") return {ops::Curve::gelu};
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return {ops::Curve::gelu_tanh};
  throw Error(Code::unsupported, "config.json has the ", key, " \"", name,
              "\". Supported are silu, gelu and gelu_pytorch_tanh.");
}

}  // namespace mi::layers

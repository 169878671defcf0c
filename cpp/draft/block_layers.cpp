#include "base/error.h"
#include "draft/block_parts.h"
#include "layers/mlp.h"
#include "models/gemma4.h"

namespace mi::draft {
namespace {

using namespace layers;

// DFlash 2 puts a causal convolution before and after each part of a layer. Each token adds to the taps, by groups of
// channels.
class Convolutions {
 public:
  Convolutions(const Site& site, const Json& config, const std::string& name)
      : taps_(config["conv_kernel_size"].size(kMaxDepth)),
        group_(config["conv_group_size"].size(site.hidden)),
        groups_(site.hidden / group_) {
    if (site.hidden % group_)
      throw Error(Code::invalid_model, "In the drafter's config.json, conv_group_size must divide hidden_size.");
    base_ = site.loader.array(site.path(name + ".base_kernel"), {2, taps_, site.hidden});
    changes_ = site.loader.linear(site.path(name + ".kernel_projection"), 2 * taps_ * groups_, site.hidden, false);
  }

  template <class Part>
  mx::array around(const Pass& pass, const mx::array& x, Part part) const {
    const int blocks = int(pass.attention->segments().size()), length = x.shape(0) / blocks;
    const mx::array weights = mx::reshape(pass.project(x, {}, {changes_})[0], {blocks, length, 2 * taps_, groups_, 1}) +
                              mx::reshape(base_, {2 * taps_, groups_, group_});
    const auto convolve = [&](const mx::array& rows, int side) {
      const mx::array padded =
          mx::pad(mx::reshape(rows, {blocks, length, groups_, group_}), {{0, 0}, {taps_, 0}, {0, 0}, {0, 0}});
      mx::array sum(0, rows.dtype());
      for (int back = 0; back < taps_; ++back) {
        sum = sum + mx::take(weights, side * taps_ + back, 2) *
                        mx::slice(padded, {0, taps_ - back, 0, 0}, {blocks, taps_ - back + length, groups_, group_});
      }
      return mx::reshape(sum, rows.shape());
    };
    return convolve(part(convolve(x, 0)), 1);
  }

 private:
  int taps_, group_, groups_;
  mx::array base_{0.0f};
  ops::Linear changes_;
};

BlockLayer convolved_layer(const Site& site, const Json& config, const AttentionConfig& attention, MlpConfig dense) {
  const Mixer mixer = self_attention(site, {}, attention);
  const Feed feed = mlp(site, "mlp", {}, dense);
  const std::array norms{site.norm("input_layernorm"), site.norm("post_attention_layernorm")};
  const Convolutions first(site, config, "attention_conv"), second(site, config, "mlp_conv");
  return {[=](Pass& pass, const mx::array& input) {
            const mx::array x = input + first.around(pass, pass.normalise(input, norms[0]), [&](const mx::array& rows) {
              return pass.project_add(mixer.mix(pass, rows), mixer.output, std::nullopt);
            });
            return x + second.around(pass, pass.normalise(x, norms[1]),
                                     [&](const mx::array& rows) { return feed(pass, rows, std::nullopt); });
          },
          mixer.store};
}

BlockLayer block_layer(const Layer& layer) { return {layer, layer.mixer.store}; }

BlockLayer qwen_layer(const Site& site, const Json& config, bool local) {
  AttentionConfig attention = AttentionConfig::parse(config);
  const bool interleaved = !config["rope_is_neox_style"].boolean_or(true);
  attention.rope = rope_from_config(config, attention.head_dim, {false, interleaved}).rope;
  attention.norms = QueryNorms::each_head;
  if (local)
    attention.window = config[config.has("swa_window_size") ? "swa_window_size" : "sliding_window"].size(1 << 28);
  const MlpConfig dense{config["intermediate_size"].size(kMaxWidth), activation_of(config, "hidden_act")};
  if (config.has("conv_kernel_size")) return convolved_layer(site, config, attention, dense);
  return block_layer({self_attention(site, site.input("input_layernorm"), attention),
                      std::nullopt,
                      {residual(mlp(site, "mlp", site.input("post_attention_layernorm"), dense))}});
}

BlockLayer gemma_layer(const Site& site, const Json& given, int index, bool local) {
  const Json config = models::gemma4_config(given.with(R"({"hidden_size_per_layer_input": 0})"));
  return block_layer(models::gemma4_layer(site, config, models::gemma4_attention(config, index, local)));
}

}  // namespace

std::vector<BlockLayer> load_block_layers(const HeadOrder& order, const Json& config, const std::string& prefix) {
  const std::vector<bool> local =
      models::layers_of_type(config, "sliding_attention", [&](int) { return config["use_swa"].boolean_or(false); });
  std::vector<BlockLayer> stack;
  for (int i = 0; i < int(local.size()); ++i) {
    const Site site = order.site(join(prefix, "layers.", i, '.'), order.model.hidden,
                                 float(config["rms_norm_eps"].positive_or(1e-6)));
    stack.push_back(has_gemma_layers(config) ? gemma_layer(site, config, i, local[i])
                                             : qwen_layer(site, config, local[i]));
  }
  return stack;
}

}  // namespace mi::draft

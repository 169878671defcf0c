// Qwen3.5 and its mixture: three layers of gated DeltaNet to each of gated attention.

#include "base/error.h"
#include "layers/mixture.h"
#include "layers/recurrent.h"
#include "models/decoder.h"
#include "models/families.h"

namespace mi::models {
namespace {

using namespace layers;

constexpr const char* kQwen3_5Defaults =
    R"({
  "head_dim": 256, "partial_rotary_factor": 0.25, "max_position_embeddings": 32768, "mrope_section": [11, 11, 10]})";

cpu::DeltaShape delta_shape(const Json& config) {
  const cpu::DeltaShape shape{config["linear_num_key_heads"].size(kMaxHeads),
                              config["linear_num_value_heads"].size(kMaxHeads),
                              config["linear_key_head_dim"].size(cpu::kMaxHeadDim),
                              config["linear_value_head_dim"].size(cpu::kMaxHeadDim), is_from_gguf(config)};
  if (shape.value_heads % shape.key_heads == 0) return shape;
  throw Error(Code::invalid_model,
              "In config.json, linear_num_value_heads must be a multiple of linear_num_key_heads.");
}

// transformers stores gains less one. mlx-lm adds the one as it turns the convolution's weights around.
bool has_offset_gains(const Json& config, weights::Loader& loader, const std::vector<bool>& linear) {
  loader.find_prefixes("embed_tokens.weight");
  const size_t first = std::ranges::find(linear, true) - linear.begin();
  if (is_from_gguf(config) || first == linear.size()) return !is_from_gguf(config);
  const mx::Shape& shape = loader.shape_of(join("model.layers.", first, ".linear_attn.conv1d.weight"));
  return shape.empty() || shape.back() != 1;
}

Feed qwen3_5_feed(const Site& site, const Json& config, ops::Activation activation) {
  const Input input = site.input("post_attention_layernorm");
  const auto sized = [&](const char* key) { return MlpConfig{config[key].size(kMaxWidth), activation}; };
  if (!config.has("moe_intermediate_size")) return mlp(site, "mlp", input, sized("intermediate_size"));

  const Feed shared = mlp(site, "mlp.shared_expert", input, sized("shared_expert_intermediate_size"));
  const ops::Linear gate{site.loader.matrix(site.path("mlp.shared_expert_gate"), 1, site.hidden, {.exact = true})};
  const Feed gated = [=](const Pass& pass, const mx::array& x, const auto& residual) {
    return *residual +
           shared(pass, x, std::nullopt) * pass.project_through(x, input.norm, {gate}, {ops::Curve::sigmoid});
  };
  const ops::Router router{routing_of(config, "num_experts", "num_experts_per_tok")};
  return sum_of(mixture(site, "mlp", input, {"mlp.gate", router, sized("moe_intermediate_size")}), gated);
}

RopeSetup qwen3_5_rope(const Json& config, int context_length) {
  return rope_from_config(config, AttentionConfig::parse(config).head_dim, {true, false, context_length});
}

AttentionConfig gated_attention_of(const Json& config, std::shared_ptr<const ops::Rope> rope) {
  AttentionConfig attention = AttentionConfig::parse(config);
  attention.rope = std::move(rope);
  attention.norms = QueryNorms::each_head;
  attention.gated = true;
  return attention;
}

}  // namespace

Layer qwen3_5_draft_layer(const Site& site, const Json& given, int context_length) {
  const Json config = given.with(kQwen3_5Defaults);
  const AttentionConfig attention = gated_attention_of(config, qwen3_5_rope(config, context_length).rope);
  return {self_attention(site, site.input("input_layernorm"), attention),
          std::nullopt,
          {residual(qwen3_5_feed(site, config, activation_of(config, "hidden_act")))}};
}

std::unique_ptr<LanguageModel> build_qwen3_5(const Order& order) {
  const Json config = order.config.with(kQwen3_5Defaults);
  const ops::Activation activation = activation_of(config, "hidden_act");
  const auto linear = layers_of_type(config, "linear_attention", [&](int i) {
    return (i + 1) % config["full_attention_interval"].size_or(4, kMaxLayers);
  });
  if (has_offset_gains(config, order.loader, linear)) order.loader.offset_gains();

  Decoder decoder(config, order.loader, {float(config["rms_norm_eps"].positive_or(1e-6))});
  const AttentionConfig attention = gated_attention_of(config, decoder.use(qwen3_5_rope(config, order.context_length)));
  decoder.add_layers([&](const Site& site) -> Layer {
    const Input input = site.input("input_layernorm");
    return {linear[site.index]
                ? delta_net(site, input, delta_shape(config), taps_of(config["linear_conv_kernel_dim"], 4), activation)
                : self_attention(site, input, attention),
            std::nullopt,
            {residual(qwen3_5_feed(site, config, activation))}};
  });
  return decoder.finish();
}

}  // namespace mi::models

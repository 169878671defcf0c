// DeepSeek-V3, and GLM-5, which adds an indexer that picks the positions to attend to.

#include "base/error.h"
#include "layers/latent_attention.h"
#include "layers/mixture.h"
#include "models/decoder.h"
#include "models/families.h"

namespace mi::models {
namespace {

using namespace layers;

ops::Router router_of(const Site& site, const Json& config) {
  cpu::Routing routing = routing_of(config, "n_routed_experts", "num_experts_per_tok");
  routing.sigmoid = true;
  routing.renormalise = config["norm_topk_prob"].boolean_or(true);
  routing.gain = float(config["routed_scaling_factor"].positive_or(2.5));
  routing.groups = config["n_group"].size(routing.experts);
  routing.kept_groups = config["topk_group"].size(routing.groups);
  const int size = routing.experts / routing.groups;
  if (routing.kept_groups < routing.groups &&
      (routing.experts % routing.groups || size < 2 || routing.kept_groups * size < routing.chosen))
    throw Error(
        Code::invalid_model,
        "In config.json, n_group and topk_group do not make equal groups of two or more experts to choose from.");
  if (config["scoring_func"].string_or("sigmoid") != "sigmoid")
    throw Error(Code::unsupported, "config.json has a scoring_func other than \"sigmoid\", which is not supported.");
  return {routing, site.loader.floats(site.path("mlp.gate.e_score_correction_bias"), {routing.experts})};
}

Feed feed(const Site& site, const Json& config) {
  const Input input = site.input("post_attention_layernorm");
  const ops::Activation activation = activation_of(config, "hidden_act");
  const Json types = config["mlp_layer_types"];
  const bool dense = types.is_null()
                         ? site.index < config["first_k_dense_replace"].count_or(3, kMaxLayers)
                         : types.list(config["num_hidden_layers"].size(kMaxLayers))[site.index].string() != "sparse";
  if (dense) return mlp(site, "mlp", input, {config["intermediate_size"].size(kMaxWidth), activation});
  const int inner = config["moe_intermediate_size"].size(kMaxWidth),
            shared = config["n_shared_experts"].count_or(1, kMaxWidth / inner);
  const Feed routed = mixture(site, "mlp", input, {"mlp.gate", router_of(site, config), {inner, activation}});
  return shared ? sum_of(mlp(site, "mlp.shared_experts", input, {inner * shared, activation}), routed) : routed;
}

// Or else the layer takes the last one's choice.
bool has_indexer(const Json& config, int layer) {
  const size_t count = config["num_hidden_layers"].size(kMaxLayers);
  const Json listed = config[config.has("indexer_types") ? "indexer_types" : "index_topk_pattern"];
  if (listed.is_string()) return listed.string().size() != count || listed.string()[layer] != 'S';
  if (!listed.is_null()) return listed.list(count)[layer].string() != "shared";
  const int first = config["index_skip_topk_offset"].count_or(2, kMaxLayers) - 1;
  return std::max(layer - first, 0) % std::max(1, config["index_topk_freq"].count_or(1, kMaxLayers)) == 0;
}

void add_indexer(const Site& site, const Json& config, LatentConfig& attention) {
  attention.seen = config["index_topk"].size_or(2048, 1 << 24);
  if (!has_indexer(config, site.index) && site.index > 0) return site.loader.ignore(site.path("self_attn.indexer"));
  attention.query_rank = config["q_lora_rank"].size(kMaxWidth);
  attention.index_heads = config["index_n_heads"].size(kMaxHeads);
  attention.index_dim = int(config["index_head_dim"].integer(attention.rope_dim, cpu::kMaxHeadDim));
}

std::unique_ptr<LanguageModel> build(const Order& order, const char* defaults, bool indexed) {
  const Json config = order.config.with(defaults);
  Decoder decoder(config, order.loader, {float(config["rms_norm_eps"].positive())});
  LatentConfig attention = LatentConfig::parse(config);
  const bool interleaved = indexed || config["rope_interleave"].boolean_or(true);
  const RopeSetup rope = rope_from_config(config, attention.rope_dim, {false, interleaved, order.context_length});
  attention.rope = decoder.use(rope);
  attention.scale *= rope.score_gain;
  decoder.add_layers([&](const Site& site) -> Layer {
    LatentConfig own = attention;
    if (indexed) add_indexer(site, config, own);
    return {latent_attention(site, site.input("input_layernorm"), own), std::nullopt, {residual(feed(site, config))}};
  });
  // These draft tokens.
  for (int i = 0; i < config["num_nextn_predict_layers"].count_or(1, kMaxLayers); ++i)
    order.loader.ignore(join("model.layers.", decoder.layer_count + i));
  return decoder.finish();
}

}  // namespace

std::unique_ptr<LanguageModel> build_deepseek_v3(const Order& order) {
  return build(order, R"({"rms_norm_eps": 1e-6, "n_group": 8, "topk_group": 4, "q_lora_rank": 1536})", false);
}

std::unique_ptr<LanguageModel> build_glm_moe_dsa(const Order& order) {
  return build(order, R"({"rms_norm_eps": 1e-5, "n_group": 1, "topk_group": 1})", true);
}

}  // namespace mi::models

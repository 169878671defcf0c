// DeepSeek-V3, and GLM-5, which adds an indexer that picks the positions to attend to.

#include "base/error.h"
#include "layers/latent_attention.h"
#include "layers/mixture.h"
#include "models/decoder.h"
#include "models/families.h"

namespace mi::models {
namespace {

using namespace layers;

constexpr const char* kGlmDefaults = R"({"rms_norm_eps": 1e-5, "n_group": 1, "topk_group": 1})";

ops::Router deepseek_router(const Site& site, const Json& config) {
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

bool is_dense(const Json& config, int layer) {
  const Json types = config["mlp_layer_types"];
  return types.is_null() ? layer < config["first_k_dense_replace"].count_or(3, kMaxLayers)
                         : types.list(config["num_hidden_layers"].size(kMaxLayers))[layer].string() != "sparse";
}

Feed deepseek_feed(const Site& site, const Json& config, bool dense) {
  const Input input = site.input("post_attention_layernorm");
  const ops::Activation activation = activation_of(config, "hidden_act");
  if (dense) return mlp(site, "mlp", input, {config["intermediate_size"].size(kMaxWidth), activation});
  const int inner = config["moe_intermediate_size"].size(kMaxWidth),
            shared = config["n_shared_experts"].count_or(1, kMaxWidth / inner);
  const Feed routed = mixture(site, "mlp", input, {"mlp.gate", deepseek_router(site, config), {inner, activation}});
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

void add_indexer(const Site& site, const Json& config, bool own, LatentConfig& attention) {
  attention.seen = config["index_topk"].size_or(2048, 1 << 24);
  if (!own) return site.loader.ignore(site.path("self_attn.indexer"));
  attention.query_rank = config["q_lora_rank"].size(kMaxWidth);
  attention.index_heads = config["index_n_heads"].size(kMaxHeads);
  attention.index_dim = int(config["index_head_dim"].integer(attention.rope_dim, cpu::kMaxHeadDim));
}

Layer layer_of(const Site& site, const Json& config, const LatentConfig& attention, bool dense) {
  return {latent_attention(site, site.input("input_layernorm"), attention),
          std::nullopt,
          {residual(deepseek_feed(site, config, dense))}};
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
    if (indexed) add_indexer(site, config, site.index == 0 || has_indexer(config, site.index), own);
    return layer_of(site, config, own, is_dense(config, site.index));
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

std::unique_ptr<LanguageModel> build_glm_moe_dsa(const Order& order) { return build(order, kGlmDefaults, true); }

Layer glm_draft_layer(const Site& site, const Json& given, int context_length) {
  const Json config = given.with(kGlmDefaults);
  LatentConfig attention = LatentConfig::parse(config);
  const RopeSetup rope = rope_from_config(config, attention.rope_dim, {false, true, context_length});
  attention.rope = rope.rope;
  attention.scale *= rope.score_gain;
  add_indexer(site, config, true, attention);
  return layer_of(site, config, attention, false);
}

}  // namespace mi::models

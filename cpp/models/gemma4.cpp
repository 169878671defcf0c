// Gemma 4: layers with and without a window, of which the last may share earlier keys and values; an input of its own
// for each layer; and a mixture beside the MLP.

#include "models/gemma4.h"

#include <cmath>

#include "base/error.h"
#include "layers/mixture.h"
#include "models/families.h"

namespace mi::models {
namespace {

using namespace layers;

constexpr const char* kGemma4Defaults = R"({
  "tie_word_embeddings": true, "head_dim": 256, "global_head_dim": 512, "hidden_activation": "gelu_pytorch_tanh",
  "max_position_embeddings": 131072, "sliding_window": 512, "hidden_size_per_layer_input": 256,
  "rope_parameters": {"sliding_attention": {"rope_theta": 1e4},
                      "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})";

// transformers saves what differs in each layer, and the published configs what differs in those without a window.
Json config_of_layer(const Json& config, int index, bool local) {
  if (const Json each = config["per_layer_config"]; !each.is_null()) {
    for (const auto& [key, own] : each.object()) {
      if (std::strtol(key.c_str(), nullptr, 10) == index) return own.with(config);
    }
    return config;
  }
  if (local) return config;
  const bool own_heads = config["attention_k_eq_v"].boolean_or(false) && config.has("num_global_key_value_heads");
  return Json::parse(
             join(R"({"head_dim":)", config["global_head_dim"].size(kMaxWidth), R"(,"num_key_value_heads":)",
                  config[own_heads ? "num_global_key_value_heads" : "num_key_value_heads"].size(kMaxHeads), '}'),
             "config.json")
      .with(config);
}

RopeSetup gemma4_rope(const Json& config, bool local, int head_dim) {
  return rope_from(config["rope_parameters"][local ? "sliding_attention" : "full_attention"], config, head_dim);
}

Feed gemma4_feed(const Site& site, const Json& config, MlpConfig dense) {
  const Feed first = mlp(site, "mlp", site.input("pre_feedforward_layernorm"), dense);
  if (!config["enable_moe_block"].boolean_or(false)) return first;

  const cpu::Routing routing = routing_of(config, "num_experts", "top_k_experts");
  const mx::array gains = site.loader.floats(site.path("router.scale"), {site.hidden}) / std::sqrt(float(site.hidden));
  const Feed second =
      mixture(site, "", site.input("pre_feedforward_layernorm_2"),
              {"router.proj",
               {routing, std::nullopt, site.loader.floats(site.path("router.per_expert_scale"), {routing.experts})},
               {config["moe_intermediate_size"].size(kMaxWidth), dense.activation},
               ops::Norm{site.loader.keep(gains), site.eps}});
  const std::array norms{site.norm("post_feedforward_layernorm_1"), site.norm("post_feedforward_layernorm_2")};
  return [=](const Pass& pass, const mx::array& x, const auto&) {
    return pass.normalise(first(pass, x, std::nullopt), norms[0]) +
           pass.normalise(second(pass, x, std::nullopt), norms[1]);
  };
}

// Makes [tokens, layers * width]: a table's row for the token, and a projection of its embedding.
void load_layer_inputs(Decoder& decoder, const Json& config, int width) {
  const int total = decoder.layer_count * width, vocab = decoder.shape.vocab_size;
  const int rows = int(config["vocab_size_per_layer_input"].is_null()
                           ? vocab
                           : config["vocab_size_per_layer_input"].integer(vocab, kMaxVocab));
  const auto table = decoder.loader.matrix("model.embed_tokens_per_layer", rows, total, {.share = 0});
  const ops::Linear projection =
      decoder.loader.linear("model.per_layer_model_projection", total, decoder.hidden, false, {.sensitive = true});
  // The projection is to be divided by the square root of the hidden size, which only its norm's epsilon would notice.
  const ops::Norm norm =
      decoder.loader.rms_norm("model.per_layer_projection_norm", width, decoder.style.eps * float(decoder.hidden));
  const uint32_t padding = config["pad_token_id"].count_or(0, rows - 1);
  decoder.shape.values_per_token += size_t(3) * total;
  decoder.make_extra = [=](const Pass& pass, const Batch& batch, const mx::array& x) {
    // Pictures and sound get the row of the padding.
    const auto pad = [&](const Insert&, const mx::array& ids) { return mx::full(ids.shape(), padding, mx::uint32); };
    const mx::array tokens = batch.inserts.empty()
                                 ? *batch.tokens
                                 : mx::flatten(splice(mx::expand_dims(*batch.tokens, 1), batch.inserts, pad));
    const mx::array own = ops::times(ops::embed(pass.backend, table, tokens), std::sqrt(float(width)));
    const mx::array projected = pass.normalise(mx::reshape(pass.project(x, {}, {projection})[0], {-1, width}), norm);
    return ops::times(mx::reshape(projected, own.shape()) + own, std::sqrt(0.5f));
  };
}

Stage add_layer_input(const Site& site, int width, ops::Activation activation) {
  const ops::Linear gate = site.loader.linear(site.path("per_layer_input_gate"), width, site.hidden, false);
  const ops::Linear back = site.loader.linear(site.path("per_layer_projection"), site.hidden, width, false);
  const Feed feed = [=, first = site.index * width](const Pass& pass, const mx::array& x, const auto& residual) {
    return pass.project_add(
        pass.project_through(x, {}, {gate}, activation) * ops::columns_of(*pass.extra, first, width), back, residual);
  };
  return residual(feed, site.norm("post_per_layer_input_norm"));
}

}  // namespace

Json gemma4_config(const Json& config) { return config.with(kGemma4Defaults); }

std::vector<bool> gemma4_windows(const Json& config) {
  std::vector<bool> local = layers_of_type(config, "sliding_attention", [](int i) { return (i + 1) % 6; });
  local.back() = false;
  return local;
}

AttentionConfig gemma4_attention(const Json& config, int index, bool local) {
  AttentionConfig attention = AttentionConfig::parse(config_of_layer(config, index, local));
  attention.scale = 1;
  attention.rope = gemma4_rope(config, local, attention.head_dim).rope;
  attention.window = local ? config["sliding_window"].size(1 << 28) : 0;
  attention.norms = QueryNorms::each_head;
  attention.value_norms = true;
  attention.keys_are_values = !local && config["attention_k_eq_v"].boolean_or(false);
  return attention;
}

Layer gemma4_layer(const Site& site, const Json& config, const AttentionConfig& attention, int widening) {
  const MlpConfig dense{widening * config["intermediate_size"].size(kMaxWidth),
                        activation_of(config, "hidden_activation")};
  Layer layer{self_attention(site, site.input("input_layernorm"), attention),
              site.norm("post_attention_layernorm"),
              {residual(gemma4_feed(site, config, dense), site.norm("post_feedforward_layernorm"))}};
  if (const int width = config["hidden_size_per_layer_input"].count_or(0, kMaxWidth))
    layer.stages.push_back(add_layer_input(site, width, dense.activation));
  layer.stages.push_back(
      [gain = site.loader.array(site.path("layer_scalar"), {1})](const Pass&, const mx::array& x) { return x * gain; });
  return layer;
}

Decoder gemma4_decoder(const Json& config, weights::Loader& loader) {
  const std::vector<bool> local = gemma4_windows(config);
  Decoder decoder(config, loader,
                  {.eps = float(config["rms_norm_eps"].positive_or(1e-6)),
                   .embedding_gain = float(std::sqrt(config["hidden_size"].positive())),
                   .logit_cap = float(config["final_logit_softcapping"].positive_or(0))});
  const int width = config["hidden_size_per_layer_input"].count_or(0, kMaxWidth / decoder.layer_count);
  const int first_shared = decoder.layer_count - config["num_kv_shared_layers"].count_or(0, decoder.layer_count);

  // Of the last layer of each kind that has keys of its own.
  std::optional<AttentionConfig> donors[2];
  decoder.add_layers([&](const Site& site) {
    const bool shares = site.index >= first_shared;
    std::optional<AttentionConfig>& donor = donors[local[site.index]];
    if (shares && !donor)
      throw Error(Code::invalid_model, "In config.json, num_kv_shared_layers leaves a layer nothing to share.");
    AttentionConfig attention = shares ? *donor : gemma4_attention(config, site.index, local[site.index]);
    if (shares) {
      for (const char* unused : {"k_proj", "v_proj", "k_norm"})
        site.loader.ignore(site.path(join("self_attn.", unused)));
    } else {
      // Layers of a kind have one rope, so that a step works out its angles once.
      attention.rope = donor && donor->head_dim == attention.head_dim
                           ? donor->rope
                           : decoder.use(gemma4_rope(config, local[site.index], attention.head_dim));
      (donor = attention)->shared_layer = site.index;
    }
    return gemma4_layer(site, config, attention, shares && config["use_double_wide_mlp"].boolean_or(false) ? 2 : 1);
  });
  if (width) load_layer_inputs(decoder, config, width);
  return decoder;
}

std::unique_ptr<LanguageModel> build_gemma4(const Order& order) {
  return gemma4_decoder(gemma4_config(order.config), order.loader).finish();
}

}  // namespace mi::models

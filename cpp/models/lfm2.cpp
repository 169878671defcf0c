// LFM2: gated short convolutions, with attention in a few layers.

#include "layers/mlp.h"
#include "layers/recurrent.h"
#include "models/decoder.h"
#include "models/families.h"

namespace mi::models {
namespace {

using namespace layers;

constexpr const char* kLfm2Defaults =
    R"({"max_position_embeddings": 128000, "rope_theta": 1e6, "block_ffn_dim_multiplier": 1})";

int inner_size(const Json& config) {
  const int stated = config[config.has("block_ff_dim") ? "block_ff_dim" : "intermediate_size"].size(kMaxWidth);
  if (!config["block_auto_adjust_ff_dim"].boolean_or(true)) return stated;
  const int reduced = std::max(1, 2 * stated / 3);
  if (!config.has("block_ffn_dim_multiplier")) return reduced;
  const double scaled = std::clamp<double>(config["block_ffn_dim_multiplier"].positive() * reduced, 1, kMaxWidth);
  return round_up(int(scaled), config["block_multiple_of"].size_or(256, kMaxWidth));
}

}  // namespace

std::unique_ptr<LanguageModel> build_lfm2(const Order& order) {
  const bool tied = order.config["tie_embedding"].boolean_or(true);
  const Json config = order.config.with(kLfm2Defaults).with(tied ? R"({"tie_word_embeddings": true})" : "{}");
  const Json listed = config["full_attn_idxs"];
  const auto convolves = layers_of_type(config, "conv", [&](int i) {
    return !listed.is_null() &&
           std::ranges::none_of(listed.list(), [&](const Json& index) { return index.number() == i; });
  });
  Decoder decoder(config, order.loader,
                  {.eps = float(config["norm_eps"].positive_or(1e-5)), .last_norm = "model.embedding_norm"});
  AttentionConfig attention = AttentionConfig::parse(config);
  attention.rope = decoder.use(rope_from_config(config, attention.head_dim, {.context_length = order.context_length}));
  attention.norms = QueryNorms::each_head;
  attention.names = {"out_proj", "q_layernorm", "k_layernorm"};
  const MlpConfig feed{.inner = inner_size(config), .names = {"w1", "w3", "w2"}};
  decoder.add_layers([&](const Site& site) -> Layer {
    const Input input = site.input("operator_norm");
    return {convolves[site.index] ? gated_convolution(site, input, taps_of(config["conv_L_cache"], 3),
                                                      config["conv_bias"].boolean_or(false))
                                  : self_attention(site, input, attention),
            std::nullopt,
            {residual(mlp(site, "feed_forward", site.input("ffn_norm"), feed))}};
  });
  return decoder.finish();
}

}  // namespace mi::models

#include "models/registry.h"

#include "base/error.h"
#include "models/bert.h"
#include "models/dense.h"
#include "models/families.h"

namespace mi::models {
namespace {

template <class Build>
using Table = std::vector<std::pair<std::string, Build>>;

// The language model within a checkpoint that may also read images or sound. `tied` is the family's default.
Builder text_of(Builder build, bool tied) {
  return [build, tied](Order order) {
    const Json outer = order.config;
    const Json text = outer["text_config"];
    order.loader.find_prefixes("embed_tokens.weight");
    // The two configs may disagree, and mlx-lm writes a head even if they are tied.
    const auto says_tied = [&](const Json& config) { return config["tie_word_embeddings"].boolean_or(tied); };
    const bool own_head = order.loader.has_matrix("lm_head") || !(says_tied(outer) || says_tied(text));
    const Json head = Json::parse(join(R"({"tie_word_embeddings":)", own_head ? "false}" : "true}"), "config.json");
    order.config = head.with(text.is_null() ? outer : text);
    order.outer = outer;
    return build(order);
  };
}

// Qwen3-VL's is Qwen3, but for its defaults and the axes of its RoPE.
Builder qwen3_vl(const char* model_type) {
  return [model_type](Order order) {
    order.config = order.config.with(
        R"({"rope_theta": 5e5, "mrope_section": [24, 20, 20], "max_position_embeddings": 128000, "norm_topk_prob": true})");
    return build_dense(dense_family(model_type), order);
  };
}

// Idefics3 and SmolVLM name theirs, and leave out whatever is transformers' default.
std::unique_ptr<LanguageModel> build_idefics3(Order order) {
  const std::string type = order.config["model_type"].string_or("llama");
  if (type != "llama") {
    throw Error(Code::unsupported, "config.json has a text_config of the type \"", type,
                "\". Only llama is supported within idefics3 and smolvlm.");
  }
  order.config = order.config.with(
      R"({"hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "num_attention_heads": 32})");
  return build_dense(dense_family(type), order);
}

Table<Builder> language_models() {
  Table<Builder> table;
  for (const DenseFamily& family : dense_families())
    table.emplace_back(family.model_type, std::bind_front(build_dense, family));
  table.insert(table.end(), {
                                {"gemma3", text_of(std::bind_front(build_dense, dense_family("gemma3_text")), true)},
                                {"gemma4", text_of(build_gemma4, true)},
                                {"gemma4_text", build_gemma4},
                                {"diffusion_gemma", text_of(build_diffusion_gemma, true)},
                                {"qwen3_5", text_of(build_qwen3_5, false)},
                                {"qwen3_5_text", build_qwen3_5},
                                {"qwen3_5_moe", text_of(build_qwen3_5, false)},
                                {"qwen3_5_moe_text", build_qwen3_5},
                                {"qwen3_vl", text_of(qwen3_vl("qwen3"), false)},
                                {"qwen3_vl_moe", text_of(qwen3_vl("qwen3_moe"), false)},
                                {"idefics3", text_of(build_idefics3, false)},
                                {"smolvlm", text_of(build_idefics3, false)},
                                {"deepseek_v3", build_deepseek_v3},
                                {"glm_moe_dsa", build_glm_moe_dsa},
                                {"lfm2", build_lfm2},
                            });
  return table;
}

Table<EncoderBuilder> encoders() {
  const auto bert = [](BertFamily family) { return std::bind_front(build_bert, family); };
  return {
      {"bert", bert(BertFamily::bert)},
      {"roberta", bert(BertFamily::roberta)},
      {"xlm-roberta", bert(BertFamily::roberta)},
      {"mpnet", bert(BertFamily::mpnet)},
      {"modernbert", build_modernbert},
      {"qwen3", std::bind_front(build_dense_encoder, dense_family("qwen3"))},
  };
}

template <class Build>
Build find(const Table<Build>& table, const std::string& model_type, const char* use) {
  std::string known;
  for (const auto& [name, builder] : table) {
    if (model_type == name) return builder;
    known += join(known.empty() ? "" : ", ", name);
  }
  throw Error(Code::unsupported, "The model_type \"", model_type, "\" is not supported", use,
              ". Use a model of one of these: ", known, ".");
}

}  // namespace

Builder find_family(const std::string& model_type) {
  const auto is_it = [&](const auto& entry) { return entry.first == model_type; };
  const bool encodes = std::ranges::any_of(encoders(), is_it);
  return find(language_models(), model_type, encodes ? " by loadModel, but by loadEmbedder and loadReranker" : "");
}

EncoderBuilder find_encoder_family(const std::string& model_type) {
  return find(encoders(), model_type, " for embedding or reranking");
}

}  // namespace mi::models

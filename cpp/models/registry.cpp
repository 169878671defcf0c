#include "models/registry.h"

#include "base/error.h"
#include "models/bert.h"
#include "models/dense.h"

namespace mi::models {
namespace {

template <class Build>
using Table = std::vector<std::pair<std::string, Build>>;

constexpr DenseFamily kQwen3{.head_norms = true, .head_dim = 128};

Table<Builder> language_models() {
  const auto dense = [](DenseFamily family) { return std::bind_front(build_dense, family); };
  return {
      {"llama", dense({})},
      {"qwen3", dense(kQwen3)},
      {"granite", dense({.multipliers = true})},
      {"granitemoe", dense({.multipliers = true, .mixture = true})},
  };
}

Table<EncoderBuilder> encoders() {
  const auto bert = [](BertFamily family) { return std::bind_front(build_bert, family); };
  return {
      {"bert", bert(BertFamily::bert)},           {"roberta", bert(BertFamily::roberta)},
      {"xlm-roberta", bert(BertFamily::roberta)}, {"mpnet", bert(BertFamily::mpnet)},
      {"modernbert", build_modernbert},           {"qwen3", std::bind_front(build_dense_encoder, kQwen3)},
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

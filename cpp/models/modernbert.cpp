#include <cmath>

#include "base/error.h"
#include "layers/layer.h"
#include "layers/rope.h"
#include "models/bert.h"

namespace mi::models {
namespace {

ops::Activation silu_or_gelu(const Json& config, const char* key) {
  const std::string name = config[key].string_or("gelu");
  if (name == "gelu" || name == "silu") return {name == "silu" ? ops::Curve::silu : ops::Curve::gelu};
  throw Error(Code::unsupported, "config.json has the ", key, " \"", name, "\". Only gelu and silu are supported.");
}

ops::Rope rope_of(const Json& config, const char* kind, const char* older_key, double usual_theta, int head_dim) {
  const Json settings = config["rope_parameters"][kind];
  if (config.has("rope_scaling") || settings["rope_type"].string_or("default") != "default")
    throw Error(Code::unsupported, "config.json scales RoPE, which is not supported for ModernBERT.");
  return layers::plain_rope(settings["rope_theta"].positive_or(config[older_key].positive_or(usual_theta)), head_dim);
}

bool is_local(const Json& config, int layer) {
  if (!config.has("layer_types")) return layer % config["global_attn_every_n_layers"].size_or(3, layers::kMaxLayers);
  const Json types = config["layer_types"];
  if (layer < int(types.list().size())) return types.list()[layer].string() == "sliding_attention";
  throw Error(Code::invalid_model, "config.json has more layers than layer_types. Download the model again.");
}

class ModernBert : public Encoder {
 public:
  ModernBert(const Json& config, const EncoderTask& task, weights::Loader& loader)
      : backend_(loader.backend()),
        sizes_(config),
        max_tokens_(config["max_position_embeddings"].size_or(8192, layers::kMaxWidth)),
        reach_(std::max(1, config["local_attention"].size_or(128, layers::kMaxWidth) / 2)),
        activation_(silu_or_gelu(config, "hidden_activation")),
        pooling_(task.pooling.value_or(config["classifier_pooling"].string_or("cls") == "mean" ? Pooling::mean
                                                                                               : Pooling::first)),
        global_rope_(rope_of(config, "full_attention", "global_rope_theta", 160000, sizes_.head_dim())),
        local_rope_(rope_of(config, "sliding_attention", "local_rope_theta", 10000, sizes_.head_dim())),
        first_norm_(norm(config, "model.embeddings.norm", loader)),
        last_norm_(norm(config, "model.final_norm", loader)) {
    const int hidden = sizes_.hidden, inner = sizes_.intermediate;
    const bool attention_bias = config["attention_bias"].boolean_or(false),
               mlp_bias = config["mlp_bias"].boolean_or(false);
    const weights::Usage before = task.before_attention(), after = task.after_attention();
    words_ = loader.matrix("model.embeddings.tok_embeddings", sizes_.vocab, hidden, {.sensitive = true});
    for (int i = 0; i < sizes_.layers; ++i) {
      const std::string path = join("model.layers.", i);
      blocks_.push_back({is_local(config, i),
                         i ? std::optional(norm(config, path + ".attn_norm", loader)) : std::nullopt,
                         loader.linears(path + ".attn.Wqkv", {3, {"", hidden}}, hidden, attention_bias, before),
                         loader.linear(path + ".attn.Wo", hidden, hidden, attention_bias, after),
                         norm(config, path + ".mlp_norm", loader),
                         loader.linears(path + ".mlp.Wi", {2, {"", inner}}, hidden, mlp_bias, after),
                         loader.linear(path + ".mlp.Wo", hidden, inner, mlp_bias, after)});
    }
    if (!task.pooling) {
      head_ = {
          loader.linear("head.dense", hidden, hidden, config["classifier_bias"].boolean_or(false), {.exact = true}),
          silu_or_gelu(config, "classifier_activation"), norm(config, "head.norm", loader),
          loader.linear("classifier", count_labels(config), hidden, true, {.exact = true})};
    }
    for (const char* unused : {"head", "classifier", "decoder"}) loader.ignore(unused);
  }

  EncoderShape shape() const override {
    return {sizes_.vocab,
            max_tokens_,
            sizes_.layers,
            pooling_,
            head_ ? head_->classifier.weight->outputs() : sizes_.hidden,
            sizes_.values_per_token() + sizes_.intermediate};
  }

  mx::array embed(const TextBatch& batch) const override {
    return ops::normalise(backend_, ops::embed(backend_, words_, batch.tokens), first_norm_);
  }

  mx::array layer(int index, const mx::array& input, const TextBatch& batch) const override {
    const Block& block = blocks_[index];
    const auto qkv = block.attention_norm ? ops::norm_project(backend_, input, *block.attention_norm, block.qkv)
                                          : ops::project(backend_, input, block.qkv);
    const ops::TextPattern pattern{sizes_.head_dim(),
                                   1 / std::sqrt(float(sizes_.head_dim())),
                                   {.reach = block.local ? reach_ : 0},
                                   block.local ? &local_rope_ : &global_rope_,
                                   {},
                                   {},
                                   is_coarse(block.qkv[0])};
    const mx::array heads = needed_rows(index, batch.texts.attend(qkv[0], qkv[1], qkv[2], pattern), batch);
    const mx::array x = ops::project_add(backend_, heads, block.attention_out, needed_rows(index, input, batch));
    const mx::array inner = ops::project_through(backend_, x, &block.mlp_norm, block.up, activation_);
    return ops::project_add(backend_, inner, block.down, x);
  }

  mx::array finish(const mx::array& x) const override { return ops::normalise(backend_, x, last_norm_); }

  mx::array head(const mx::array& pooled) const override {
    if (!head_) return pooled;
    const mx::array x = ops::project_through(backend_, pooled, nullptr, {head_->dense}, head_->activation);
    return ops::norm_project(backend_, x, head_->norm, {head_->classifier})[0];
  }

 private:
  struct Block {
    bool local;
    // The first block has none.
    std::optional<ops::Norm> attention_norm;
    std::vector<ops::Linear> qkv;
    ops::Linear attention_out;
    ops::Norm mlp_norm;
    std::vector<ops::Linear> up;
    ops::Linear down;
  };
  struct Head {
    ops::Linear dense;
    ops::Activation activation;
    ops::Norm norm;
    ops::Linear classifier;
  };

  ops::Norm norm(const Json& config, const std::string& path, weights::Loader& loader) const {
    return loader.layer_norm(path, sizes_.hidden, float(config["norm_eps"].positive_or(1e-5)),
                             config["norm_bias"].boolean_or(false));
  }

  ops::Backend backend_;
  EncoderSizes sizes_;
  int max_tokens_, reach_;
  ops::Activation activation_;
  Pooling pooling_;
  ops::Rope global_rope_, local_rope_;
  ops::Norm first_norm_, last_norm_;
  std::shared_ptr<const ops::Matrix> words_;
  std::vector<Block> blocks_;
  std::optional<Head> head_;
};

}  // namespace

std::unique_ptr<Encoder> build_modernbert(const Json& config, const EncoderTask& task, weights::Loader& loader) {
  loader.find_prefixes("embeddings.tok_embeddings.weight");
  return std::make_unique<ModernBert>(config, task, loader);
}

}  // namespace mi::models

#include "models/dense.h"

#include <variant>

#include "base/error.h"
#include "layers/mixture.h"
#include "layers/rope.h"

namespace mi::models {
namespace {

mx::array times(const mx::array& x, float gain) {
  return gain == 1 ? x : mx::astype(mx::astype(x, mx::float32) * gain, x.dtype());
}

// Everything but the head.
struct Body {
  struct Block {
    layers::SelfAttention self_attn;
    std::variant<layers::GatedMlp, layers::Mixture> mlp;
  };

  Body(const DenseFamily& family, const Json& json, weights::Loader& loader)
      : backend(loader.backend()),
        config(DenseConfig::parse(family, json)),
        rope(layers::rope_from_config(json, config.attention.head_dim)),
        norm(loader.rms_norm("model.norm", config.mlp.hidden, config.mlp.eps)),
        embed_tokens(loader.matrix("model.embed_tokens", config.vocab, config.mlp.hidden, {.sensitive = config.tied})) {
    for (int i = 0; i < config.layers; ++i) {
      const std::string path = join("model.layers.", i), mlp_norm = path + ".post_attention_layernorm";
      const layers::SelfAttention attention(loader, path + ".self_attn", path + ".input_layernorm", config.attention);
      if (config.mlp.experts) {
        blocks.push_back({attention, layers::Mixture(loader, path + ".block_sparse_moe", mlp_norm, config.mlp)});
      } else {
        blocks.push_back({attention, layers::GatedMlp(loader, path + ".mlp", mlp_norm, config.mlp)});
      }
    }
  }

  std::shared_ptr<const ops::Matrix> load_head(weights::Loader& loader) const {
    if (config.tied) loader.ignore("lm_head");
    const weights::Usage usage{.sensitive = true, .fed_by = {"model.norm"}};
    return config.tied ? embed_tokens : loader.matrix("lm_head", config.vocab, config.mlp.hidden, usage);
  }

  // Of the MLPs that one token passes through in a layer.
  int inner_width() const { return config.mlp.intermediate * std::max(1, config.mlp.chosen); }

  size_t values_per_token() const {
    const auto& a = config.attention;
    return size_t(4) * a.hidden + size_t(3 * a.heads + 2 * a.kv_heads) * a.head_dim + size_t(2) * inner_width();
  }

  mx::array embed(const mx::array& tokens) const {
    return times(ops::embed(backend, embed_tokens, tokens), config.embedding_gain);
  }

  // The rest of a block, once it has attended.
  mx::array after_attention(int index, const mx::array& x, const mx::array& heads) const {
    const mx::array attended = blocks[index].self_attn.add_to(backend, x, heads);
    return std::visit([&](const auto& mlp) { return mlp(backend, attended); }, blocks[index].mlp);
  }

  ops::Backend backend;
  DenseConfig config;
  layers::RopeSetup rope;
  ops::Norm norm;
  std::shared_ptr<const ops::Matrix> embed_tokens;
  std::vector<Block> blocks;
};

class DenseModel : public LanguageModel {
 public:
  DenseModel(Body body, weights::Loader& loader) : body_(std::move(body)), lm_head_{body_.load_head(loader)} {}

  const ops::Backend& backend() const override { return body_.backend; }

  ModelShape shape() const override {
    const DenseConfig& config = body_.config;
    const auto& a = config.attention;
    const double widths = 2.0 * (a.heads + a.kv_heads) * a.head_dim + 3.0 * body_.inner_width();
    size_t idle_bytes = config.tied ? 0 : body_.embed_tokens->bytes();
    for (const Body::Block& block : body_.blocks) {
      if (const auto* mixture = std::get_if<layers::Mixture>(&block.mlp)) idle_bytes += mixture->idle_bytes();
    }
    return {config.vocab,
            body_.rope.max_positions,
            {config.layers, a.kv_heads, a.head_dim},
            config.layers * widths * a.hidden,
            config.layers * 2.0 * a.heads * a.head_dim,
            body_.values_per_token(),
            config.windows,
            idle_bytes};
  }

  mx::array embed(const mx::array& tokens) const override { return body_.embed(tokens); }

  mx::array forward(mx::array x, const Batch& batch) const override {
    if (batch.observe) batch.observe("embedding", x);
    const ops::BatchAttention attention(backend(), &body_.rope.rope, batch.segments);
    for (int i = 0; i < body_.config.layers; ++i) {
      mx::array heads = body_.blocks[i].self_attn.attend(backend(), x, attention, i);
      // Past the last attention, no token affects another.
      if (i + 1 == body_.config.layers && int(batch.wanted.size()) < x.shape(0)) {
        const mx::array wanted = ops::array_of(batch.wanted);
        x = mx::take(x, wanted, 0);
        heads = mx::take(heads, wanted, 0);
      }
      x = body_.after_attention(i, x, heads);
      backend().end_layer(x);
      if (batch.observe) batch.observe(join("layer ", i), x);
    }
    return x;
  }

  mx::array logits(const mx::array& hidden) const override {
    const mx::array logits = ops::norm_project(backend(), hidden, body_.norm, {lm_head_})[0];
    return times(mx::astype(logits, mx::float32), body_.config.logit_gain);
  }

 private:
  Body body_;
  ops::Linear lm_head_;
};

class DenseEncoder : public Encoder {
 public:
  DenseEncoder(Body body, const Json& config, const EncoderTask& task, weights::Loader& loader)
      : body_(std::move(body)), pooling_(task.pooling.value_or(Pooling::last)), labels_(task.label_tokens) {
    if (std::ranges::any_of(body_.config.windows, std::identity()) ||
        config["use_bidirectional_attention"].boolean_or(false) || !config["is_causal"].boolean_or(true)) {
      throw Error(Code::unsupported,
                  "config.json asks for windows or for attention in both directions, which are not "
                  "supported in an embedder or a reranker of this type.");
    }
    for (const uint32_t token : labels_) {
      if (token >= uint32_t(body_.config.vocab))
        throw Error(Code::invalid_model, "The tokenizer does not fit these weights. Download the model again.");
    }
    if (!labels_.empty()) {
      head_ = body_.load_head(loader);
    } else if (!task.pooling) {
      head_ = loader.matrix("score", count_labels(config), body_.config.mlp.hidden, {.exact = true});
    }
    for (const char* unused : {"lm_head", "score"}) loader.ignore(unused);
  }

  EncoderShape shape() const override {
    const int outputs = !labels_.empty() ? int(labels_.size()) : head_ ? head_->outputs() : body_.config.mlp.hidden;
    return {body_.config.vocab,      body_.rope.max_positions, body_.config.layers, pooling_, outputs,
            body_.values_per_token()};
  }

  mx::array embed(const TextBatch& batch) const override { return body_.embed(batch.tokens); }

  mx::array layer(int index, const mx::array& x, const TextBatch& batch) const override {
    const mx::array heads = body_.blocks[index].self_attn.attend(body_.backend, x, batch.texts, body_.rope.rope);
    return body_.after_attention(index, needed_rows(index, x, batch), needed_rows(index, heads, batch));
  }

  mx::array finish(const mx::array& x) const override { return ops::normalise(body_.backend, x, body_.norm); }

  mx::array head(const mx::array& pooled) const override {
    if (labels_.empty()) return head_ ? ops::project(body_.backend, pooled, {{head_}})[0] : pooled;
    const mx::array rows = mx::astype(ops::embed(body_.backend, head_, ops::array_of(labels_)), mx::float32);
    return mx::sum(mx::expand_dims(pooled, 1) * rows, 2) * body_.config.logit_gain;
  }

 private:
  Body body_;
  Pooling pooling_;
  std::vector<uint32_t> labels_;
  std::shared_ptr<const ops::Matrix> head_;
};

Body load_body(const DenseFamily& family, const Json& config, weights::Loader& loader) {
  loader.find_prefixes("embed_tokens.weight");
  return {family, config, loader};
}

}  // namespace

std::unique_ptr<LanguageModel> build_dense(const DenseFamily& family, const Json& config, weights::Loader& loader) {
  return std::make_unique<DenseModel>(load_body(family, config, loader), loader);
}

std::unique_ptr<Encoder> build_dense_encoder(const DenseFamily& family, const Json& config, const EncoderTask& task,
                                             weights::Loader& loader) {
  return std::make_unique<DenseEncoder>(load_body(family, config, loader), config, task, loader);
}

}  // namespace mi::models

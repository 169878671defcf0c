#include "models/dense.h"

#include "base/error.h"
#include "layers/mlp.h"
#include "layers/rope.h"
#include "layers/self_attention.h"

namespace mi::models {
namespace {

constexpr int kMaxLayers = 1024, kMaxHeads = 1024, kMaxWidth = 1 << 20, kMaxVocab = 1 << 22;

struct DenseConfig {
  int layers, vocab;
  bool tied;
  layers::AttentionConfig attention;
  layers::MlpConfig mlp;
  std::vector<int> windows;
};

void refuse_other_architectures(const Json& config) {
  if (const std::string act = config["hidden_act"].string_or("silu"); act != "silu" && act != "swish") {
    throw Error(Code::unsupported, "config.json has the hidden_act \"", act, "\", and only \"silu\" is supported.");
  }
}

std::vector<int> parse_windows(const Json& config, int layers) {
  std::vector<int> windows(layers);
  const auto window = [&] { return config["sliding_window"].size(1 << 28); };
  const Json types = config["layer_types"];
  if (types.is_null()) {
    if (!config["use_sliding_window"].boolean_or(false) || !config.has("sliding_window")) return windows;
    // The count of layers without a window, which come first. transformers' default is 28.
    const Json full = config["max_window_layers"];
    for (auto i = full.is_null() ? 28 : full.integer(0, kMaxLayers); i < layers; ++i) windows[i] = window();
    return windows;
  }
  if (int(types.list().size()) != layers) {
    throw Error(Code::invalid_model, "config.json has ", layers, " layers, but ", types.list().size(),
                " layer_types. Download the model again.");
  }
  for (int i = 0; i < layers; ++i) {
    const std::string& type = types.list()[i].string();
    if (type == "sliding_attention") {
      windows[i] = window();
    } else if (type != "full_attention") {
      throw Error(Code::unsupported, "config.json has a layer of the type \"", type,
                  "\". Only full_attention and sliding_attention are supported.");
    }
  }
  return windows;
}

DenseConfig parse(const DenseFamily& family, const Json& config) {
  refuse_other_architectures(config);
  const int hidden = config["hidden_size"].size(kMaxWidth), heads = config["num_attention_heads"].size(kMaxHeads);
  const int kv_heads = config["num_key_value_heads"].size_or(heads, kMaxHeads);
  const int head_dim = config["head_dim"].size_or(family.head_dim ? family.head_dim : hidden / heads, kMaxWidth);
  if (heads % kv_heads || head_dim % 2 || head_dim == 0 || head_dim > cpu::kMaxHeadDim) {
    throw Error(Code::invalid_model, "config.json has ", heads, " attention heads of size ", head_dim, " and ",
                kv_heads,
                " key-value heads. The first number must be a multiple of the last, and the size even and at most ",
                cpu::kMaxHeadDim, ".");
  }
  const auto eps = float(config["rms_norm_eps"].positive_or(1e-6));
  const int layers = config["num_hidden_layers"].size(kMaxLayers);
  return {layers,
          config["vocab_size"].size(kMaxVocab),
          config["tie_word_embeddings"].boolean_or(false),
          {hidden, heads, kv_heads, head_dim, eps, config["attention_bias"].boolean_or(false), family.head_norms},
          {hidden, config["intermediate_size"].size(kMaxWidth), eps, config["mlp_bias"].boolean_or(false)},
          parse_windows(config, layers)};
}

class DenseModel : public LanguageModel {
 public:
  DenseModel(const DenseConfig& config, layers::RopeSetup rope, weights::Loader& loader)
      : backend_(loader.backend()),
        config_(config),
        rope_(std::move(rope)),
        norm_(loader.rms_norm("model.norm", config.mlp.hidden, config.mlp.eps)) {
    const int hidden = config.mlp.hidden;
    const weights::Usage head{.sensitive = true, .fed_by = {"model.norm"}};
    embed_tokens_ = loader.matrix("model.embed_tokens", config.vocab, hidden, {.sensitive = config.tied});
    for (int i = 0; i < config.layers; ++i) {
      const std::string path = join("model.layers.", i);
      blocks_.push_back({{loader, path + ".self_attn", path + ".input_layernorm", config.attention},
                         {loader, path + ".mlp", path + ".post_attention_layernorm", config.mlp}});
    }
    if (config.tied) loader.ignore("lm_head");
    lm_head_.weight = config.tied ? embed_tokens_ : loader.matrix("lm_head", config.vocab, hidden, head);
  }

  const ops::Backend& backend() const override { return backend_; }

  ModelShape shape() const override {
    const auto& a = config_.attention;
    const double widths = 2.0 * (a.heads + a.kv_heads) * a.head_dim + 3.0 * config_.mlp.intermediate;
    return {
        config_.vocab,
        rope_.max_positions,
        {config_.layers, a.kv_heads, a.head_dim},
        config_.layers * widths * a.hidden,
        config_.layers * 2.0 * a.heads * a.head_dim,
        size_t(4) * a.hidden + size_t(3 * a.heads + 2 * a.kv_heads) * a.head_dim + size_t(2) * config_.mlp.intermediate,
        config_.windows,
        config_.tied ? 0 : embed_tokens_->bytes()};
  }

  mx::array embed(const mx::array& tokens) const override { return ops::embed(backend_, embed_tokens_, tokens); }

  mx::array forward(mx::array x, const Batch& batch) const override {
    if (batch.observe) batch.observe("embedding", x);
    const ops::BatchAttention attention(backend_, &rope_.rope, batch.segments);
    for (int i = 0; i < config_.layers; ++i) {
      mx::array heads = blocks_[i].self_attn.attend(backend_, x, attention, i);
      // Past the last attention, no token affects another.
      if (i + 1 == config_.layers && int(batch.wanted.size()) < x.shape(0)) {
        const mx::array wanted = ops::array_of(batch.wanted);
        x = mx::take(x, wanted, 0);
        heads = mx::take(heads, wanted, 0);
      }
      x = blocks_[i].mlp(backend_, blocks_[i].self_attn.add_to(backend_, x, heads));
      backend_.end_layer(x);
      if (batch.observe) batch.observe(join("layer ", i), x);
    }
    return x;
  }

  mx::array logits(const mx::array& hidden) const override {
    return mx::astype(ops::norm_project(backend_, hidden, norm_, {lm_head_})[0], mx::float32);
  }

 private:
  struct Block {
    layers::SelfAttention self_attn;
    layers::GatedMlp mlp;
  };

  ops::Backend backend_;
  DenseConfig config_;
  layers::RopeSetup rope_;
  std::shared_ptr<const ops::Matrix> embed_tokens_;
  std::vector<Block> blocks_;
  ops::Norm norm_;
  ops::Linear lm_head_;
};

}  // namespace

std::unique_ptr<LanguageModel> build_dense(const DenseFamily& family, const Json& config, weights::Loader& loader) {
  loader.find_prefixes();
  const DenseConfig parsed = parse(family, config);
  return std::make_unique<DenseModel>(parsed, layers::rope_from_config(config, parsed.attention.head_dim), loader);
}

}  // namespace mi::models

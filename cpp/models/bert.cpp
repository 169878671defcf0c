#include "models/bert.h"

#include <cmath>

#include "base/error.h"
#include "layers/layer.h"

namespace mi::models {
namespace {

void refuse_other_architectures(const Json& config) {
  const auto require = [&](const char* key, const std::string& usual) {
    if (const std::string value = config[key].string_or(usual); value != usual) {
      throw Error(Code::unsupported, "config.json has the ", key, " \"", value, "\", and only \"", usual,
                  "\" is supported.");
    }
  };
  require("hidden_act", "gelu");
  require("position_embedding_type", "absolute");
  if (config["is_decoder"].boolean_or(false))
    throw Error(Code::unsupported, "config.json sets is_decoder, which is not supported. Use an encoder.");
}

// T5's buckets: 16 for each direction, exact up to a distance of 8, and then logarithmic up to 128.
uint32_t bucket_of(int distance) {
  const int size = std::abs(distance);
  int bucket = std::min(size, 8);
  // The next bucket starts at the last one's distance times the square root of 2.
  for (int64_t square = 128; bucket >= 8 && bucket < 15 && int64_t(size) * size >= square; square *= 2) ++bucket;
  return bucket + (distance > 0 ? 16 : 0);
}

mx::array relative_bias(const Json& config, int heads, int max_tokens, weights::Loader& loader) {
  const int buckets = int(config["relative_attention_num_buckets"].integer(32, layers::kMaxWidth));
  const mx::array table = loader.array("model.encoder.relative_attention_bias.weight", {buckets, heads});
  std::vector<uint32_t> picks;
  for (int distance = 1 - max_tokens; distance < max_tokens; ++distance) picks.push_back(bucket_of(distance));
  mx::array bias = mx::contiguous(mx::transpose(mx::take(table, ops::array_of(picks), 0)));
  bias.eval();
  return bias;
}

class Bert : public Encoder {
 public:
  Bert(BertFamily family, const Json& config, const EncoderTask& task, weights::Loader& loader)
      : backend_(loader.backend()),
        sizes_(config),
        eps_(float(config["layer_norm_eps"].positive_or(1e-12))),
        pooling_(task.pooling.value_or(Pooling::first)),
        norm_(loader.layer_norm("model.embeddings.LayerNorm", sizes_.hidden, eps_)),
        pattern_{sizes_.head_dim(), 1 / std::sqrt(float(sizes_.head_dim()))} {
    const int hidden = sizes_.hidden, positions = config["max_position_embeddings"].size(layers::kMaxWidth);
    const bool mpnet = family == BertFamily::mpnet;
    if (family != BertFamily::bert) {
      first_position_ =
          1 + (mpnet || !config.has("pad_token_id") ? 1 : int(config["pad_token_id"].integer(0, positions)));
    }
    if (positions <= first_position_) throw Error(Code::invalid_model, "config.json leaves no position for a token.");
    words_ = loader.matrix("model.embeddings.word_embeddings", sizes_.vocab, hidden, {.sensitive = true});
    positions_ = loader.matrix("model.embeddings.position_embeddings", positions, hidden, {.exact = true});
    if (mpnet) {
      pattern_.bias = relative_bias(config, sizes_.heads, positions - first_position_, loader);
    } else {
      types_ = loader.matrix("model.embeddings.token_type_embeddings",
                             config["type_vocab_size"].size_or(2, layers::kMaxWidth), hidden, {.exact = true});
    }
    for (int i = 0; i < sizes_.layers; ++i) add_block(join("model.encoder.layer.", i), mpnet, task, loader);
    pattern_.coarse = is_coarse(blocks_[0].qkv[0]);
    if (!task.pooling) {
      const bool bert = family == BertFamily::bert;
      head_ = {loader.linear(bert ? "model.pooler.dense" : "classifier.dense", hidden, hidden, true, {.exact = true}),
               loader.linear(bert ? "classifier" : "classifier.out_proj", count_labels(config), hidden, true,
                             {.exact = true})};
    }
    // Heads for other tasks, and constants that older versions of transformers saved.
    for (const char* unused : {"model.pooler", "classifier", "cls", "lm_head", "model.embeddings.position_ids",
                               "model.embeddings.token_type_ids"}) {
      loader.ignore(unused);
    }
  }

  EncoderShape shape() const override {
    return {sizes_.vocab,
            positions_->outputs() - first_position_,
            sizes_.layers,
            pooling_,
            head_.empty() ? sizes_.hidden : head_[1].weight->outputs(),
            sizes_.values_per_token()};
  }

  mx::array embed(const TextBatch& batch) const override {
    const mx::array positions = ops::array_of(batch.texts.positions()) + mx::array(uint32_t(first_position_));
    mx::array x = ops::embed(backend_, words_, batch.tokens) + ops::embed(backend_, positions_, positions);
    if (types_) x = x + ops::embed(backend_, types_, types_->outputs() > 1 ? batch.types : mx::zeros_like(batch.types));
    return ops::normalise(backend_, x, norm_);
  }

  mx::array layer(int index, const mx::array& input, const TextBatch& batch) const override {
    const Block& block = blocks_[index];
    const auto qkv = ops::project(backend_, input, block.qkv);
    const mx::array heads = needed_rows(index, batch.texts.attend(qkv[0], qkv[1], qkv[2], pattern_), batch);
    const mx::array attended = ops::project_add(backend_, heads, block.attention_out, needed_rows(index, input, batch));
    const mx::array x = ops::normalise(backend_, attended, block.attention_norm);
    const mx::array fed = ops::feed_forward(backend_, x, nullptr, {block.up}, {ops::Curve::gelu}, block.down);
    return ops::normalise(backend_, fed, block.output_norm);
  }

  mx::array head(const mx::array& pooled) const override {
    if (head_.empty()) return pooled;
    return ops::project(backend_, mx::tanh(ops::project(backend_, pooled, {head_[0]})[0]), {head_[1]})[0];
  }

 private:
  struct Block {
    std::vector<ops::Linear> qkv;
    ops::Linear attention_out;
    ops::Norm attention_norm;
    ops::Linear up, down;
    ops::Norm output_norm;
  };

  void add_block(const std::string& path, bool mpnet, const EncoderTask& task, weights::Loader& loader) {
    const int hidden = sizes_.hidden;
    const weights::Usage before = task.before_attention(), after = task.after_attention();
    const auto square = [&](const char* bert_name, const char* mpnet_name, const weights::Usage& usage) {
      return loader.linear(path + ".attention." + (mpnet ? mpnet_name : bert_name), hidden, hidden, true, usage);
    };
    blocks_.push_back(
        {{square("self.query", "attn.q", before), square("self.key", "attn.k", before),
          square("self.value", "attn.v", before)},
         square("output.dense", "attn.o", after),
         loader.layer_norm(path + (mpnet ? ".attention.LayerNorm" : ".attention.output.LayerNorm"), hidden, eps_),
         loader.linear(path + ".intermediate.dense", sizes_.intermediate, hidden, true, after),
         loader.linear(path + ".output.dense", hidden, sizes_.intermediate, true, after),
         loader.layer_norm(path + ".output.LayerNorm", hidden, eps_)});
  }

  ops::Backend backend_;
  EncoderSizes sizes_;
  float eps_;
  Pooling pooling_;
  int first_position_ = 0;
  std::shared_ptr<const ops::Matrix> words_, positions_, types_;
  ops::Norm norm_;
  ops::TextPattern pattern_;
  std::vector<Block> blocks_;
  // Two layers with a tanh between them, or none.
  std::vector<ops::Linear> head_;
};

}  // namespace

std::unique_ptr<Encoder> build_bert(BertFamily family, const Json& config, const EncoderTask& task,
                                    weights::Loader& loader) {
  refuse_other_architectures(config);
  loader.find_prefixes("embeddings.word_embeddings.weight");
  return std::make_unique<Bert>(family, config, task, loader);
}

}  // namespace mi::models

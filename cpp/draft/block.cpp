// Drafters that guess a whole block in one pass. Their keys and values of the text so far come from some of the model's
// layers. The block is the last token and then masks.

#include <cmath>

#include "base/error.h"
#include "draft/block_parts.h"

namespace mi::draft {
namespace {

using namespace layers;

constexpr int kMaxBlock = 64;

void refuse_variants(const Json& config, int vocab) {
  const auto refuse_if = [](bool found, const char* key) {
    if (found) throw Error(Code::unsupported, "The drafter's config.json sets ", key, ", which is not supported.");
  };
  for (const char* key : {"transformer_layer_config", "draft_window_size"}) refuse_if(config.has(key), key);
  refuse_if(config.has("no_rope_layers") && !config["no_rope_layers"].list().empty(), "no_rope_layers");
  refuse_if(config["draft_vocab_size"].size_or(vocab, kMaxVocab) != vocab, "draft_vocab_size");
  refuse_if(config["markov_head_type"].string_or("vanilla") != "vanilla", "a markov_head_type other than vanilla");
}

class BlockDrafter : public Head {
 public:
  BlockDrafter(const HeadOrder& order, const Json& config, const std::string& prefix)
      : model_(order.model),
        context_norm_(load_norm(order, config, prefix + "hidden_norm")),
        last_norm_(load_norm(order, config, prefix + "norm")),
        stack_(load_block_layers(order, config, prefix)),
        pick_(load_picker(order, config, prefix)),
        mask_(uint32_t(config["mask_token_id"].integer(0, model_.shape.vocab_size - 1))),
        both_ways_(!config["causal"].boolean_or(
            config["dflash_query_causal"].boolean_or(config["is_causal"].boolean_or(false)))),
        skipped_(!is_dspark(config) || !config["sample_from_anchor"].boolean_or(true)),
        logit_gain_(float(config["output_multiplier"].positive_or(1))),
        logit_cap_(float(config["final_logit_softcapping"].positive_or(0))) {
    const Json tapped = config["target_layer_ids"];
    for (const Json& layer : tapped.list())
      taps.push_back(int(layer.integer(taps.empty() ? 0 : taps.back() + 1, model_.layer_count - 1)));
    if (taps.empty()) throw Error(Code::invalid_model, "In the drafter's config.json, target_layer_ids is empty.");
    joiner_ = order.loader.linear(prefix + "fc", model_.hidden, int(taps.size()) * model_.hidden, false, {true});

    // DFlash's block_size counts the last token, and DSpark's only the guesses.
    const bool counts_last = !is_dspark(config) || config["dspark_bonus_anchor"].boolean_or(false);
    const int guesses = int(config["block_size"].integer(1 + counts_last, kMaxBlock)) - counts_last;
    room = guesses + skipped_;
    max_depth = std::min(guesses, kMaxDepth);

    const auto own_or = [&](const std::string& path, const std::shared_ptr<const ops::Matrix>& shared) {
      if (!order.loader.has_matrix(path)) return shared;
      return order.loader.matrix(path, model_.shape.vocab_size, model_.hidden, {.sensitive = true});
    };
    embeddings_ = own_or(prefix + "embed_tokens", model_.embeddings);
    head_ = own_or("lm_head", model_.head);
    const float gain = has_gemma_layers(config)           ? std::sqrt(float(model_.hidden))
                       : embeddings_ == model_.embeddings ? model_.style.embedding_gain
                                                          : 1;
    embedding_gain_ = gain * float(config["input_embedding_scale"].positive_or(1));
  }

  std::vector<mx::array> follow(const Seen& step) const override {
    const Pass pass(model_.backend, step.batch.segments, {});
    const mx::array context =
        pass.normalise(pass.project(mx::concatenate(step.tapped, 1), {}, {joiner_})[0], context_norm_);
    std::vector<mx::array> results;
    for (const BlockLayer& layer : stack_) std::ranges::copy(layer.store(pass, context), std::back_inserter(results));
    return results;
  }

  Levels guess(std::vector<Tip> tips) const override {
    const int count = int(tips.size());
    const mx::array hidden = run(tips);
    const mx::array raw = ops::project(model_.backend, hidden, {{head_}})[0];
    mx::array logits = ops::times(mx::astype(raw, mx::float32), logit_gain_);
    if (logit_cap_) logits = ops::activate(model_.backend, {ops::Curve::soft_cap, logit_cap_}, logits);
    return [this, hidden, logits, count, tokens = tokens_of(tips), first = 0]() mutable {
      const Level level = pick_(ops::rows_of(hidden, first, count), ops::rows_of(logits, first, count), tokens);
      first += count;
      tokens = level.tokens;
      return level;
    };
  }

 private:
  static ops::Norm load_norm(const HeadOrder& order, const Json& config, const std::string& path) {
    return order.loader.rms_norm(path, order.model.hidden, float(config["rms_norm_eps"].positive_or(1e-6)));
  }

  // The hidden states of the guesses, depth by depth.
  mx::array run(std::span<const Tip> tips) const {
    std::vector<ops::Segment> segments;
    std::vector<uint32_t> ids(tips.size() * room, mask_), rows;
    for (const auto& [store, length, token] : tips) {
      ids[segments.size() * room] = token;
      segments.push_back({store, length, room, {}, {}, both_ways_});
    }
    for (int depth = 0; depth < max_depth; ++depth) {
      for (size_t i = 0; i < tips.size(); ++i) rows.push_back(uint32_t(i * room + skipped_ + depth));
    }
    Pass pass(model_.backend, std::move(segments), {});
    mx::array x = ops::times(ops::embed(pass.backend, embeddings_, ops::array_of(ids)), embedding_gain_);
    for (const BlockLayer& layer : stack_) x = layer.run(pass, x);
    return pass.normalise(mx::take(x, ops::array_of(rows), 0), last_norm_);
  }

  const models::Decoder& model_;
  const ops::Norm context_norm_, last_norm_;
  const std::vector<BlockLayer> stack_;
  const Picker pick_;
  const uint32_t mask_;
  const bool both_ways_;
  // The last token's own row guesses nothing, if each row guesses the token at its place and not the next.
  const int skipped_;
  const float logit_gain_, logit_cap_;
  float embedding_gain_;
  ops::Linear joiner_;
  std::shared_ptr<const ops::Matrix> embeddings_, head_;
};

}  // namespace

std::unique_ptr<Head> build_block_drafter(const HeadOrder& order) {
  const Json config =
      order.config.has("dflash_config") ? order.config["dflash_config"].with(order.config) : order.config;
  refuse_variants(config, order.model.shape.vocab_size);
  order.require_same(config, "hidden_size", order.model.hidden);
  order.require_same(config, "vocab_size", order.model.shape.vocab_size);
  order.require_same(config, "num_target_layers", order.model.layer_count);
  return std::make_unique<BlockDrafter>(order, config, order.loader.has_matrix("model.fc") ? "model." : "");
}

}  // namespace mi::draft

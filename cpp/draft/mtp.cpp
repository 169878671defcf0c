// Heads for multi-token prediction. Position i of theirs is made of the model's output at i and the token at i + 1, and
// predicts the token at i + 2. Further guesses take the head's own output in place of the model's.

#include "base/error.h"
#include "draft/head.h"
#include "models/families.h"

namespace mi::draft {
namespace {

using namespace layers;

struct MtpNames {
  const char *embedding_norm, *hidden_norm, *joiner, *last_norm;
};

class Mtp : public Head {
 public:
  Mtp(const HeadOrder& order, const std::string& prefix, MtpNames names, std::vector<Layer> stack)
      : model_(order.model),
        embedding_norm_(order.loader.rms_norm(prefix + names.embedding_norm, model_.hidden, model_.style.eps)),
        hidden_norm_(order.loader.rms_norm(prefix + names.hidden_norm, model_.hidden, model_.style.eps)),
        last_norm_(order.loader.rms_norm(prefix + names.last_norm, model_.hidden, model_.style.eps)),
        joiner_(order.loader.linear(prefix + names.joiner, model_.hidden, 2 * model_.hidden, false, {true})),
        stack_(std::move(stack)) {
    taps = {model_.layer_count - 1};
    room = kMaxDepth;
  }

  std::vector<mx::array> follow(const Seen& step) const override {
    const mx::array outputs = ops::normalise(model_.backend, step.tapped[0], model_.norm);
    std::vector<ops::Segment> segments;
    std::vector<mx::array> hidden, embedded, results;
    for (int first = 0; const ops::Segment& segment : step.batch.segments) {
      const int start = std::max(segment.position - 1, 0), count = segment.end() - 1 - start;
      mx::array rows = ops::rows_of(outputs, first, segment.count);
      if (segment.position)
        rows = mx::concatenate({trails_before(model_, std::array{Tip{segment.store, segment.position, 0}}), rows}, 0);
      first += segment.count;
      // A step with guesses may be taken back whole. Of a prompt's, the last row is copied, so that the rest is freed.
      segment.store->trail = count <= 2 * kMaxDepth + 1
                                 ? ops::KvStore::Trail{start, rows}
                                 : ops::KvStore::Trail{start + count, mx::take(rows, mx::array({count}), 0)};
      results.push_back(segment.store->trail->rows);
      if (!count) continue;
      segments.push_back({segment.store, start, count});
      hidden.push_back(ops::rows_of(rows, 0, count));
      embedded.push_back(ops::rows_of(step.embedded, first - count, count));
    }
    if (segments.empty()) return results;
    Pass pass(model_.backend, std::move(segments), {});
    mx::array x = joined(pass, mx::concatenate(std::move(embedded), 0), mx::concatenate(std::move(hidden), 0));
    for (size_t i = 0; i + 1 < stack_.size(); ++i) x = stack_[i](pass, x);
    results.push_back(stack_.back().mixer.mix(pass, x));
    return results;
  }

  Levels guess(std::vector<Tip> tips) const override {
    return [this, tips, tokens = tokens_of(tips), hidden = trails_before(model_, tips)]() mutable {
      std::vector<ops::Segment> segments;
      for (Tip& tip : tips) segments.push_back({tip.store, tip.length++ - 1, 1});
      Pass pass(model_.backend, std::move(segments), {});
      mx::array x = joined(pass, model_.embed(tokens), hidden);
      for (const Layer& layer : stack_) x = layer(pass, x);
      hidden = pass.normalise(x, last_norm_);
      const Level level = Level::best_of(pass.backend, model_.logits_of(pass.project(hidden, {}, {{model_.head}})[0]));
      tokens = level.tokens;
      return level;
    };
  }

 private:
  mx::array joined(const Pass& pass, const mx::array& embedded, const mx::array& hidden) const {
    const mx::array both =
        mx::concatenate({pass.normalise(embedded, embedding_norm_), pass.normalise(hidden, hidden_norm_)}, 1);
    return pass.project(both, {}, {joiner_})[0];
  }

  const models::Decoder& model_;
  const ops::Norm embedding_norm_, hidden_norm_, last_norm_;
  const ops::Linear joiner_;
  const std::vector<Layer> stack_;
};

Json config_of(const HeadOrder& order) {
  const Json config = order.config.has("text_config") ? order.config["text_config"] : order.config;
  order.require_same(config, "hidden_size", order.model.hidden);
  order.require_same(config, "vocab_size", order.model.shape.vocab_size);
  return config;
}

}  // namespace

std::unique_ptr<Head> build_qwen3_5_mtp(const HeadOrder& order, const std::string& prefix) {
  const Json config = config_of(order);
  std::vector<Layer> stack;
  for (int i = 0; i < config["mtp_num_hidden_layers"].size_or(1, kMaxLayers); ++i) {
    const Site site = order.site(join(prefix, "layers.", i, '.'), order.model.hidden, order.model.style.eps);
    stack.push_back(models::qwen3_5_draft_layer(site, config, order.context_length));
  }
  const MtpNames names{"pre_fc_norm_embedding", "pre_fc_norm_hidden", "fc", "norm"};
  return std::make_unique<Mtp>(order, prefix, names, std::move(stack));
}

std::unique_ptr<Head> build_glm_mtp(const HeadOrder& order, const std::string& prefix) {
  const Site site = order.site(prefix, order.model.hidden, order.model.style.eps);
  const Layer layer = models::glm_draft_layer(site, config_of(order), order.context_length);
  // These are copies of the model's.
  for (const char* copy : {"embed_tokens", "shared_head.head"}) order.loader.ignore(prefix + copy);
  const char* last_norm =
      order.loader.has(prefix + "shared_head_norm.weight") ? "shared_head_norm" : "shared_head.norm";
  return std::make_unique<Mtp>(order, prefix, MtpNames{"enorm", "hnorm", "eh_proj", last_norm}, std::vector{layer});
}

}  // namespace mi::draft

// Gemma 4's assistant: layers with queries alone, which read the model's own keys and values from one position.

#include <cmath>

#include "base/error.h"
#include "draft/head.h"
#include "models/gemma4.h"
#include "ops/sampling.h"

namespace mi::draft {
namespace {

using namespace layers;

// The model's last layer that keeps keys of this kind.
int donor_of(const HeadOrder& order, const AttentionConfig& attention) {
  for (int i = order.model.layer_count; i-- > 0;) {
    const ops::KvShape& kept = order.cache.layers[i];
    if (!kept.heads || !kept.window != !attention.window) continue;
    if (kept.dim == attention.head_dim && attention.heads % kept.heads == 0) return i;
    break;
  }
  throw Error(Code::invalid_model, "The assistant's heads do not fit this model's keys. Use the one made for it.");
}

// The vocabulary in clusters, of which only the likeliest get logits.
struct Clusters {
  ops::Linear centroids;
  // Uint32 [clusters, tokens in each].
  mx::array members;
  int chosen;
};

Clusters load_clusters(const HeadOrder& order, int vocab, int hidden) {
  const int count = order.config["num_centroids"].size_or(2048, vocab);
  const std::vector<int> members = order.loader.integers("masked_embedding.token_ordering");
  const auto strays = [&](int token) { return token < 0 || token >= vocab; };
  if (vocab % count || int(members.size()) != vocab || std::ranges::any_of(members, strays)) {
    throw Error(Code::invalid_model, "The assistant's token_ordering does not sort its vocabulary into ", count,
                " equal clusters. Download it again.");
  }
  return {order.loader.linear("masked_embedding.centroids", count, hidden, false, {.exact = true}),
          mx::array(members.begin(), {count, vocab / count}, mx::uint32),
          order.config["centroid_intermediate_top_k"].size_or(std::min(32, count), count)};
}

class Assistant : public Head {
 public:
  Assistant(const HeadOrder& order, const Json& config)
      : model_(order.model),
        own_(config, order.loader, {float(config["rms_norm_eps"].positive_or(1e-6))}),
        inward_(order.loader.linear("pre_projection", own_.hidden, 2 * model_.hidden, false)),
        outward_(order.loader.linear("post_projection", model_.hidden, own_.hidden, false)) {
    const std::vector<bool> local = models::gemma4_windows(config);
    own_.add_layers([&](const Site& site) {
      AttentionConfig attention = models::gemma4_attention(config, site.index, local[site.index]);
      attention.shared_layer = donor_of(order, attention);
      return models::gemma4_layer(site, config, attention);
    });
    own_.head = own_.load_head();
    if (order.config["use_ordered_embeddings"].boolean_or(false))
      clusters_ = load_clusters(order, own_.shape.vocab_size, own_.hidden);
  }

  std::vector<mx::array> follow(const Seen& step) const override {
    const mx::array outputs = ops::normalise(model_.backend, step.hidden, model_.norm);
    const std::vector<uint32_t>& wanted = step.batch.wanted;
    std::vector<mx::array> results{outputs};
    for (int end = 0, row = 0; const ops::Segment& segment : step.batch.segments) {
      const int count = int(std::ranges::lower_bound(wanted, uint32_t(end += segment.count)) - wanted.begin()) - row;
      if (!count) continue;
      segment.store->trail = {segment.end() - count, ops::rows_of(outputs, std::exchange(row, row + count), count)};
      results.push_back(segment.store->trail->rows);
    }
    return results;
  }

  Levels guess(std::vector<Tip> tips) const override {
    std::vector<ops::Segment> segments;
    for (const Tip& tip : tips) segments.push_back({tip.store, tip.length - 1, 1, {}, {tip.length}});
    return [this, segments, tokens = tokens_of(tips), hidden = trails_before(model_, tips)]() mutable {
      Pass pass(model_.backend, segments, {});
      mx::array x = pass.project(mx::concatenate({model_.embed(tokens), hidden}, 1), {}, {inward_})[0];
      for (const Layer& layer : own_.stack) x = layer(pass, x);
      x = pass.normalise(x, own_.norm);
      hidden = pass.project(x, {}, {outward_})[0];
      const Level level = Level::best_of(
          pass.backend, clusters_ ? clustered_logits(pass, x) : own_.logits_of(pass.project(x, {}, {{own_.head}})[0]));
      tokens = level.tokens;
      return level;
    };
  }

 private:
  mx::array clustered_logits(const Pass& pass, const mx::array& x) const {
    const mx::array scores = mx::astype(pass.project(x, {}, {clusters_->centroids})[0], mx::float32);
    const mx::array none = mx::full({1, own_.shape.vocab_size}, -INFINITY, mx::float32);
    std::vector<mx::array> rows;
    for (int row = 0; row < x.shape(0); ++row) {
      const mx::array best = ops::top_tokens(pass.backend, ops::rows_of(scores, row, 1), clusters_->chosen);
      const mx::array ids = mx::flatten(mx::take(clusters_->members, best, 0));
      const mx::array logits =
          mx::matmul(ops::rows_of(x, row, 1), mx::transpose(ops::embed(pass.backend, own_.head, ids)));
      rows.push_back(mx::put_along_axis(none, mx::expand_dims(ids, 0), mx::astype(logits, mx::float32), 1));
    }
    return mx::concatenate(std::move(rows), 0);
  }

  const models::Decoder& model_;
  models::Decoder own_;
  const ops::Linear inward_, outward_;
  std::optional<Clusters> clusters_;
};

}  // namespace

std::unique_ptr<Head> build_gemma4_assistant(const HeadOrder& order) {
  const Json fixed = Json::parse(join(R"({"hidden_size_per_layer_input": 0, "tie_word_embeddings":)",
                                      order.config["tie_word_embeddings"].boolean_or(true) ? "true}" : "false}"),
                                 "config.json");
  const Json config = models::gemma4_config(fixed.with(order.config["text_config"]));
  order.require_same(order.config, "backbone_hidden_size", order.model.hidden);
  order.require_same(config, "vocab_size", order.model.shape.vocab_size);
  return std::make_unique<Assistant>(order, config);
}

}  // namespace mi::draft

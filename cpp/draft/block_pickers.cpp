#include "base/error.h"
#include "draft/block_parts.h"
#include "ops/sampling.h"

namespace mi::draft {
namespace {

// DSpark adds a low-rank term for the token before, and may say how sure it is.
Picker markov_picker(const HeadOrder& order, const Json& config, const std::string& prefix) {
  const int vocab = order.model.shape.vocab_size, rank = config["markov_rank"].size(layers::kMaxWidth);
  const auto table = order.loader.matrix(prefix + "markov_head.markov_w1", vocab, rank, {.share = 0});
  const ops::Linear term = order.loader.linear(prefix + "markov_head.markov_w2", vocab, rank, false, {true});
  const bool reads_token = config["confidence_head_with_markov"].boolean_or(true);
  std::optional<ops::Linear> judge;
  if (config["enable_confidence_head"].boolean_or(false)) {
    judge = order.loader.linear(prefix + "confidence_head.proj", 1, order.model.hidden + reads_token * rank, true,
                                {.exact = true});
  }
  return [=, backend = order.model.backend](const mx::array& hidden, const mx::array& logits, const mx::array& before) {
    const mx::array embedded = ops::embed(backend, table, before);
    Level level = Level::best_of(backend, logits + ops::project(backend, embedded, {term})[0]);
    if (!judge) return level;
    const mx::array features = reads_token ? mx::concatenate({hidden, embedded}, 1) : hidden;
    level.chances = mx::sigmoid(mx::astype(mx::flatten(ops::project(backend, features, {*judge})[0]), mx::float32));
    return level;
  };
}

// DFlash 2 scores how well each of the best few tokens follows the one before.
Picker selector_picker(const HeadOrder& order, const Json& config, const std::string& prefix) {
  const int vocab = order.model.shape.vocab_size, rank = config["selector_rank"].size(layers::kMaxWidth);
  const int count = config["selector_top_k"].size(vocab);
  const std::string path = prefix + "candidate_selector.";
  const auto firsts = order.loader.matrix(path + "predecessor_codebook", vocab, rank, {.share = 0});
  const auto seconds = order.loader.matrix(path + "successor_codebook", vocab, rank, {.share = 0});
  const ops::Linear context = order.loader.linear(path + "hidden_projection", rank, order.model.hidden, false, {true});
  return [=, backend = order.model.backend](const mx::array& hidden, const mx::array& logits, const mx::array& before) {
    std::vector<mx::array> best;
    for (int row = 0; row < logits.shape(0); ++row)
      best.push_back(ops::top_tokens(backend, ops::rows_of(logits, row, 1), count));
    const mx::array ids = mx::stack(best);
    const mx::array from = ops::embed(backend, firsts, before) * ops::project(backend, hidden, {context})[0];
    const mx::array to = mx::reshape(ops::embed(backend, seconds, mx::flatten(ids)), {-1, count, rank});
    const mx::array scores =
        mx::take_along_axis(logits, ids, 1) + mx::sum(mx::astype(mx::expand_dims(from, 1) * to, mx::float32), 2);
    return Level{logits, mx::flatten(mx::take_along_axis(ids, mx::argmax(scores, 1, true), 1)),
                 mx::max(mx::softmax(scores, 1), 1)};
  };
}

}  // namespace

Picker load_picker(const HeadOrder& order, const Json& config, const std::string& prefix) {
  if (is_dspark(config)) return markov_picker(order, config, prefix);
  if (config.has("selector_rank")) return selector_picker(order, config, prefix);
  return [backend = order.model.backend](const mx::array&, const mx::array& logits, const mx::array&) {
    return Level::best_of(backend, logits);
  };
}

}  // namespace mi::draft

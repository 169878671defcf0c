#include "decode/denoiser.h"

#include <cmath>
#include <numeric>

#include "ops/sampling.h"

namespace mi::decode {
namespace {

// Positions that are worked on together, and rows of the embedding that are expanded together. Both bound the memory.
constexpr int kSlice = 32, kEmbeddedRows = 2048;

}  // namespace

Denoiser::Denoiser(const models::LanguageModel& model, const DenoiserOptions& options)
    : model_(model),
      options_(options),
      vocab_(model.shape().vocab_size),
      noise_(options.seed),
      draws_(~options.seed),
      canvas_(model.shape().canvas) {}

void Denoiser::restart() {
  for (uint32_t& token : canvas_) token = noise();
  best_.clear();
  kept_.assign(canvas_.size(), false);
  expected_.reset();
  steps_left_ = options_.steps;
}

// Few tokens have any probability, and only their rows are read.
mx::array Denoiser::mean_embeddings(const mx::array& probabilities, const mx::array& used) const {
  std::vector<uint32_t> ids;
  for (int id = 0; id < vocab_; ++id) {
    if (used.data<bool>()[id]) ids.push_back(uint32_t(id));
  }
  // Padded, since a GPU prepares kernels for each new shape.
  const int count = int(ids.size()), rows = std::min(kEmbeddedRows, vocab_);
  ids.resize(round_up(count, rows));
  mx::array sum(0.0f);
  for (int first = 0; first < count; first += rows) {
    const mx::array own = ops::array_of(std::span(ids).subspan(first, rows));
    const mx::array weights =
        mx::where(mx::arange(first, first + rows) < count, mx::take(probabilities, own, 1), mx::array(0.0f));
    sum = sum + mx::matmul(weights, mx::astype(model_.embed(own), mx::float32));
    mx::async_eval(sum);
  }
  return sum;
}

void Denoiser::predict(const mx::array& scaled, std::vector<Prediction>& predictions,
                       std::vector<mx::array>& expected) {
  const ops::Backend& backend = model_.backend();
  const mx::array logs = scaled - mx::expand_dims(ops::log_sum_exp(backend, scaled), 1), probabilities = mx::exp(logs);
  const mx::array best = mx::argmax(scaled, 1), entropies = -mx::sum(probabilities * logs, 1);
  std::vector<mx::array> each;
  for (int row = 0; options_.temperature >= 1e-6f && row < scaled.shape(0); ++row) {
    each.push_back(
        ops::sample(backend, ops::rows_of(scaled, row, 1), {options_.temperature}, ops::uniform_of(draws_())));
  }
  const mx::array drawn = each.empty() ? best : mx::concatenate(std::move(each));
  const mx::array chances = mx::take_along_axis(probabilities, mx::expand_dims(drawn, 1), 1);
  const mx::array used = mx::max(probabilities, 0) >= 1 / cpu::kProbabilityUnit;
  mx::eval(best, entropies, drawn, chances, used);
  for (int row = 0; row < scaled.shape(0); ++row) {
    predictions.push_back({best.data<uint32_t>()[row], drawn.data<uint32_t>()[row], entropies.data<float>()[row],
                           chances.data<float>()[row]});
  }
  if (steps_left_ > 1) expected.push_back(mean_embeddings(probabilities, used));
}

void Denoiser::keep_by_entropy(std::span<const Prediction> predictions) {
  std::vector<int> order(predictions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int at) { return predictions[at].entropy; });
  double before = 0;
  for (const int at : order) {
    kept_[at] = before <= options_.entropy_bound;
    canvas_[at] = predictions[at].drawn;
    before += predictions[at].entropy;
  }
}

void Denoiser::keep_by_confidence(std::span<const Prediction> predictions) {
  int surest = -1;
  for (int at = 0; at < int(predictions.size()); ++at) {
    if (!kept_[at] && (surest < 0 || predictions[at].chance > predictions[surest].chance)) surest = at;
  }
  for (int at = 0; at < int(predictions.size()); ++at) {
    if (kept_[at]) continue;
    kept_[at] = at == surest || predictions[at].chance >= *options_.confidence;
    canvas_[at] = predictions[at].drawn;
  }
}

Denoiser::Outcome Denoiser::step(const mx::array& logits) {
  const float temperature =
      options_.coolest + (options_.hottest - options_.coolest) * float(steps_left_) / float(options_.steps);
  std::vector<Prediction> predictions;
  std::vector<mx::array> expected;
  for (int first = 0; first < logits.shape(0); first += kSlice)
    predict(ops::rows_of(logits, first, std::min(kSlice, logits.shape(0) - first)) / temperature, predictions,
            expected);

  std::vector<uint32_t> best;
  double entropy = 0;
  for (const Prediction& prediction : predictions) {
    best.push_back(prediction.best);
    entropy += prediction.entropy / double(predictions.size());
  }
  if (!std::isfinite(entropy)) return Outcome::not_finite;
  stable_ = best == best_ ? stable_ + 1 : 0;
  best_ = std::move(best);

  options_.confidence ? keep_by_confidence(predictions) : keep_by_entropy(predictions);
  for (size_t at = 0; at < canvas_.size(); ++at) {
    if (const uint32_t token = noise(); !kept_[at]) canvas_[at] = token;
  }
  const bool all_kept = options_.confidence && std::ranges::find(kept_, false) == kept_.end();
  if (--steps_left_ == 0 || all_kept || (stable_ >= options_.stable_steps && entropy < options_.final_entropy))
    return Outcome::settled;
  expected_ = mx::concatenate(std::move(expected), 0);
  expected_->eval();
  return Outcome::going;
}

}  // namespace mi::decode

#include "engine/session.h"

#include <algorithm>
#include <cmath>

#include "engine/tensors.h"
#include "ops/primitive.h"
#include "ops/sampling.h"

namespace mi::engine {

void Forward::start(const Setting& setting) {
  setting_ = &setting;
  const int vocab = setting.model->shape().vocab_size, rows = length() - first_wanted();
  require_in_vocabulary(spec_.tokens, vocab);
  // The result, and one step's share of it.
  const size_t bytes = sizeof(float) * vocab * (rows + std::min(rows, setting.plan->backend.max_step_tokens()));
  if (rows > 1) {
    setting.plan->budget->require([&] { return bytes; }, join("Keeping the logits of ", rows, " tokens"));
    charge_ = setting.plan->budget->charge(bytes);
  }
  result_ = ops::allocate(spec_.all_logits ? mx::Shape{rows, vocab} : mx::Shape{vocab}, mx::float32);

  Session& session = *spec_.session;
  if (!session.cache) session.cache.emplace(setting.plan);
  session.tokens.resize(spec_.keep);
  session.tokens.insert(session.tokens.end(), spec_.tokens.begin(), spec_.tokens.end());
  session.cache->rewind(spec_.keep);
}

void Forward::report(const Error& error) {
  // A call that fails leaves no trace, not even in the rounding of later ones.
  if (widened_) spec_.session->cache.emplace(setting_->plan);
  listener_->failed(error);
}

mx::array Forward::tokens(int count) const {
  return ops::array_of(std::span(spec_.session->tokens).subspan(queued(), count));
}

int Forward::logits_wanted(int count) const { return std::clamp(queued() + count - first_wanted(), 0, count); }

Readback Forward::advance(int, const std::optional<mx::array>& logits) {
  if (!logits) return {{}, [] {}};
  const mx::array rows = mx::contiguous(*logits), normalisers = ops::log_sum_exp(setting_->model->backend(), rows);
  return {{rows, normalisers}, [=, this, end = queued()] { accept(rows, normalisers, end); }};
}

void Forward::accept(const mx::array& logits, const mx::array& normalisers, int until) {
  const float* sums = normalisers.data<float>();
  if (!std::all_of(sums, sums + normalisers.size(), [](float sum) { return std::isfinite(sum); })) {
    if (!setting_->can_widen(cache())) return abandon(non_finite_logits());
    spec_.session->cache.emplace(setting_->wide_plan);
    widened_ = true;
    return;
  }
  const size_t first_row = until - logits.shape(0) - first_wanted();
  std::copy_n(logits.data<float>(), logits.size(), result_->data<float>() + first_row * logits.shape(1));
  if (until == length() && end()) listener_->done(tensor_of(*result_));
}

}  // namespace mi::engine

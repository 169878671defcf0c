#include "engine/session.h"

#include <algorithm>
#include <cmath>

#include "engine/tensors.h"
#include "ops/primitive.h"
#include "ops/sampling.h"

namespace mi::engine {

void Forward::start(const models::LanguageModel& model) {
  backend_ = &model.backend();
  const int vocab = model.shape().vocab_size, rows = length() - first_wanted();
  require_in_vocabulary(spec_.tokens, vocab);
  backend_->require_memory(sizeof(float) * rows * vocab, join("Keeping the logits of ", rows, " tokens"),
                           "Pass fewer tokens at a time.");
  result_ = ops::allocate(spec_.all_logits ? mx::Shape{rows, vocab} : mx::Shape{vocab}, mx::float32);

  Session& session = *spec_.session;
  if (!session.cache) session.cache.emplace(*backend_, model.shape().kv);
  session.tokens.resize(spec_.keep);
  session.tokens.insert(session.tokens.end(), spec_.tokens.begin(), spec_.tokens.end());
  session.cache->rewind(spec_.keep);
  queued_ = session.cache->length();
}

mx::array Forward::tokens(int count) const {
  return ops::array_of(std::span(spec_.session->tokens).subspan(queued_, count));
}

int Forward::logits_wanted(int count) const { return std::clamp(queued_ + count - first_wanted(), 0, count); }

Readback Forward::advance(int count, const std::optional<mx::array>& logits) {
  queued_ += count;
  if (!logits) return {{}, [] {}};
  const mx::array rows = mx::contiguous(*logits), normalisers = ops::log_sum_exp(*backend_, rows);
  return {{rows, normalisers}, [=, this] { accept(rows, normalisers); }};
}

void Forward::accept(const mx::array& logits, const mx::array& normalisers) {
  const float* sums = normalisers.data<float>();
  if (!std::all_of(sums, sums + normalisers.size(), [](float sum) { return std::isfinite(sum); })) {
    return fail(non_finite_logits());
  }
  std::copy_n(logits.data<float>(), logits.size(), result_->data<float>() + filled_);
  filled_ += logits.size();
  if (filled_ == result_->size() && end()) listener_->done(tensor_of(*result_));
}

}  // namespace mi::engine

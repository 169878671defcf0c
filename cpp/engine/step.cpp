#include "engine/step.h"

#include "engine/trace.h"

namespace mi::engine {

void Step::add(std::shared_ptr<Row> row, int count) {
  rows_.push_back(std::move(row));
  counts_.push_back(count);
}

void Step::launch(const models::LanguageModel& model) {
  models::Batch batch;
  batch.observe = trace_layers();
  std::vector<mx::array> tokens;
  std::vector<int> wanted;
  uint32_t end = 0;
  for (size_t i = 0; i < rows_.size(); ++i) {
    Request& request = *rows_[i]->request;
    tokens.push_back(request.tokens(counts_[i]));
    wanted.push_back(request.logits_wanted(counts_[i]));
    batch.segments.push_back(request.cache().extend(counts_[i]));
    request.describe(batch);
    end += counts_[i];
    for (uint32_t token = end - wanted[i]; token < end; ++token) batch.wanted.push_back(token);
  }
  const bool any_logits = !batch.wanted.empty();
  // Something must be evaluated for the caches to fill.
  if (!any_logits) batch.wanted.push_back(end - 1);

  const mx::Dtype dtype = rows_[0]->request->cache().plan()->backend.dtype;
  const mx::array hidden = model.forward(mx::astype(model.embed(mx::concatenate(std::move(tokens), 0)), dtype), batch);
  const mx::array last = any_logits ? model.logits(hidden) : hidden;
  if (!any_logits) outputs_.push_back(last);
  if (any_logits && batch.observe) batch.observe("logits", last);

  int first = 0;
  for (size_t i = 0; i < rows_.size(); first += wanted[i++]) {
    const auto logits = wanted[i] ? std::optional(ops::rows_of(last, first, wanted[i])) : std::nullopt;
    Readback readback = rows_[i]->request->advance(counts_[i], logits);
    outputs_.insert(outputs_.end(), readback.arrays.begin(), readback.arrays.end());
    deliveries_.push_back(std::move(readback.deliver));
  }
  mx::async_eval(outputs_);
}

void Step::collect() {
  if (empty()) return;
  mx::eval(outputs_);
  for (size_t i = 0; i < rows_.size(); ++i) {
    if (!rows_[i]->request->ended()) deliveries_[i]();
  }
}

void Step::abandon(const Error& error) {
  for (const auto& row : rows_) row->request->abandon(error);
}

}  // namespace mi::engine

#include "engine/step.h"

#include "engine/trace.h"
#include "gpu/runtime.h"
#include "ops/primitive.h"

namespace mi::engine {

void Step::add(std::shared_ptr<Row> row, int count) {
  rows_.push_back(std::move(row));
  counts_.push_back(count);
}

void Step::launch(const models::LanguageModel& model, bool at_once) {
  const ops::Eagerly eagerly;
  models::Batch batch;
  batch.observe = trace_layers();
  std::vector<mx::array> tokens;
  uint32_t end = 0;
  for (size_t i = 0; i < rows_.size(); ++i) {
    Request& request = *rows_[i]->request;
    tokens.push_back(request.tokens(counts_[i]));
    wanted_.push_back(request.logits_wanted(counts_[i]));
    const size_t first_segment = batch.segments.size();
    for (const auto [cache, count] : request.shares(counts_[i])) batch.segments.push_back(cache->extend(count));
    request.describe(batch);
    // If there are several, they all lie past the prompt.
    for (size_t own = first_segment; rows_[i]->media && own < batch.segments.size(); ++own)
      rows_[i]->media->describe(batch.segments[own], int(end), batch.inserts);
    if (request.adapter) batch.adapted.push_back({request.adapter.get(), int(end), counts_[i]});
    end += counts_[i];
    for (uint32_t token = end - wanted_[i]; token < end; ++token) batch.wanted.push_back(token);
  }
  const bool any_logits = !batch.wanted.empty();
  // Something must be evaluated for the caches to fill.
  if (!any_logits) batch.wanted.push_back(end - 1);

  plan_ = rows_[0]->request->cache().plan();
  // The host may not read what eager kernels give, as a cluster and an observer do.
  const bool eager = plan_->backend.launches_eagerly(int(end)) && !plan_->mirrored && !batch.observe;
  const gpu::Runtime::Eagerly on_gpu(eager ? plan_->backend.shaders : nullptr);
  batch.tokens = mx::concatenate(std::move(tokens), 0);
  mx::array embedded =
      models::splice(mx::astype(model.embed(*batch.tokens), plan_->backend.dtype), batch.inserts,
                     [](const models::Insert& insert, const mx::array&) { return insert.features[0]; });
  // Or all the layers would be lazy.
  if (!plan_->backend.plain) embedded.eval();
  if (eager) mx::async_eval(embedded);
  const mx::array hidden = model.forward(embedded, batch);
  result_ = any_logits ? model.logits(hidden) : hidden;
  if (eager) result_ = mx::copy(*result_);
  if (any_logits && batch.observe) batch.observe("logits", *result_);
  if (at_once) mx::async_eval(*result_);
}

void Step::choose() {
  if (empty()) return;
  const ops::Eagerly eagerly;
  outputs_.push_back(*result_);
  int first = 0;
  for (size_t i = 0; i < rows_.size(); first += wanted_[i++]) {
    Request& request = *rows_[i]->request;
    // The step before may have ended it, or made it start again with a wider cache.
    if (request.ended() || request.cache().plan() != plan_) {
      deliveries_.push_back([] {});
      continue;
    }
    const auto logits = wanted_[i] ? std::optional(ops::rows_of(*result_, first, wanted_[i])) : std::nullopt;
    Readback readback = request.advance(counts_[i], logits);
    outputs_.insert(outputs_.end(), readback.arrays.begin(), readback.arrays.end());
    deliveries_.push_back(std::move(readback.deliver));
  }
  mx::async_eval(outputs_);
}

void Step::collect() {
  if (empty()) return;
  mx::eval(outputs_);
  for (size_t i = 0; i < rows_.size(); ++i) {
    try {
      if (!rows_[i]->request->ended()) deliveries_[i]();
    } catch (const Error& error) {
      // One of ours concerns that request alone. One of MLX's may have spoilt the whole step.
      rows_[i]->request->fail(error);
    }
  }
}

void Step::abandon(const Error& error) {
  for (const auto& row : rows_) row->request->abandon(error);
}

}  // namespace mi::engine

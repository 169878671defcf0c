#include "engine/step.h"

namespace mi::engine {

void Step::add(std::shared_ptr<Request> request, int count) {
  try {
    const ops::Segment segment = request->cache().extend(count);
    rows_.push_back({request, segment, {}});
  } catch (...) {
    request->fail(Error::current());
  }
}

void Step::launch(const models::LanguageModel& model) {
  models::Batch batch;
  std::vector<mx::array> tokens;
  uint32_t end = 0;
  for (const Row& row : rows_) {
    const int count = row.segment.count;
    batch.segments.push_back(row.segment);
    tokens.push_back(row.request->tokens(count));
    row.request->describe(batch);
    end += count;
    for (uint32_t token = end - row.request->logits_wanted(count); token < end; ++token) batch.wanted.push_back(token);
  }
  const bool any_logits = !batch.wanted.empty();
  // Something must be evaluated for the caches to fill.
  if (!any_logits) batch.wanted.push_back(end - 1);

  const mx::array hidden = model.forward(model.embed(mx::concatenate(std::move(tokens), 0)), batch);
  const mx::array last = any_logits ? model.logits(hidden) : hidden;
  if (!any_logits) outputs_.push_back(last);

  int first = 0;
  for (Row& row : rows_) {
    const int wanted = row.request->logits_wanted(row.segment.count);
    const auto logits = wanted ? std::optional(ops::rows_of(last, first, wanted)) : std::nullopt;
    Readback readback = row.request->advance(row.segment.count, logits);
    outputs_.insert(outputs_.end(), readback.arrays.begin(), readback.arrays.end());
    row.deliver = std::move(readback.deliver);
    first += wanted;
  }
  mx::async_eval(outputs_);
}

void Step::collect() {
  mx::eval(outputs_);
  for (const Row& row : rows_) {
    if (!row.request->ended()) row.deliver();
  }
}

void Step::abandon(const Error& error) {
  for (const Row& row : rows_) {
    row.request->cache().clear();
    row.request->fail(error);
  }
}

}  // namespace mi::engine

#include "engine/warm_up.h"

#include <numeric>

#include "cache/kv_cache.h"
#include "ops/sampling.h"

namespace mi::engine {

void warm_up(const models::LanguageModel& model, std::shared_ptr<const ops::KvPlan> plan, int tokens) {
  constexpr int kMostLogits = 9;
  cache::KvCache cache(std::move(plan));
  std::vector<uint32_t> ids(tokens), wanted(std::min(tokens, kMostLogits));
  std::iota(wanted.begin(), wanted.end(), tokens - int(wanted.size()));
  models::Batch batch{{cache.extend(tokens)}, wanted};
  batch.tokens = ops::array_of(ids);
  const mx::array logits = model.logits(model.forward(model.embed(*batch.tokens), batch));
  mx::eval(ops::sample(model.backend(), ops::rows_of(logits, 0, 1), {}, 0));
}

}  // namespace mi::engine

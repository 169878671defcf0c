#pragma once

#include "base/folder.h"
#include "cache/options.h"
#include "draft/head.h"

namespace mi::draft {

struct DraftSpec {
  enum class Kind { none, ngram, mtp, folder };

  Kind kind = Kind::none;
  Folder folder = "";
  // 0 lets the gate choose.
  int depth = 0;
  bool tree = false;
  // Or else it is the default, which serves only greedy replies with our CPU kernels.
  bool asked = true;
};

// What a drafter is to serve.
struct Target {
  const Folder& folder;
  const Json& config;
  weights::Loader& loader;
  weights::Precision quantize;
  int context_length;
  const cache::CacheOptions& cache;
};

// A drafter on its way to being loaded.
class DrafterPlan {
 public:
  // Builds it from headers, and leaves its weights for the target's loader to read. It may replace the model by one
  // that also feeds the drafter. Throws if the two do not go together.
  DrafterPlan(const DraftSpec& spec, const Target& target, std::unique_ptr<models::LanguageModel>& model);

  size_t weight_bytes() const { return weight_bytes_; }
  // Null unless it is one.
  const Head* head() const { return head_.get(); }
  // Of a step of a second model.
  size_t values_per_token() const { return second_ ? second_->shape().values_per_token : 0; }
  // Once the weights are read. Null if there is none.
  std::unique_ptr<Drafter> finish(const models::LanguageModel& model, std::shared_ptr<ops::Budget> budget);

 private:
  void build(const DraftSpec& spec, const Target& target, std::unique_ptr<models::LanguageModel>& model);

  bool looks_up_;
  size_t weight_bytes_ = 0;
  std::shared_ptr<const Head> head_;
  std::unique_ptr<models::LanguageModel> second_;
  std::optional<ops::KvPlan> second_cache_;
};

}  // namespace mi::draft

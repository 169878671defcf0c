#pragma once

#include <atomic>

#include "cluster/spec.h"
#include "cluster/step_plan.h"
#include "models/decoder.h"

namespace mi::cluster {

// One rank's part of a decoder, and of each step. Any error in a step leaves the ranks at odds for good.
class Stage {
 public:
  // It frees the layers outside the range.
  Stage(const Spec& spec, models::Decoder decoder, Range layers);

  const models::Decoder& decoder() const { return decoder_; }

  // On rank 0: LanguageModel::forward. The others must be in `follow`. It waits for the result.
  mx::array lead(mx::array x, const models::Batch& batch, ops::Journal& journal);
  // On rank 0: makes their `follow` return false. MLX spins while it waits for a peer, so idle ranks wait elsewhere.
  void rest();
  // On the others: waits for a step, and runs it.
  bool follow(const std::shared_ptr<const ops::KvPlan>& plan);

  // Callable from any thread. A step counts once it has begun, and again when it has ended.
  size_t half_steps() const { return half_steps_; }

 private:
  Words spread(Words plan) const;
  mx::array spread(const mx::array& values) const;
  mx::array run(mx::array x, const models::Batch& batch) const;

  Spec spec_;
  models::Decoder decoder_;
  Range layers_;
  int last_writer_;
  std::optional<Mirror> mirror_;
  bool broken_ = false;
  std::atomic<size_t> half_steps_ = 0;
};

// The whole model, as rank 0's runner sees it. `journal` is that of its caches.
std::unique_ptr<models::LanguageModel> model_of(std::shared_ptr<Stage> stage, std::shared_ptr<ops::Journal> journal);

}  // namespace mi::cluster

#include "engine/beam_generation.h"

namespace mi::engine {

BeamGeneration::BeamGeneration(GenerationSpec spec, decode::BeamOptions options, std::shared_ptr<BeamListener> listener)
    : Branching(std::move(spec.prompt), std::move(spec.turn_ends)),
      spec_(std::move(spec)),
      options_(std::move(options)),
      listener_(std::move(listener)) {}

void BeamGeneration::start(const Setting& setting) {
  clock_.start(int(prompt().size()));
  complete_rules(spec_, setting.model->shape().vocab_size);
  Branching::start(setting);
}

void BeamGeneration::begin() { clock_.begin(cache().length()); }

void BeamGeneration::restart() {
  search_.emplace(decode::BeamSearch::Setup{model().backend(), options_, spec_.sampler, spec_.rules, prompt(),
                                            spec_.max_tokens, model().shape().vocab_size});
}

void BeamGeneration::prefilled() { listener_->progress(clock_.progress(cache().length(), std::nullopt)); }

Readback BeamGeneration::use(const mx::array& logits) {
  const std::vector<mx::array> ranked = search_->rank(logits);
  return {ranked, [this, ranked] { choose(ranked); }};
}

void BeamGeneration::choose(const std::vector<mx::array>& ranked) {
  auto steps = search_->choose(ranked);
  if (!steps) return handle_non_finite();
  steps_ = std::move(*steps);
  std::vector<Branch> next;
  for (const auto& [parent, token] : steps_)
    next.push_back({branched() ? branches_[parent].cache : cache(), {&token, 1}});
  branches_ = std::move(next);
  if (branched()) return;
  std::vector<decode::Hypothesis> finished = search_->finished();
  if (finished.empty()) return fail(decode::no_token_allowed());
  if (end()) listener_->done(std::move(finished));
}

}  // namespace mi::engine

#pragma once

#include "decode/beams.h"
#include "engine/branching.h"
#include "engine/generation.h"

namespace mi::engine {

// Its progress is that of the prompt. The result is best first, and not empty.
using BeamListener = Listener<GenerationProgress, std::vector<decode::Hypothesis>>;

// Each beam has a fork of its parent's cache.
class BeamGeneration : public Branching {
 public:
  BeamGeneration(GenerationSpec spec, decode::BeamOptions options, std::shared_ptr<BeamListener> listener);

  void start(const Setting& setting) override;
  void begin() override;
  bool decoding() const override { return branched(); }
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override { listener_->failed(error); }
  void restart() override;
  Readback use(const mx::array& logits) override;
  void prefilled() override;
  void choose(const std::vector<mx::array>& ranked);

  GenerationSpec spec_;
  const decode::BeamOptions options_;
  std::shared_ptr<BeamListener> listener_;
  std::optional<decode::BeamSearch> search_;
  std::vector<decode::BeamSearch::Step> steps_;
  PrefillClock clock_;
};

}  // namespace mi::engine

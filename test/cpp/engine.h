#pragma once

// The engine, driven as the binding drives it.

#include <atomic>
#include <future>

#include "check.h"
#include "engine/beam_generation.h"
#include "engine/load.h"
#include "engine/scoring.h"
#include "engine/session.h"
#include "engine/thread.h"

namespace mi::test {

template <class Progress, class Result>
class Collector : public engine::Listener<Progress, Result> {
 public:
  bool cancelled() const override { return cancel; }
  void progress(Progress progress) override {
    reports.push_back(std::move(progress));
    if (reports.size() == cancel_after) cancel = true;
  }
  void done(Result result) override { promise_.set_value(std::move(result)); }
  void failed(const Error& error) override { promise_.set_exception(std::make_exception_ptr(error)); }

  Result wait() { return promise_.get_future().get(); }

  std::atomic<bool> cancel = false;
  size_t cancel_after = 0;
  std::vector<Progress> reports;

 private:
  std::promise<Result> promise_;
};

struct Reply : Collector<engine::GenerationProgress, engine::GenerationEnd> {
  std::vector<uint32_t> tokens() {
    wait();
    return drawn();
  }

  std::vector<uint32_t> drawn() const {
    std::vector<uint32_t> drawn;
    for (const auto& report : reports) {
      if (report.choice) drawn.push_back(report.choice->token);
    }
    return drawn;
  }
};

// Makes the next load use this backend.
inline engine::WeightsSpec spec_for(const ops::Backend& backend, const std::string& folder,
                                    weights::Precision quantize = {}) {
  setenv("MLX_INFERENCE_KERNELS", backend.kernels_name().c_str(), 1);
  return {folder, backend.is_gpu() ? ops::DeviceChoice::gpu : ops::DeviceChoice::cpu, 2, quantize};
}

inline engine::LoadedModel load(engine::LoadSpec spec) {
  const auto listener = std::make_shared<Collector<engine::LoadProgress, engine::LoadedModel>>();
  engine::load_model(std::move(spec), listener);
  return listener->wait();
}

using Media = std::vector<std::shared_ptr<const media::Item>>;

template <class Request, class... Arguments>
void submit(const std::shared_ptr<engine::Runner>& runner, Media media, Arguments... arguments) {
  engine::post([=] {
    const auto request = std::make_shared<Request>(arguments...);
    request->media = media;
    runner->submit(request);
  });
}

inline std::shared_ptr<Reply> generate(const std::shared_ptr<engine::Runner>& runner, engine::GenerationSpec spec,
                                       size_t cancel_after = 0, Media media = {}) {
  const auto reply = std::make_shared<Reply>();
  reply->cancel_after = cancel_after;
  submit<engine::Generation>(runner, media, spec, reply);
  return reply;
}

using Beams = Collector<engine::GenerationProgress, std::vector<decode::Hypothesis>>;

inline std::shared_ptr<Beams> search(const std::shared_ptr<engine::Runner>& runner, engine::GenerationSpec spec,
                                     decode::BeamOptions options, Media media = {}) {
  const auto beams = std::make_shared<Beams>();
  submit<engine::BeamGeneration>(runner, media, spec, options, beams);
  return beams;
}

inline auto score(const std::shared_ptr<engine::Runner>& runner, engine::ScoringSpec spec, Media media = {}) {
  const auto scores = std::make_shared<Collector<engine::Nothing, std::vector<double>>>();
  submit<engine::Scoring>(runner, media, spec, scores);
  return scores;
}

inline std::vector<uint32_t> tokens_of(const decode::Hypothesis& beam) {
  std::vector<uint32_t> tokens;
  for (const decode::Choice& choice : beam.choices) tokens.push_back(choice.token);
  return tokens;
}

// For the tiny models: each byte, then the pairs of "abcdef", then tokens without bytes.
inline std::shared_ptr<grammar::Vocabulary> tiny_vocabulary(int size = 301) {
  std::vector<uint8_t> bytes;
  std::vector<uint32_t> offsets{0};
  for (int id = 0; id < 256 + 36; ++id) {
    if (id >= 256) bytes.push_back('a' + (id - 256) / 6);
    bytes.push_back(id < 256 ? id : 'a' + (id - 256) % 6);
    offsets.push_back(uint32_t(bytes.size()));
  }
  return std::make_shared<grammar::Vocabulary>(bytes, offsets, size);
}

inline grammar::Grammar compile(grammar::Vocabulary& vocabulary, const std::string& ebnf) {
  return vocabulary.compile(
      join(R"({"type": "structural_tag", "format": {"type": "grammar", "grammar": )", json_quote(ebnf), "}}"));
}

inline std::vector<float> forward(const std::shared_ptr<engine::Runner>& runner, engine::ForwardSpec spec) {
  const auto listener = std::make_shared<Collector<engine::Nothing, tensor::Tensor>>();
  engine::post([=] { runner->submit(std::make_shared<engine::Forward>(spec, listener)); });
  const tensor::Tensor logits = listener->wait();
  return {logits.value().data<float>(), logits.value().data<float>() + logits.value().size()};
}

}  // namespace mi::test

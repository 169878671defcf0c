#pragma once

// The engine, driven as the binding drives it.

#include <atomic>
#include <future>

#include "check.h"
#include "engine/generation.h"
#include "engine/load.h"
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

inline std::shared_ptr<Reply> generate(const std::shared_ptr<engine::Runner>& runner, engine::GenerationSpec spec,
                                       size_t cancel_after = 0) {
  const auto reply = std::make_shared<Reply>();
  reply->cancel_after = cancel_after;
  engine::post([=] { runner->submit(std::make_shared<engine::Generation>(spec, reply)); });
  return reply;
}

inline std::vector<float> forward(const std::shared_ptr<engine::Runner>& runner, engine::ForwardSpec spec) {
  const auto listener = std::make_shared<Collector<engine::Nothing, tensor::Tensor>>();
  engine::post([=] { runner->submit(std::make_shared<engine::Forward>(spec, listener)); });
  const tensor::Tensor logits = listener->wait();
  return {logits.value().data<float>(), logits.value().data<float>() + logits.value().size()};
}

}  // namespace mi::test

#pragma once

#include <deque>

#include "engine/scheduler.h"
#include "engine/session.h"
#include "engine/step.h"

namespace mi::engine {

struct RunnerLimits {
  size_t max_concurrency = 8, max_queue = 10'000;
};

// A loaded model and its requests. They join and leave between steps. Call it on the engine thread only.
class Runner : public std::enable_shared_from_this<Runner> {
 public:
  Runner(std::unique_ptr<models::LanguageModel> model, RunnerLimits limits);

  void submit(std::shared_ptr<Request> request);
  // So that `dispose` frees the session's cache too.
  void adopt(const std::shared_ptr<Session>& session);
  // Fails every request with DISPOSED, waits for the device, and frees the model. Safe to repeat.
  void dispose();

 private:
  void turn();
  void admit();
  void run_step();
  void drop_cancelled(std::deque<std::shared_ptr<Request>>& requests);

  std::unique_ptr<models::LanguageModel> model_;
  RunnerLimits limits_;
  Pacer pacer_;
  std::deque<std::shared_ptr<Request>> waiting_, active_;
  std::vector<std::weak_ptr<Session>> sessions_;
  // A decoding step that is queued, and not yet read.
  Step in_flight_;
  bool turn_posted_ = false;
};

}  // namespace mi::engine

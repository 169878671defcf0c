#include "engine/runner.h"

#include <algorithm>
#include <chrono>

#include "engine/thread.h"

namespace mi::engine {
namespace {

// Attention runs in floats, so each of its multiply-adds takes longer than one of a quantized product.
constexpr double kAttentionCost = 3;

}  // namespace

Runner::Runner(std::unique_ptr<models::LanguageModel> model, RunnerLimits limits)
    : model_(std::move(model)), limits_(limits), pacer_(model_->backend().assumed_speed()) {}

void Runner::submit(std::shared_ptr<Request> request) {
  if (!model_) return request->fail(disposal());
  const auto full = [&] { return active_.size() + waiting_.size() >= limits_.max_concurrency + limits_.max_queue; };
  if (full()) {
    drop_cancelled(active_);
    drop_cancelled(waiting_);
  }
  if (full()) {
    return request->fail({Code::queue_full, "The model has ", limits_.max_concurrency, " calls running and ",
                          limits_.max_queue, " waiting. Try again later, or load it with a larger maxQueue."});
  }
  waiting_.push_back(std::move(request));
  if (!std::exchange(turn_posted_, true)) post([self = shared_from_this()] { self->turn(); });
}

void Runner::adopt(const std::shared_ptr<Session>& session) {
  std::erase_if(sessions_, [](const auto& known) { return known.expired(); });
  sessions_.push_back(session);
}

void Runner::dispose() {
  if (!model_) return;
  ops::drain(model_->backend());
  in_flight_ = {};
  for (auto* requests : {&active_, &waiting_}) {
    for (const auto& request : std::exchange(*requests, {})) request->fail(disposal());
  }
  for (const auto& known : std::exchange(sessions_, {})) {
    if (const auto session = known.lock()) *session = {};
  }
  model_.reset();
  mx::clear_cache();
}

void Runner::drop_cancelled(std::deque<std::shared_ptr<Request>>& requests) {
  std::erase_if(requests, [](const auto& request) {
    if (request->cancelled()) request->fail(cancellation());
    return request->ended();
  });
}

void Runner::admit() {
  drop_cancelled(active_);
  drop_cancelled(waiting_);
  while (active_.size() < limits_.max_concurrency && !waiting_.empty()) {
    const std::shared_ptr<Request> request = std::move(waiting_.front());
    waiting_.pop_front();
    try {
      request->start(*model_);
      active_.push_back(request);
    } catch (...) {
      request->fail(Error::current());
    }
  }
}

void Runner::turn() {
  if (model_) {
    model_->backend().activate();
    admit();
    run_step();
    drop_cancelled(active_);
  }
  turn_posted_ = !active_.empty() || !waiting_.empty() || !in_flight_.empty();
  if (turn_posted_) post([self = shared_from_this()] { self->turn(); });
}

void Runner::run_step() {
  const ops::Backend& backend = model_->backend();
  const models::ModelShape shape = model_->shape();
  std::vector<Demand> demands;
  for (const auto& request : active_) {
    const double attention = kAttentionCost * shape.work_per_position * request->cache().length();
    demands.push_back({request->ready_tokens(), request->decoding(), shape.work_per_token + attention});
  }
  const std::vector<int> granted = plan_step(demands, {backend.max_step_tokens(), pacer_.work()},
                                             [&](int tokens) { return backend.chunk_size(tokens); });
  Step step;
  double work = 0;
  bool prefills = false;
  for (size_t i = 0; i < granted.size(); ++i) {
    if (!granted[i]) continue;
    step.add(active_[i], granted[i]);
    work += granted[i] * demands[i].work;
    prefills |= !demands[i].decoding;
  }

  try {
    const auto started = std::chrono::steady_clock::now();
    if (!step.empty()) step.launch(*model_);
    if (!in_flight_.empty()) in_flight_.collect();
    in_flight_ = {};
    if (step.empty()) return;
    if (backend.runs_ahead() && !prefills) {
      in_flight_ = std::move(step);
      return;
    }
    step.collect();
    if (prefills)
      pacer_.record(work, std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count());
  } catch (...) {
    // MLX may report one step's error in the other, and an array that failed to evaluate holds garbage.
    const Error error = Error::current();
    ops::drain(backend);
    std::exchange(in_flight_, {}).abandon(error);
    step.abandon(error);
  }
}

}  // namespace mi::engine

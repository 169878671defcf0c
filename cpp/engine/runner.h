#pragma once

#include <chrono>
#include <deque>

#include "cache/session_file.h"
#include "engine/prefixes.h"
#include "engine/scheduler.h"
#include "engine/speculator.h"
#include "engine/step.h"
#include "weights/expert_store.h"

namespace mi::engine {

struct RunnerLimits {
  size_t max_concurrency = 8, max_queue = 10'000;
};

struct RunnerSetup {
  std::shared_ptr<const ops::KvPlan> plan;
  RunnerLimits limits = {};
  PrefixOptions prefixes = {};
  std::shared_ptr<cache::PageFiles> files = nullptr;
  cache::ModelIdentity identity = {};
  int context_length = 0;
  weights::Targets targets = {};
  std::shared_ptr<const weights::ExpertStats> experts = nullptr;
  // Whether steps are kept short. If each has to read the experts from disk, shorter ones are hardly sooner over.
  bool paced = true;
  draft::DraftSpec draft = {};
};

struct RunnerStats {
  size_t active_requests, memory_bytes, prefix_bytes;
  // Items that have been through an encoder.
  size_t encoded_media;
};

// A loaded model and its requests. They join and leave between steps. Call it on the engine thread only.
class Runner : public std::enable_shared_from_this<Runner> {
 public:
  Runner(std::unique_ptr<models::LanguageModel> model, RunnerSetup setup, std::unique_ptr<draft::Drafter> drafter = {},
         std::vector<media::Source> encoders = {});
  ~Runner();

  void submit(std::shared_ptr<Request> request);
  // Lets requests start from the session's cache, and lets a lack of memory, or `dispose`, free it.
  void adopt(const std::shared_ptr<cache::Sequence>& session);
  // Lets `dispose` free the adapter.
  void mount(const std::shared_ptr<weights::Adapter>& adapter);
  // Fails its requests with DISPOSED, and frees it. Safe to repeat.
  void unmount(weights::Adapter& adapter);
  // Fails every request with DISPOSED, waits for the device, and frees the model. Safe to repeat.
  void dispose();

  bool disposed() const { return !model_; }
  // These two may be called from any thread.
  const RunnerSetup& setup() const { return setup_; }
  RunnerStats stats() const { return {active_count_, setup_.plan->budget->used(), prefix_bytes_, encoded_count_}; }

 private:
  void wake();
  void turn();
  void admit();
  void drop_ended();
  // Returns whether any row got a draft.
  bool speculate();
  std::vector<Demand> demands();
  std::vector<size_t> order_of(const std::vector<int>& granted) const;
  void run_step(bool drafts, bool encodes);
  void trim_if_idle();
  void collect(Step step);
  void recover(const Error& error);
  void publish_stats();
  std::vector<std::shared_ptr<cache::Sequence>> sessions();

  // In runner_memory.cpp.
  void prepare_rows();
  void find_prefixes();
  bool make_room(size_t index, const std::function<size_t()>& needs, const char* what = nullptr);
  bool reserve(size_t index);
  bool release(ops::Spare kind);
  void set_stepping(bool stepping);

  // In runner_media.cpp.
  bool reserve_media(size_t index);
  // Returns whether any row waited for an encoder.
  bool encode_slice();
  void fit_features();

  std::unique_ptr<models::LanguageModel> model_;
  const RunnerSetup setup_;
  Setting setting_;
  Pacer pacer_;
  std::optional<Speculator> speculator_;
  std::optional<Prefixes> prefixes_;
  std::optional<MediaStore> media_;
  std::deque<std::shared_ptr<Request>> waiting_;
  // Oldest first.
  std::vector<std::shared_ptr<Row>> rows_;
  std::vector<std::weak_ptr<cache::Sequence>> sessions_;
  std::vector<std::weak_ptr<weights::Adapter>> adapters_;
  // A decoding step that is queued, and not yet read.
  Step in_flight_;
  size_t steps_ = 0, slices_ = 0;
  std::chrono::steady_clock::time_point encoders_rest_until_;
  bool turn_posted_ = false, stepping_ = false, wide_turn_ = false;
  std::atomic<size_t> active_count_ = 0, prefix_bytes_ = 0, encoded_count_ = 0;
};

}  // namespace mi::engine

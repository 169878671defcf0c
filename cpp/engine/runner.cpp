#include "engine/runner.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "cache/options.h"
#include "engine/thread.h"

namespace mi::engine {
namespace {

// Attention runs in floats, so each of its multiply-adds takes longer than one of a quantized product.
constexpr double kAttentionCost = 3;
constexpr size_t kKeptRoom = size_t(2) << 30;

bool has_ended(Request& request) {
  if (request.adapter && request.adapter->changes.empty())
    request.fail({Code::disposed, "The adapter has been disposed of. Load it again."});
  if (request.cancelled()) request.fail(cancellation());
  return request.ended();
}

}  // namespace

Runner::Runner(std::unique_ptr<models::LanguageModel> model, RunnerSetup setup, std::unique_ptr<draft::Drafter> drafter,
               std::vector<media::Source> encoders)
    : model_(std::move(model)),
      setup_(std::move(setup)),
      setting_{model_.get(), setup_.plan, cache::widen(*setup_.plan), drafter != nullptr,
               drafter && setup_.draft.asked},
      pacer_(model_->backend().assumed_speed()) {
  if (drafter) speculator_.emplace(std::move(drafter), setup_.draft);
  media_.emplace(std::move(encoders), setup_.plan->budget, setup_.prefixes.shared, setup_.files != nullptr);
  setup_.plan->budget->release = [this](ops::Spare kind) { return release(kind); };
}

Runner::~Runner() { setup_.plan->budget->release = nullptr; }

void Runner::submit(std::shared_ptr<Request> request) {
  if (!model_) return request->fail(disposal());
  const auto [max_concurrency, max_queue] = setup_.limits;
  const size_t places = max_concurrency + max_queue;
  if (rows_.size() + waiting_.size() >= places) drop_ended();
  if (rows_.size() + waiting_.size() >= places) {
    return request->fail({Code::queue_full, "The model has ", max_concurrency, " calls running and ", max_queue,
                          " waiting. Try again later, or load it with a larger maxQueue."});
  }
  if (!prefixes_) {
    prefixes_.emplace(setup_.plan, setup_.prefixes, setup_.files, setup_.identity.fingerprint,
                      [weak = weak_from_this()] {
                        post([weak] {
                          if (const auto self = weak.lock()) self->wake();
                        });
                      });
  }
  waiting_.push_back(std::move(request));
  wake();
}

void Runner::wake() {
  if (!std::exchange(turn_posted_, true)) post([self = shared_from_this()] { self->turn(); });
}

void Runner::adopt(const std::shared_ptr<cache::Sequence>& session) {
  std::erase_if(sessions_, [](const auto& known) { return known.expired(); });
  sessions_.push_back(session);
}

std::vector<std::shared_ptr<cache::Sequence>> Runner::sessions() {
  std::vector<std::shared_ptr<cache::Sequence>> live;
  for (const auto& known : sessions_) {
    if (auto session = known.lock()) live.push_back(std::move(session));
  }
  return live;
}

void Runner::mount(const std::shared_ptr<weights::Adapter>& adapter) {
  std::erase_if(adapters_, [](const auto& known) { return known.expired(); });
  adapters_.push_back(adapter);
}

void Runner::unmount(weights::Adapter& adapter) {
  // A step that is running may still read it.
  if (model_) ops::drain(model_->backend());
  adapter = {};
  drop_ended();
}

void Runner::dispose() {
  if (!model_) return;
  ops::drain(model_->backend());
  in_flight_ = {};
  for (const auto& row : rows_) row->request->fail(disposal());
  drop_ended();
  for (const auto& request : std::exchange(waiting_, {})) request->fail(disposal());
  for (const auto& session : sessions()) *session = {};
  for (const auto& known : adapters_) {
    if (const auto adapter = known.lock()) *adapter = {};
  }
  prefixes_.reset();
  media_.reset();
  speculator_.reset();
  model_.reset();
  set_stepping(false);
  mx::clear_cache();
}

void Runner::publish_stats() {
  active_count_ =
      std::count_if(rows_.begin(), rows_.end(), [](const auto& row) { return row->running && !row->request->ended(); });
  if (!prefixes_) return void(prefix_bytes_ = 0);
  fit_features();
  prefix_bytes_ = prefixes_->memory().bytes() + media_->kept_bytes();
  encoded_count_ = media_->encoded_count();
}

void Runner::drop_ended() {
  for (const auto& row : rows_) {
    if (!has_ended(*row->request)) continue;
    prefixes_->leave(*row);
    row->media.reset();
  }
  std::erase_if(rows_, [](const auto& row) { return row->request->ended(); });
  std::erase_if(waiting_, [](const auto& request) { return has_ended(*request); });
}

void Runner::admit() {
  while (rows_.size() < setup_.limits.max_concurrency && !waiting_.empty()) {
    const auto row = std::make_shared<Row>(Row{std::move(waiting_.front())});
    waiting_.pop_front();
    try {
      row->request->start(setting_);
      if (row->request->adapter) row->request->sequence()->adapter = row->request->adapter->digest;
      if (!row->request->media.empty()) row->media.emplace(*media_, *row->request, *model_);
    } catch (...) {
      row->request->fail(Error::current());
      continue;
    }
    // Before the caller hears of the end, so that its next call finds the prefix, and its stats are up to date.
    row->request->on_end = [this, own = row.get()] {
      prefixes_->keep(*own);
      if (own->media) own->media->release();
      publish_stats();
    };
    rows_.push_back(row);
  }
}

void Runner::turn() {
  turn_posted_ = false;
  if (!model_) return;
  model_->backend().activate();
  drop_ended();
  admit();
  try {
    const bool drafts = speculate();
    prepare_rows();
    publish_stats();
    run_step(drafts, encode_slice());
    trim_if_idle();
  } catch (...) {
    recover(Error::current());
  }
  const bool reading = std::any_of(rows_.begin(), rows_.end(), [](const auto& row) { return row->fetch != nullptr; });
  const size_t before = rows_.size();
  drop_ended();
  publish_stats();
  if (rows_.empty()) set_stepping(false);
  // If nothing can move until some pages have been read, their arrival wakes the runner.
  const bool stalled = reading && !stepping_ && rows_.size() == before;
  if (!in_flight_.empty() || (!stalled && !(rows_.empty() && waiting_.empty()))) wake();
}

bool Runner::speculate() {
  if (!speculator_ || !(in_flight_.empty() || speculator_->is_due(rows_))) return false;
  collect(std::exchange(in_flight_, {}));
  return speculator_->propose(rows_);
}

std::vector<Demand> Runner::demands() {
  const models::ModelShape shape = model_->shape();
  const auto is_ready = [&](const Row& row, bool wide) {
    return row.ready && !row.request->ended() && (row.request->cache().plan() != setup_.plan) == wide;
  };
  // A step has one float type, so rows that had to be widened take turns with the others.
  if (std::any_of(rows_.begin(), rows_.end(), [&](const auto& row) { return is_ready(*row, !wide_turn_); }))
    wide_turn_ = !wide_turn_;
  std::vector<Demand> demands;
  for (const auto& row : rows_) {
    Request& request = *row->request;
    const double attention = kAttentionCost * shape.work_per_position * request.cache().length();
    demands.push_back({is_ready(*row, wide_turn_) ? row->step_limit() : 0, request.decoding(),
                       shape.work_per_token + attention, request.runs_alone()});
  }
  take_turns(demands, steps_);
  return demands;
}

// MLX's own attention takes neighbours together if they are alike.
std::vector<size_t> Runner::order_of(const std::vector<int>& granted) const {
  std::vector<size_t> order(granted.size());
  std::iota(order.begin(), order.end(), 0);
  const auto size_of = [&](size_t i) { return std::pair(granted[i], rows_[i]->request->cache().length()); };
  if (model_->backend().plain && !model_->backend().shaders) std::ranges::stable_sort(order, {}, size_of);
  return order;
}

void Runner::run_step(bool drafts, bool encodes) {
  const ops::Backend& backend = model_->backend();
  const std::vector<Demand> demands = this->demands();
  std::vector<int> granted = plan_step(demands, {backend.max_step_tokens(), setup_.paced ? pacer_.work() : INFINITY},
                                       [&](int tokens) { return backend.chunk_size(tokens); });
  Step step;
  double work = 0;
  bool prefills = false;
  for (const size_t i : order_of(granted)) {
    if (!granted[i]) continue;
    if (rows_[i]->media) granted[i] = rows_[i]->media->fit(rows_[i]->request->cache().length(), granted[i]);
    step.add(rows_[i], granted[i]);
    work += granted[i] * demands[i].work;
    prefills |= !demands[i].decoding;
  }
  set_stepping(!step.empty() || encodes);
  const int sequences = int(step.rows().size()), tokens = std::accumulate(granted.begin(), granted.end(), 0);
  steps_ += sequences > 0;
  const bool runs_ahead = backend.runs_ahead() && !prefills && !drafts;
  // It waits for one step, and so shows what a step takes.
  const bool timed = sequences && runs_ahead != in_flight_.empty();

  const auto started = std::chrono::steady_clock::now();
  try {
    if (!step.empty()) step.launch(*model_, !in_flight_.empty());
    collect(std::exchange(in_flight_, {}));
    step.choose();
  } catch (...) {
    // Metal does not keep alive the buffers of a running step, and this one may have taken them over.
    ops::drain(backend);
    // MLX may report one step's error in the other.
    step.abandon(Error::current());
    throw;
  }
  runs_ahead ? void(in_flight_ = std::move(step)) : collect(std::move(step));
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  if (prefills) pacer_.record(work, seconds);
  if (speculator_ && (timed || prefills)) speculator_->record(sequences, tokens, seconds, !prefills);
}

// Room that a burst of requests left behind goes back to the system.
void Runner::trim_if_idle() {
  ops::Budget& budget = *setup_.plan->budget;
  const auto has_work = [](const auto& row) { return !row->request->ended(); };
  if (budget.idle_bytes() > kKeptRoom && waiting_.empty() && std::ranges::none_of(rows_, has_work)) budget.trim();
}

void Runner::collect(Step step) {
  try {
    step.collect();
    for (const auto& row : step.rows()) prefixes_->record(*row);
  } catch (...) {
    step.abandon(Error::current());
    throw;
  }
}

// An array that failed to evaluate holds garbage, and any cache may share one. All of them can be computed again.
void Runner::recover(const Error& error) {
  ops::drain(model_->backend());
  std::exchange(in_flight_, {}).abandon(error);
  for (const auto& row : rows_) {
    if (row->media) row->media->release();
    if (!row->request->sequence()) {
      // It cannot be computed again, and pages of a plain backend share their arrays.
      if (setup_.plan->backend.plain && row->request->cache().length()) row->request->abandon(error);
      continue;
    }
    row->request->forget();
    row->running = false;
  }
  while (release(ops::Spare::prefixes) || release(ops::Spare::sessions)) {
  }
}

}  // namespace mi::engine

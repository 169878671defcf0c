// Which of a runner's rows get memory. The oldest always goes first, so it always ends. Spare memory is given up, then
// the youngest rows are paused and later computed again, and only then does a row wait.

#include "engine/runner.h"

namespace mi::engine {
namespace {

// Runners whose last turn ran a step, and which may therefore free memory. Only the engine thread touches it.
int stepping_runners = 0;

std::vector<Share> shares_of(Request& request) {
  return request.ended() || !request.ready_tokens() ? std::vector<Share>() : request.shares(request.ready_tokens());
}

}  // namespace

void Runner::set_stepping(bool stepping) {
  stepping_runners += int(stepping) - int(std::exchange(stepping_, stepping));
}

bool Runner::release(ops::Spare kind) {
  if (kind == ops::Spare::prefixes) {
    if (!prefixes_ || !(prefixes_->memory().evict() || media_->evict())) return speculator_ && speculator_->release();
    publish_stats();
    return true;
  }
  for (const auto& session : sessions()) {
    const auto uses_it = [&](const auto& row) { return row->request->sequence() == session.get(); };
    if (!session->cache || !session->cache->length() || std::any_of(rows_.begin(), rows_.end(), uses_it)) continue;
    session->cache->clear();
    return true;
  }
  return false;
}

void Runner::find_prefixes() {
  bool starved = false;
  for (size_t i = 0; i < rows_.size(); ++i) {
    Row& row = *rows_[i];
    row.ready = row.running;
    if (!row.running && !starved) {
      const auto live = sessions();
      std::vector<Prefixes::Other> others;
      for (const auto& session : live) others.push_back({session.get(), false});
      for (size_t other = 0; other < rows_.size(); ++other) {
        Request& request = *rows_[other]->request;
        if (request.sequence()) others.push_back({request.sequence(), other < i && !request.ended()});
      }
      try {
        row.ready = prefixes_->start(row, others);
      } catch (...) {
        row.request->abandon(Error::current());
        throw;
      }
    }
    starved |= row.starved;
  }
}

// `what` needs the memory, or the row's cache if it is null.
bool Runner::make_room(size_t index, const std::function<size_t()>& needs, const char* what) {
  Request& request = *rows_[index]->request;
  ops::Budget& budget = *setup_.plan->budget;
  if (budget.make_room(needs)) return true;

  // The host must have seen a row's last token before the row can be computed again.
  collect(std::exchange(in_flight_, {}));
  // A contiguous cache that cannot be copied to grow may still fit if it starts afresh.
  const std::vector<Share> shares = shares_of(request);
  const bool restarts = !what && index == 0 && setup_.plan->layout != ops::KvLayout::paged && request.sequence() &&
                        !shares.empty() && shares[0].cache == &request.cache();
  for (size_t victim = rows_.size(); !budget.make_room(needs);) {
    if (victim-- == index + !restarts) {
      const bool hopeless = index == 0 && (budget.passes_limit(needs()) || stepping_runners == int(stepping_));
      // Pages on their way to or from disk will give their memory back.
      if (hopeless && !prefixes_->uses_disk()) {
        budget.require(needs,
                       what ? what : join("A cache of ", request.cache().length() + request.ready_tokens(), " tokens"));
      }
      return false;
    }
    Row& paused = *rows_[victim];
    paused.ready &= victim == index;
    paused.running = false;
    paused.fetch = nullptr;
    if (paused.media) paused.media->release();
    if (paused.request->sequence() || paused.request->ended()) {
      paused.request->forget();
    } else if (paused.request->cache().length()) {
      paused.request->abandon(
          {Code::out_of_memory,
           "An earlier call needed this one's memory. Make fewer calls at once, or raise memoryLimit."});
    }
  }
  return true;
}

// One cache at a time, since the last of several forks to write has nothing left to copy.
bool Runner::reserve(size_t index) {
  Request& request = *rows_[index]->request;
  const int step = rows_[index]->media ? rows_[index]->media->longest_step() : 0;
  for (size_t share = 0; share < shares_of(request).size(); ++share) {
    const auto needs = [&] {
      const std::vector<Share> shares = shares_of(request);
      if (share >= shares.size()) return size_t(0);
      return shares[share].cache->needs(shares[share].count, step) +
             (rows_[index]->running ? 0 : request.scratch_bytes());
    };
    if (!make_room(index, std::ref(needs))) return false;
    if (const auto shares = shares_of(request); share < shares.size())
      shares[share].cache->reserve(shares[share].count, step);
  }
  return true;
}

void Runner::prepare_rows() {
  size_t sequences = 0;
  for (const auto& row : rows_) sequences += std::max<size_t>(1, shares_of(*row->request).size());
  setup_.plan->expect(sequences);
  find_prefixes();
  bool starved = false;
  for (size_t i = 0; i < rows_.size(); ++i) {
    Row& row = *rows_[i];
    Request& request = *row.request;
    row.ready &= row.running || !starved;
    if (!row.ready) {
      starved |= row.starved;
      continue;
    }
    try {
      row.starved = !reserve(i) || !reserve_media(i);
      row.ready = !row.starved && !request.ended();
      starved |= row.starved;
      if (!row.ready) continue;
      row.room = request.ready_tokens();
      if (!std::exchange(row.running, true)) request.begin();
    } catch (...) {
      const Error error = Error::current();
      request.abandon(error);
      if (error.code() != Code::out_of_memory) throw;
    }
  }
}

}  // namespace mi::engine

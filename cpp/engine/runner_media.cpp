// How a runner's rows get the features of their pictures and sounds.

#include "engine/runner.h"
#include "engine/thread.h"

namespace mi::engine {
namespace {

using Clock = std::chrono::steady_clock;

// Of the prefix cache's bytes, the share that features keep when sequences want it too.
constexpr size_t kFeatureShare = 8;

std::shared_ptr<Encoded> pending_of(const Row& row) {
  const bool live = row.media && row.ready && !row.request->ended();
  return live ? row.media->pending(row.request->cache().length()) : nullptr;
}

}  // namespace

bool Runner::reserve_media(size_t index) {
  Row& row = *rows_[index];
  const auto position = [&] { return row.request->cache().length(); };
  const auto needs = [&] { return row.request->ended() ? 0 : row.media->prepare(position()); };
  while (row.media && needs()) {
    if (!make_room(index, needs, "Encoding a picture or sound")) return false;
    if (needs()) row.media->open_next(position());
  }
  return true;
}

// Rows take turns at a slice. If others have steps to run, those then get as long.
bool Runner::encode_slice() {
  std::vector<Row*> waiting;
  bool others = false;
  for (const auto& row : rows_) {
    if (pending_of(*row)) waiting.push_back(row.get());
    others |= row->ready && !row->request->ended() && row->step_limit() > 0;
  }
  const Clock::time_point started = Clock::now();
  if (waiting.empty() || (others && started < encoders_rest_until_)) return !waiting.empty();

  // An error in evaluation may be that of the step in flight.
  collect(std::exchange(in_flight_, {}));
  Row& row = *waiting[slices_++ % waiting.size()];
  try {
    for (auto encoded = pending_of(row); encoded && !encoded->features && Clock::now() < started + kSlice;)
      media_->advance(encoded);
  } catch (...) {
    ops::drain(model_->backend());
    row.request->fail(Error::current());
  }
  encoders_rest_until_ = Clock::now() + (Clock::now() - started);
  return true;
}

void Runner::fit_features() {
  const size_t most = setup_.prefixes.max_bytes;
  while (media_->kept_bytes() && media_->kept_bytes() + prefixes_->memory().bytes() > most)
    media_->kept_bytes() > most / kFeatureShare ? media_->evict() : prefixes_->memory().evict();
}

}  // namespace mi::engine

#pragma once

#include <memory>

#include "base/error.h"

namespace mi::engine {

// Where a job reports, from the engine thread. It ends with exactly one call of `done` or `failed`, also when
// cancelled. None of these may block.
template <class Progress, class Result>
class Listener {
 public:
  virtual ~Listener() = default;

  virtual bool cancelled() const = 0;
  virtual void progress(Progress progress) = 0;
  virtual void done(Result result) = 0;
  virtual void failed(const Error& error) = 0;
};

struct Nothing {};

// Ends a job with what `work` returns or throws.
template <class Result, class Work>
void settle(Listener<Nothing, Result>& listener, Work work) {
  try {
    listener.done(work());
  } catch (...) {
    listener.failed(Error::current());
  }
}

inline Error cancellation() { return {Code::disposed, "The call was cancelled."}; }
inline Error disposal() { return {Code::disposed, "The model has been disposed of. Load it again to use it."}; }

}  // namespace mi::engine

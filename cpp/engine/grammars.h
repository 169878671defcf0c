#pragma once

// Jobs that prepare grammars. They run on a thread of their own, since one can take seconds.

#include "engine/listener.h"
#include "engine/thread.h"

namespace mi::engine {

template <class Result, class Work>
void run_grammar_job(std::shared_ptr<Listener<Nothing, Result>> listener, Work work) {
  post_grammar([listener = std::move(listener), work = std::move(work)] {
    settle(*listener, [&] {
      if (listener->cancelled()) throw cancellation();
      return work();
    });
  });
}

}  // namespace mi::engine

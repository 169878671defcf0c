#pragma once

#include <functional>

#include "cache/kv_cache.h"
#include "draft/draft.h"

namespace mi::draft {

// A reply for which tokens are guessed.
struct Subject {
  // Its last token has yet to run.
  cache::Sequence* sequence;
  // What the drafter keeps for this reply. It starts null.
  std::shared_ptr<void>* notes;
  Draft* draft;
};

// Where guesses come from. It can only change how fast a reply comes, never its tokens.
class Drafter {
 public:
  // Adds a level to each subject's draft, or all levels if the drafter is free.
  using Deepen = std::function<void()>;

  virtual ~Drafter() = default;

  // Its guesses take no time to speak of, so that they are made and judged even when none is verified.
  virtual bool is_free() const { return false; }
  virtual int max_depth() const { return kMaxDepth; }
  // How many tokens of the model's own cache must have room, from the one that has yet to run.
  virtual int room() const { return 0; }

  // Tokens that it has to run before it can guess, and the running of some of them, which returns how many it ran.
  virtual int lag(const Subject&) { return 0; }
  virtual int catch_up(const Subject&) { return 0; }
  // The drafts are empty. It returns nothing if it lacks the memory.
  virtual Deepen begin(std::vector<Subject> subjects, bool tree) = 0;

  // Gives up some of the memory that it holds for replies. Returns false if there was none.
  virtual bool release() { return false; }
};

}  // namespace mi::draft

#pragma once

// Which guesses are worth making and verifying. It is all numbers and no tensors, so it is tested without a model.

#include "draft/acceptance.h"
#include "draft/costs.h"

namespace mi::draft {

// One sequence of the next step.
struct Prospect {
  const Draft* draft;
  const Acceptance* acceptance;
  // How deep its guesses may go. 0 if it takes none.
  int depth;
  // Tokens that it has to run again first.
  int behind = 0;
  // A wrong guess makes it run all of the step's right tokens again, as a recurrent state must.
  bool replays = false;
};

// For each sequence, which of its guesses are kept.
using Verdict = std::vector<std::vector<bool>>;

// The likeliest guesses, as many as give the most tokens for the cost, if that beats having none. Making them took
// `spent`.
Verdict choose(std::span<const Prospect> prospects, const Costs& costs, double spent = 0);

// As many as a step holds.
Verdict choose_all(std::span<const Prospect> prospects);

// Whether a drafter that has made `levels` levels for `spent` should make another.
bool deepens(std::span<const Prospect> prospects, const Costs& costs, int levels, double spent);

}  // namespace mi::draft

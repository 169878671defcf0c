#pragma once

#include "draft/drafter.h"

namespace mi::draft {

// What followed the earlier place that most resembles the end of these tokens. A tree adds the next best places that go
// on differently.
Draft look_up(std::span<const uint32_t> tokens, bool tree);

std::unique_ptr<Drafter> ngram_drafter();

}  // namespace mi::draft

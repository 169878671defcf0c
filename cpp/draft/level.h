#pragma once

#include "draft/drafter.h"

namespace mi::draft {

// What a network makes of one depth, for each of some sequences.
struct Level {
  // Float32 [sequences, vocab].
  mx::array logits;
  // Uint32 [sequences].
  mx::array tokens;
  // Float32 [sequences], if it has a better idea of their chances than the logits give.
  std::optional<mx::array> chances = std::nullopt;

  // With the best token of each row.
  static Level best_of(const ops::Backend& backend, const mx::array& logits);
};

// Evaluates it, and adds it to the subjects' drafts. A tree also gets the runners-up, as leaves. No token of `vocab` or
// more is added, nor anything below one.
void add_level(const ops::Backend& backend, const Level& level, std::span<const Subject> subjects, int depth, bool tree,
               int vocab);

}  // namespace mi::draft

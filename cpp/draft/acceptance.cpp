#include "draft/acceptance.h"

#include <algorithm>

namespace mi::draft {
namespace {

// In guesses.
constexpr double kFirstWeight = 4, kMemory = 32;
constexpr double kUsualChance = 0.75;

}  // namespace

Acceptance::Acceptance() : first_children_{kUsualChance, kFirstWeight} {
  for (int grade = 0; grade < kGrades; ++grade) grades_[grade] = {kUsualChances[grade], kFirstWeight};
}

void Acceptance::Rate::add(bool right) {
  weight = std::min(weight + 1, kMemory);
  rate += (right - rate) / weight;
}

void Acceptance::record(const Draft& draft, std::span<const uint32_t> tokens) {
  int parent = -1;
  for (const uint32_t token : tokens) {
    if (draft.child(parent) < 0) return;
    first_children_.add(draft.guesses[draft.child(parent)].token == token);
    for (const Guess& guess : draft.guesses) {
      if (guess.parent == parent) grades_[guess.grade].add(guess.token == token);
    }
    if ((parent = draft.child(parent, token)) < 0) return;
  }
}

Acceptance Acceptance::lightened() const {
  Acceptance light = *this;
  for (Rate& grade : light.grades_) grade.weight = kFirstWeight;
  // Or one reply that was hard to guess would keep a drafter from ever trying another.
  light.first_children_ = {(first_children_.rate + 2 * kUsualChance) / 3, kFirstWeight};
  return light;
}

}  // namespace mi::draft

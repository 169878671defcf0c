#pragma once

#include "draft/draft.h"

namespace mi::draft {

// How often guesses have lately been right.
class Acceptance {
 public:
  Acceptance();

  // If its parent is right.
  double chance(int grade) const { return grades_[grade].rate; }
  // Of a first child whose grade is not known yet.
  double typical() const { return first_children_.rate; }

  // Judges a draft by the tokens that came after it, as far as they go. It need not have been verified.
  void record(const Draft& draft, std::span<const uint32_t> tokens);
  // For a new reply: much the same rates, which a few guesses will outweigh.
  Acceptance lightened() const;

 private:
  struct Rate {
    double rate, weight;
    void add(bool right);
  };

  std::array<Rate, kGrades> grades_;
  Rate first_children_;
};

}  // namespace mi::draft

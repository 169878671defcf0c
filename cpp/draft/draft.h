#pragma once

// Guesses at the tokens that follow a sequence.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace mi::draft {

constexpr int kMaxDepth = 16;
// Guesses in one step, over all its sequences.
constexpr int kMaxGuesses = 64;

// A drafter grades its reason for each guess. This is how often each grade is right, until it has been measured.
constexpr std::array kUsualChances{0.1, 0.25, 0.4, 0.55, 0.7, 0.82, 0.91, 0.96};
constexpr int kGrades = kUsualChances.size();

struct Guess {
  uint32_t token;
  // The earlier guess that it follows, or -1 for the sequence's last token.
  int parent;
  int grade = 0;
};

// A chain, or a tree in which the first child of each guess is its likeliest.
class Draft {
 public:
  static Draft chain(std::span<const uint32_t> tokens);

  int size() const { return int(guesses.size()); }
  bool empty() const { return guesses.empty(); }
  // The first guess that follows `parent`, or that also has this token; or -1.
  int child(int parent) const;
  int child(int parent, uint32_t token) const;
  // The end of the path of first children, or -1.
  int tip() const;
  // Counting from 1.
  int depth_of(int guess) const;
  // How many of the first guesses follow one another.
  int trunk() const;
  // These guesses, which have their parents among them. The path of first children comes first.
  Draft only(const std::vector<bool>& kept) const;

  std::vector<Guess> guesses;
};

}  // namespace mi::draft

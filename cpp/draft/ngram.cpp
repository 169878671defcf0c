#include "draft/ngram.h"

#include <algorithm>

namespace mi::draft {
namespace {

// The least likeness of each grade.
constexpr std::array<int, kGrades> kLikenesses{0, 2, 3, 4, 6, 9, 16, 32};
// Tokens before the first that differs count too, for a fraction each, so that a copy is taken up again after an edit.
constexpr int kLooseSpan = 16, kLooseShare = 4;
constexpr size_t kMatches = 3;

struct Match {
  // Of the token that followed it.
  size_t next;
  // In parts of a token.
  int likeness;
};

// Of the tokens before `next` and the last ones.
int likeness_at(std::span<const uint32_t> tokens, size_t next) {
  const auto agree = [&](size_t back) { return back <= next && tokens[next - back] == tokens[tokens.size() - back]; };
  int exact = 0, loose = 0;
  while (exact < kLikenesses.back() && agree(exact + 1)) ++exact;
  for (int back = 1; back <= kLooseSpan; ++back) loose += agree(exact + 1 + back);
  return exact * kLooseShare + loose;
}

// Best first, and the latest among equals. Each goes on with another token.
std::vector<Match> best_matches(std::span<const uint32_t> tokens, size_t count) {
  std::vector<Match> best;
  for (size_t next = tokens.size(); next-- > 1;) {
    if (tokens[next - 1] != tokens.back()) continue;
    const Match match{next, likeness_at(tokens, next)};
    const auto same = std::ranges::find(best, tokens[next], [&](const Match& known) { return tokens[known.next]; });
    if (same != best.end() && same->likeness >= match.likeness) continue;
    if (same != best.end()) best.erase(same);
    best.insert(std::ranges::upper_bound(best, match.likeness, std::greater(), &Match::likeness), match);
    if (best.size() > count) best.pop_back();
    if (best[0].likeness >= kLikenesses.back() * kLooseShare) break;
  }
  return best;
}

int grade_of_likeness(int likeness) {
  return int(std::ranges::upper_bound(kLikenesses, likeness) - kLikenesses.begin()) - 1;
}

class NgramDrafter : public Drafter {
 public:
  bool is_free() const override { return true; }
  Deepen begin(std::vector<Subject> subjects, bool tree) override {
    return [subjects = std::move(subjects), tree] {
      for (const Subject& subject : subjects) *subject.draft = look_up(subject.sequence->tokens, tree);
    };
  }
};

}  // namespace

Draft look_up(std::span<const uint32_t> tokens, bool tree) {
  Draft draft;
  for (const auto [next, likeness] : best_matches(tokens, tree ? kMatches : 1)) {
    const bool rival = !draft.empty();
    for (int i = 0; i < (rival ? kMaxDepth / 4 : kMaxDepth); ++i) {
      // A copy that reaches the end goes on with what it has copied.
      draft.guesses.push_back({tokens[next + i % (tokens.size() - next)], i ? draft.size() - 1 : -1,
                               rival && !i ? 0 : grade_of_likeness(likeness / kLooseShare + i)});
    }
  }
  return draft;
}

std::unique_ptr<Drafter> ngram_drafter() { return std::make_unique<NgramDrafter>(); }

}  // namespace mi::draft

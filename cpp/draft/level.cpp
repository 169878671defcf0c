#include "draft/level.h"

#include <cmath>

#include "ops/sampling.h"

namespace mi::draft {
namespace {

constexpr int kBranches = 3;

int grade_of(double chance) {
  int grade = 0;
  while (grade + 1 < kGrades && 2 * chance > kUsualChances[grade] + kUsualChances[grade + 1]) ++grade;
  return grade;
}

}  // namespace

Level Level::best_of(const ops::Backend& backend, const mx::array& logits) {
  std::vector<mx::array> tokens;
  for (int row = 0; row < logits.shape(0); ++row)
    tokens.push_back(ops::sample(backend, ops::rows_of(logits, row, 1), {}, 0));
  return {logits, mx::concatenate(std::move(tokens))};
}

void add_level(const ops::Backend& backend, const Level& level, std::span<const Subject> subjects, int depth, bool tree,
               int vocab) {
  const int rows = int(subjects.size()), width = tree ? std::min(kBranches, level.logits.shape(1)) : 1;
  std::vector<mx::array> best;
  for (int row = 0; tree && row < rows; ++row)
    best.push_back(ops::top_tokens(backend, ops::rows_of(level.logits, row, 1), width));
  const mx::array tokens = mx::contiguous(mx::reshape(tree ? mx::concatenate(best) : level.tokens, {rows, width}));
  const mx::array chances =
      mx::contiguous(level.chances ? *level.chances
                                   : mx::exp(mx::take_along_axis(level.logits, tokens, 1) -
                                             mx::expand_dims(ops::log_sum_exp(backend, level.logits), 1)));
  mx::eval(tokens, chances);
  for (int row = 0; row < rows; ++row) {
    Draft& draft = *subjects[row].draft;
    const int parent = draft.tip();
    if (draft.depth_of(parent) != depth) continue;
    for (int i = row * width; i < (row + 1) * width && tokens.data<uint32_t>()[i] < uint32_t(vocab); ++i)
      draft.guesses.push_back({tokens.data<uint32_t>()[i], parent, grade_of(chances.data<float>()[i])});
  }
}

}  // namespace mi::draft

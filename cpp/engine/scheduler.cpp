#include "engine/scheduler.h"

#include <algorithm>

namespace mi::engine {

std::vector<int> plan_step(std::span<const Demand> rows, Budget budget, const std::function<int(int)>& chunk_size) {
  std::vector<int> granted(rows.size());
  std::vector<size_t> prompts;
  const auto grant = [&](size_t row, int tokens) {
    granted[row] = tokens;
    budget.tokens -= tokens;
    budget.work -= tokens * rows[row].work;
  };
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows[row].decoding) {
      grant(row, rows[row].tokens);
    } else if (rows[row].tokens > 0) {
      prompts.push_back(row);
    }
  }
  std::stable_sort(prompts.begin(), prompts.end(), [&](size_t a, size_t b) { return rows[a].tokens < rows[b].tokens; });
  for (size_t i = 0; i < prompts.size(); ++i) {
    const Demand& prompt = rows[prompts[i]];
    const double affordable = std::min<double>(budget.tokens, budget.work / prompt.work);
    const int share = int(std::max(1.0, affordable / double(prompts.size() - i)));
    grant(prompts[i], share >= prompt.tokens ? prompt.tokens : chunk_size(share));
  }
  return granted;
}

void Pacer::record(double work, double seconds) {
  // A short step is mostly fixed costs, so it can show that the device is faster than assumed, but not that it is
  // slower. And one stall, such as a GPU compiling its kernels, lowers the speed by half at most.
  const double measured = work / std::max(seconds, 1e-6);
  if (measured > speed_ || seconds > kStepSeconds) speed_ = std::max(measured, speed_ / 2);
}

}  // namespace mi::engine

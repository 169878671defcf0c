#include "engine/scheduler.h"

#include <algorithm>

namespace mi::engine {

void take_turns(std::span<Demand> rows, size_t turn) {
  const size_t loners = std::ranges::count_if(rows, [](const Demand& row) { return row.tokens && row.alone; });
  if (!loners) return;
  turn %= loners + std::ranges::any_of(rows, [](const Demand& row) { return row.tokens && !row.alone; });
  for (size_t loner = 0; Demand& row : rows) {
    if (row.tokens && turn != (row.alone ? loner++ : loners)) row.tokens = 0;
  }
}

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

Reuse plan_reuse(std::span<const Holder> holders, int has) {
  // Fewer tokens than this cost less than the step of waiting.
  constexpr int kWorthWaiting = 16;
  Reuse reuse{-1, has, has, false};
  int promised = 0;
  for (int i = 0; i < int(holders.size()); ++i) {
    const auto [common, reach, held, computing] = holders[i];
    if (reach > reuse.length) {
      reuse.holder = i;
      reuse.length = reach;
    }
    if (computing && held < common) promised = std::max(promised, common);
    reuse.common = std::max(reuse.common, common);
  }
  reuse.wait = promised >= reuse.length + kWorthWaiting;
  return reuse;
}

std::vector<int> plan_snapshots(std::span<const uint32_t> tokens, std::span<const uint32_t> turn_ends,
                                const Reuse& reuse) {
  std::vector<int> lengths;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (std::find(turn_ends.begin(), turn_ends.end(), tokens[i]) != turn_ends.end()) lengths.push_back(int(i) + 1);
  }
  if (lengths.size() > 3) lengths.erase(lengths.begin() + 1, lengths.end() - 2);
  lengths.insert(lengths.end(), {reuse.common, int(tokens.size())});
  std::erase_if(lengths, [&](int length) { return length <= reuse.length; });
  return lengths;
}

void Pacer::record(double work, double seconds) {
  // A short step is mostly fixed costs, so it can show that the device is faster than assumed, but not that it is
  // slower. And one stall, such as a GPU compiling its kernels, lowers the speed by half at most.
  const double measured = work / std::max(seconds, 1e-6);
  if (measured > speed_ || seconds > kStepSeconds) speed_ = std::max(measured, speed_ / 2);
}

}  // namespace mi::engine

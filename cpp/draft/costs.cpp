#include "draft/costs.h"

#include <algorithm>
#include <utility>

namespace mi::draft {
namespace {

// In steps: how often the unit is measured, and when any other size is tried afresh.
constexpr long kUnitPeriod = 96, kLifetime = 1024;
// The most by which one measurement is believed to differ from those before, as a factor.
constexpr double kMaxSurprise = 1.5;
constexpr double kMostWeight = 6;

void approach(double& value, double measured, double share) {
  value += share * (std::clamp(measured, value / kMaxSurprise, value * kMaxSurprise) - value);
}

}  // namespace

void Pace::record(int step_tokens, double step_seconds) {
  if (!tokens || step_seconds / step_tokens < seconds / tokens) *this = {step_tokens, step_seconds};
}

Costs::Costs(int sequences, const Pace& pace) : sequences_(sequences), pace_(pace) {}

// Past the pace's own size, each token costs no less than those on the way there.
double Costs::least_cost(double extra) const {
  if (!pace_.tokens) return 0;
  const double cost = in_units(pace_.seconds), reached = pace_.tokens - sequences_;
  if (extra <= reached) return cost * (sequences_ + extra) / pace_.tokens;
  return reached > 0 && cost > 1 ? 1 + (cost - 1) * extra / reached : cost;
}

double Costs::of_step(double extra) const {
  const auto above = measured_.upper_bound(int(extra));
  const auto& [low, below] = *std::prev(above);
  const auto slope_from = [&, low = low, cost = below.cost](const auto& other) {
    return (other.second.cost - cost) / (other.first - low);
  };
  if (above != measured_.end()) return below.cost + slope_from(*above) * (extra - low);
  // The first guess may cost more than the others, if it keeps a device from running ahead.
  const double slope = measured_.size() > 2 ? slope_from(*std::next(measured_.begin())) / 2 : 0.25 / (sequences_ + 4);
  if (extra == low) return below.cost;
  return std::max(below.cost + std::max(slope, 0.0) * (extra - low), least_cost(extra));
}

bool Costs::needs_unit() const { return !unit_ || steps_ - measured_.at(0).step >= kUnitPeriod; }

void Costs::record_step(int extra, double seconds, bool follows) {
  ++steps_;
  std::erase_if(measured_, [&](const auto& entry) { return entry.first && steps_ - entry.second.step > kLifetime; });
  const bool repeats = std::exchange(last_extra_, extra) == extra;
  const double expected = of_step(extra);
  if (!extra) measured_.at(0).step = steps_;
  if (!unit_ || !follows || (!extra && seconds < unit_ / kMaxSurprise)) {
    unit_ = seconds / expected;
    return;
  }
  // A change between like steps is drift. One between unlike steps is mostly their difference.
  if (extra && !repeats) {
    // No step costs less than one without guesses, or more than its tokens would one by one.
    const double cost = std::clamp(seconds / unit_, 1.0, 2.0 + extra);
    Measured& entry = measured_.try_emplace(extra, Measured{cost, 0, 0}).first->second;
    entry.weight = std::min(entry.weight + 1, kMostWeight);
    approach(entry.cost, cost, 1 / entry.weight);
  }
  if (const auto found = measured_.find(extra); found != measured_.end()) found->second.step = steps_;
  approach(unit_, seconds / of_step(extra), extra && !repeats ? 0.1 : 0.5);
}

void Costs::record(double& cost, double seconds) const {
  if (unit_) cost += 0.3 * (std::min(seconds / unit_, 4 * cost) - cost);
}

}  // namespace mi::draft

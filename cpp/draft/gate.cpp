#include "draft/gate.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace mi::draft {
namespace {

// The estimates are noisy, so guesses have to promise this much.
constexpr double kLeastGain = 1.04;
// The share of a step that guesses may lose, if only some sequences gain from them.
constexpr double kMostLoss = 0.015;

struct Candidate {
  int sequence, guess;
  // That it is reached and right.
  double chance;
  // That it makes some tokens run again in the next step, and how many.
  double risk;
  int again;
};

// Best first. Each sequence's likeliest path is imagined to go on for `more` levels.
std::vector<Candidate> candidates_of(std::span<const Prospect> prospects, int more) {
  std::vector<Candidate> all;
  for (int i = 0; i < int(prospects.size()); ++i) {
    const auto& [draft, acceptance, most, behind, replays] = prospects[i];
    const auto add = [&, most = most, behind = behind, replays = replays](int guess, int depth, double before,
                                                                          double chance, bool aside) {
      const double risk = replays ? before - chance : aside ? chance : 0;
      if (depth <= most) all.push_back({i, guess, chance, risk, replays ? behind + depth : 1});
      return chance;
    };
    std::vector<double> chances{1};
    std::vector<bool> aside{false};
    for (int at = 0; at < draft->size(); ++at) {
      const Guess& guess = draft->guesses[at];
      const double before = chances[guess.parent + 1];
      aside.push_back(aside[guess.parent + 1] || draft->child(guess.parent) != at);
      chances.push_back(add(at, draft->depth_of(at), before, before * acceptance->chance(guess.grade), aside.back()));
    }
    const int tip = draft->tip(), depth = draft->depth_of(tip);
    double chance = chances[tip + 1];
    for (int level = 1; level <= more; ++level)
      chance = add(-1, depth + level, chance, chance * acceptance->typical(), false);
  }
  // Stable, so that a parent stays before a child that is certain.
  std::ranges::stable_sort(all, std::greater(), &Candidate::chance);
  all.resize(std::min<size_t>(all.size(), kMaxGuesses));
  return all;
}

// What guesses that cost `price` save if a batch lasts as long as its slowest reply. A right one saves its own token
// later, but a whole step is saved only when every sequence gains one.
double sure_saving(std::span<const double> gains, size_t guesses, double price) {
  const double sequences = double(gains.size()), of_token = std::min(price / double(guesses), 1 / sequences);
  return of_token * std::reduce(gains.begin(), gains.end()) + (1 - of_token * sequences) * std::ranges::min(gains);
}

// How many of them to take, and the speed that this gives. Making them has taken `spent`, and will take `owed` more.
std::pair<size_t, double> best_of(std::span<const Candidate> candidates, std::span<const Prospect> prospects,
                                  const Costs& costs, double spent, double owed = 0) {
  // Tokens that are behind were charged to the step that left them so.
  double gained = double(prospects.size()), behind = 0, risk = 0, again = 0;
  for (const Prospect& prospect : prospects) behind += prospect.behind;
  std::vector<double> gains(prospects.size());
  std::pair<size_t, double> best{0, gained / (spent + owed + 1)};
  for (size_t i = 0; i < candidates.size(); ++i) {
    gained += candidates[i].chance;
    gains[candidates[i].sequence] += candidates[i].chance;
    risk = std::min(1.0, risk + candidates[i].risk);
    again += candidates[i].risk * candidates[i].again;
    const double now = std::max(0.0, costs.of_step(behind + double(i + 1)) - costs.of_step(behind));
    const double later = risk ? risk * (costs.of_step(again / risk) - 1) : 0;
    const double price = owed + now + later;
    if (gains.size() > 1 && price - sure_saving(gains, i + 1, now) > kMostLoss * (1 + price)) continue;
    const double speed = gained / (spent + 1 + price) / kLeastGain;
    if (speed > best.second) best = {i + 1, speed};
  }
  return best;
}

Verdict verdict_of(std::span<const Candidate> taken, std::span<const Prospect> prospects) {
  Verdict verdict;
  for (const Prospect& prospect : prospects) verdict.emplace_back(prospect.draft->size());
  for (const Candidate& candidate : taken) verdict[candidate.sequence][candidate.guess] = true;
  return verdict;
}

}  // namespace

Verdict choose(std::span<const Prospect> prospects, const Costs& costs, double spent) {
  const std::vector<Candidate> candidates = candidates_of(prospects, 0);
  const size_t count = best_of(candidates, prospects, costs, spent).first;
  return verdict_of(std::span(candidates).first(count), prospects);
}

Verdict choose_all(std::span<const Prospect> prospects) { return verdict_of(candidates_of(prospects, 0), prospects); }

bool deepens(std::span<const Prospect> prospects, const Costs& costs, int levels, double spent) {
  // What is owed before the first level is not paid if none is made.
  double owed = levels ? 0 : std::exchange(spent, 0);
  const auto speed = [&](int more) {
    return best_of(candidates_of(prospects, more), prospects, costs, spent, more ? owed : 0).second;
  };
  const double now = speed(0);
  for (int more = 1; levels + more <= kMaxDepth; ++more) {
    owed += levels + more == 1 ? costs.first_level : costs.next_level;
    if (speed(more) > now) return true;
  }
  return false;
}

}  // namespace mi::draft

// The policy that picks drafts, and the lookup that makes them, without a model.

#include "draft/gate.h"

#include <numeric>

#include "check.h"
#include "draft/ngram.h"

namespace mi::test::gate_test {

using namespace draft;
using Curve = std::function<double(int extra)>;

const Pace kUnknownPace;

// One reply on a machine with known costs, whose drafter is right this often.
struct Simulation {
  Curve seconds;
  double right;
  bool replays = false;
  std::mt19937 random{7};
  Costs costs{1, kUnknownPace};
  Acceptance acceptance = {};
  int behind = 0;

  // Tokens for the time of one plain step.
  double run(int steps) {
    double tokens = 0, time = 0;
    for (int step = 0; step < steps; ++step) {
      Draft draft = Draft::chain(std::vector<uint32_t>(kMaxDepth, 1));
      for (Guess& guess : draft.guesses) guess.grade = 4;
      const Prospect prospect{&draft, &acceptance, costs.needs_unit() || behind > 16 ? 0 : kMaxDepth, behind, replays};
      const int depth = draft.only(choose({&prospect, 1}, costs)[0]).size();
      std::vector<uint32_t> drawn;
      do {
        drawn.push_back(std::bernoulli_distribution(right)(random));
      } while (drawn.back() && int(drawn.size()) <= depth);
      acceptance.record(draft, drawn);
      const double taken = seconds(depth + behind);
      costs.record_step(depth + behind, taken * std::uniform_real_distribution(0.9, 1.1)(random), true);
      behind = replays && int(drawn.size()) <= depth ? behind + int(drawn.size()) : 0;
      tokens += double(drawn.size());
      time += taken;
    }
    return tokens / time * seconds(0);
  }

  double best_possible() const {
    double best = 0, tokens = 0;
    for (int depth = 0; depth <= kMaxDepth; ++depth)
      best = std::max(best, (tokens += std::pow(right, depth)) / seconds(depth) * seconds(0));
    return best;
  }
};

const std::map<std::string, Curve> kMachines{
    {"bound by memory", [](int extra) { return 0.003 * (1 + 0.01 * extra); }},
    {"then by arithmetic", [](int extra) { return 0.05 * std::max(1 + 0.05 * extra, 0.22 * (1 + extra)); }},
    {"bound by arithmetic", [](int extra) { return 0.01 * (1 + extra); }},
    {"with a toll", [](int extra) { return 0.003 * (extra ? 1.8 + 0.02 * extra : 1); }},
};

TEST("gate: comes close to the best fixed depth, and does not lose to none") {
  for (const auto& [name, seconds] : kMachines) {
    for (const double right : {0.0, 0.2, 0.5, 0.8, 0.97}) {
      Simulation simulation{seconds, right};
      const double speed = simulation.run(2000);
      CHECK(speed >= 0.97 && speed >= 0.9 * simulation.best_possible(), name, " at ", right, ": ", speed, " of ",
            simulation.best_possible());
    }
  }
}

TEST("gate: counts what a recurrent state must run again") {
  for (const auto& [name, seconds] : kMachines) {
    for (const double right : {0.2, 0.5, 0.8}) {
      const double speed = Simulation{seconds, right, true}.run(2000);
      CHECK(speed >= 0.97, name, " at ", right, ": ", speed);
    }
  }
}

TEST("gate: follows a change in the text, and outlives a stall") {
  Simulation simulation{kMachines.at("then by arithmetic"), 0.02};
  simulation.run(300);
  for (int extra = 1; extra <= kMaxDepth; ++extra) simulation.costs.record_step(extra, 60, true);
  simulation.right = 0.97;
  simulation.run(1100);
  CHECK(simulation.run(200) > 0.9 * simulation.best_possible());
  simulation.right = 0.02;
  simulation.run(60);
  CHECK(simulation.run(200) >= 0.97);
}

Costs measured(int sequences, double slope) {
  Costs costs(sequences, kUnknownPace);
  for (const int extra : {0, 0, kMaxGuesses}) costs.record_step(extra, 1 + slope * extra, true);
  return costs;
}

TEST("gate: hopes for no step to be faster than prompts have been") {
  Pace pace;
  Costs costs(8, pace);
  costs.record_step(0, 0.1, false);
  const double hoped = costs.of_step(32);
  pace.record(100, 60);
  pace.record(8, 0.1);
  CHECK(hoped < 2 && costs.of_step(32) == hoped);
  pace.record(200, 2);
  CHECK(std::abs(costs.of_step(32) - 4) < 1e-9 && costs.of_step(0) == 1, costs.of_step(32));
  // A slow machine reads its prompts in small steps.
  pace.record(16, 0.15);
  CHECK(std::abs(costs.of_step(32) - 3) < 1e-9, costs.of_step(32));
}

Draft graded(std::vector<int> grades) {
  Draft draft = Draft::chain(std::vector<uint32_t>(grades.size()));
  for (size_t i = 0; i < grades.size(); ++i) draft.guesses[i].grade = grades[i];
  return draft;
}

TEST("gate: gives a batch's room to the likeliest guesses, within each depth") {
  const Acceptance acceptance;
  const Draft sure = graded({7, 7, 7, 0, 7}), unsure = graded({0, 7, 7});
  const std::vector<Prospect> prospects{{&unsure, &acceptance, 16}, {&sure, &acceptance, 16}, {&sure, &acceptance, 2}};
  const Verdict verdict = choose(prospects, measured(3, 0.05));
  CHECK(verdict == (Verdict{{0, 0, 0}, {1, 1, 1, 0, 0}, {1, 1, 0, 0, 0}}));
  CHECK(choose(prospects, measured(3, 0.4))[1] == std::vector<bool>(5));

  const Draft longest = graded(std::vector(kMaxDepth, 7));
  int total = 0;
  for (const auto& kept : choose_all(std::vector<Prospect>(8, {&longest, &acceptance, 16})))
    total += std::accumulate(kept.begin(), kept.end(), 0);
  CHECK(total == kMaxGuesses);
}

TEST("gate: wastes little on a batch that has to wait for a reply without guesses") {
  const Acceptance acceptance;
  const Draft likely = graded(std::vector(kMaxDepth, 6)), none;
  const double slope = 0.04;
  const auto wasted = [&](const Draft& last) {
    std::vector<Prospect> prospects(3, {&likely, &acceptance, 16});
    prospects.push_back({&last, &acceptance, 16});
    double guesses = 0, wrong = 0;
    for (const auto& kept : choose(prospects, measured(4, slope))) {
      for (int depth = 0; depth < std::ranges::count(kept, true); ++depth, ++guesses)
        wrong += 1 - std::pow(kUsualChances[6], depth + 1);
    }
    return slope * wrong / (1 + slope * guesses);
  };
  CHECK(wasted(none) > 0 && wasted(none) < 0.02, wasted(none));
  CHECK(wasted(likely) > 0.1, wasted(likely));
}

TEST("gate: runs a drafter only while that can pay") {
  const Acceptance acceptance;
  Costs costs = measured(1, 0.05);
  const auto goes_on = [&](const Draft& draft, double owed = 0) {
    const Prospect prospect{&draft, &acceptance, 16};
    return deepens({&prospect, 1}, costs, draft.size(), owed + 0.2 * draft.size());
  };
  costs.first_level = costs.next_level = 0.2;
  CHECK(goes_on({}) && !goes_on({}, 2));
  CHECK(goes_on(graded({7})) && !goes_on(graded({7, 0})));
  costs.first_level = costs.next_level = 0.9;
  CHECK(!goes_on({}));
}

std::string spelled(const Draft& draft) {
  std::string text;
  for (int i = 0; i < draft.size(); ++i)
    text += join(draft.guesses[i].parent == i - 1 ? "" : "|", char(draft.guesses[i].token));
  return text;
}

std::string looked_up(const std::string& text, bool tree = false) {
  return spelled(look_up(std::vector<uint32_t>(text.begin(), text.end()), tree));
}

TEST("ngram: copies from the place that is most like the end") {
  CHECK(looked_up("abc").empty() && looked_up("a").empty());
  CHECK(looked_up("xyab1-zb2-yab").starts_with("1-zb2-yab1"), looked_up("xyab1-zb2-yab"));
  CHECK(looked_up("b1-b2-b").starts_with("2-b2-b2-"));
  CHECK(looked_up("ababab") == "abababababababab");
  // After a changed token, it is the same place that goes on.
  CHECK(looked_up("0123456789X-right, Y-wrong, 0123456789Z-").starts_with("right"));
  CHECK(looked_up("b1....b2,,,,ab3;;;;ab", true).ends_with("|2,,,|1..."), looked_up("b1....b2,,,,ab3;;;;ab", true));
}

TEST("draft: part of a tree starts with its likeliest path") {
  const Draft tree{{{'a', -1}, {'x', -1}, {'b', 0}, {'y', 0}, {'c', 2}, {'z', 1}}};
  CHECK(tree.tip() == 4 && tree.depth_of(5) == 2 && tree.child(0, 'y') == 3 && tree.child(0, 'x') < 0);
  const Draft kept = tree.only({1, 1, 1, 1, 0, 1});
  CHECK(spelled(kept) == "ab|y|xz" && kept.trunk() == 2 && kept.guesses[2].parent == 0, spelled(kept));
}

}  // namespace mi::test::gate_test

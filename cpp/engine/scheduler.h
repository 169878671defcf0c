#pragma once

// What runs in the next step. It is all numbers and no tensors, so it is tested without a model.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace mi::engine {

struct Demand {
  // Ready to run. A row that only waits for results has none.
  int tokens;
  bool decoding;
  // Multiply-adds for each of them.
  double work;
  // It shares no step.
  bool alone = false;
};

struct Budget {
  int tokens;
  double work;
};

// Rows that share no step take turns with each other, and with all the rest together. Leaves tokens to those whose turn
// this is.
void take_turns(std::span<Demand> rows, size_t turn);

// How many tokens each row gets. Every decoding row gets its own, so that a long prompt cannot freeze a reply. Prompts
// share the budget equally, and what a short one leaves goes to the longer ones. Each gets at least one token, and
// `chunk_size` rounds down a share that is not the whole rest of its prompt.
std::vector<int> plan_step(std::span<const Demand> rows, Budget budget, const std::function<int(int)>& chunk_size);

// A sequence that a new one might start from.
struct Holder {
  // How many tokens the two have in common.
  int common;
  // The most of those that it can give, and all that it holds.
  int reach, held;
  // It is ahead in the batch, and will get past `common`.
  bool computing;
};

struct Reuse {
  // Negative if none offers more than the sequence has.
  int holder, length;
  // The longest that any has in common, whether or not it can give it.
  int common;
  // It is better to ask again after the next step.
  bool wait;
};

Reuse plan_reuse(std::span<const Holder> holders, int has);

// Where to keep a sequence that cannot be rewound far: after its first message and its last two, where it left the
// others, and at its end. Each is past what it starts from.
std::vector<int> plan_snapshots(std::span<const uint32_t> tokens, std::span<const uint32_t> turn_ends,
                                const Reuse& reuse);

// Sizes steps to take about half a second, from the speed of those before. A step cannot be interrupted, so this bounds
// how long cancelled work goes on, and how long a new request waits.
class Pacer {
 public:
  // In multiply-adds a second.
  explicit Pacer(double assumed_speed) : speed_(assumed_speed) {}

  double work() const { return speed_ * kStepSeconds; }
  void record(double work, double seconds);

 private:
  static constexpr double kStepSeconds = 0.5;
  double speed_;
};

}  // namespace mi::engine

#pragma once

#include <map>

namespace mi::draft {

// The step of any kind that took the least time for each token. No smaller one can beat that.
struct Pace {
  int tokens = 0;
  double seconds = 0;

  void record(int step_tokens, double step_seconds);
};

// What steps of one number of sequences have lately cost. The unit is a step without guesses, whose seconds drift with
// the context and with the machine's load.
class Costs {
 public:
  // `pace` outlives it.
  Costs(int sequences, const Pace& pace);

  // Of a step with this many more tokens than sequences. What has not been measured is assumed to be cheap, so that it
  // will be.
  double of_step(double extra) const;
  // Of a drafter: for the first level of its guesses, for each further one, and for each token that it lags behind.
  double first_level = 0.15, next_level = 0.05, lagging_token = 0.02;

  // Whether the next step should have no guesses, so as to measure the unit.
  bool needs_unit() const;
  // `follows` if the step before was recorded here too. A stall, such as a GPU compiling, counts for little.
  void record_step(int extra, double seconds, bool follows);
  // Into one of the three above.
  void record(double& cost, double seconds) const;
  double in_units(double seconds) const { return unit_ ? seconds / unit_ : 0; }

 private:
  struct Measured {
    double cost, weight;
    long step;
  };

  double least_cost(double extra) const;

  int sequences_;
  const Pace& pace_;
  double unit_ = 0;
  std::map<int, Measured> measured_{{0, {1, 0, 0}}};
  long steps_ = 0;
  int last_extra_ = 0;
};

}  // namespace mi::draft

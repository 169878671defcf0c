#pragma once

#include <vector>

#include "cpu/context.h"

namespace mi::speech {

// Finds when each token is spoken, from where some of the decoder's heads look in the audio.
class Aligner {
 public:
  Aligner(const cpu::Context& context, int tokens, int positions);

  // Adds one head. `queries` is [tokens] rows, `stride` apart; `keys` is [positions][dim].
  void add(const float* queries, int stride, const float* keys, int dim);
  // The position at which each of the tokens from `first` up to `end` starts, on the likeliest path that never goes
  // back.
  std::vector<uint32_t> starts(int first, int end) const;

 private:
  cpu::Context context_;
  int tokens_, positions_;
  // [tokens][positions], summed over the heads.
  std::vector<float> affinity_;
};

}  // namespace mi::speech

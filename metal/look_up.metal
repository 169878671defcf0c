// Rows of a matrix in floats: some by their ids, or all. A thread takes one run.

#include "metal/weights.h"

// Its alignment lets it be written at once.
struct alignas(16) Eight {
  T values[8];
};

inline void look_up(LookUpArguments a, Place place, threadgroup float*, const device uint* ids,
                    const device uint* words, const device uchar* scales, const device uchar* biases, device T* out) {
  await_inputs();
  const int at = place.y * place.threads + place.index, runs = a.width / RUN;
  if (at >= runs) return;
  const Run run = load_run(Matrix{words, scales, biases}, a.picked ? ids[place.x] : uint(place.x), runs, at);
#pragma unroll
  for (int from = 0; from < RUN; from += 8) {
    Eight eight;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      eight.values[i] = T(fma(term(run, from + i) - lift(from + i), scale_of(run), bias_of(run)));
    *(device Eight*)(out + size_t(place.x) * a.width + at * RUN + from) = eight;
  }
}

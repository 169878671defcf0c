// Rows of a matrix, by their ids. A thread takes one run.

#include "metal/weights.h"

inline void look_up(RowArguments a, Place place, threadgroup float*, const device uint* ids, const device uint* words,
                    const device uchar* scales, const device uchar* biases, device T* out) {
  const int at = place.y * place.threads + place.index, runs = a.width / RUN;
  if (at >= runs) return;
  const Run run = load_run(Matrix{words, scales, biases}, size_t(ids[place.x]) * runs + at);
#pragma unroll
  for (int i = 0; i < RUN; ++i)
    out[size_t(place.x) * a.width + at * RUN + i] = T(fma(term(run, i) - lift(i), scale_of(run), bias_of(run)));
}

// What the kernels for products share: their operands, and which weights a group of threads takes.

#include "metal/curves.h"
#include "metal/weights.h"

#define PRODUCT_OPERANDS                                                                                               \
  const device T *x, const device T *gains, const device T *residual, const device uint *visits,                       \
      const device float *shares, const device uint *words0, const device uchar *scales0, const device uchar *biases0, \
      const device T *bias0, const device uint *words1, const device uchar *scales1, const device uchar *biases1,      \
      const device T *bias1, const device uint *words2, const device uchar *scales2, const device uchar *biases2,      \
      const device T *bias2, device T *out0, device T *out1, device T *out2

// Consecutive outputs of one matrix. Of a gated pair it has half as many, with the gate's weights in its first half.
struct Band {
  int part, first, width, outputs;
};

inline Band band_at(ProductArguments a, int index, int rows) {
  const int width = a.gated ? rows / 2 : rows;
  const int second = (a.outputs0 + width - 1) / width, third = second + (a.outputs1 + width - 1) / width;
  if (index < second) return Band{0, index * width, width, a.outputs0};
  if (index < third) return Band{1, (index - second) * width, width, a.outputs1};
  return Band{2, (index - third) * width, width, a.outputs2};
}

#define MATRIX(part) (Matrix{OF_PART(part, words), OF_PART(part, scales), OF_PART(part, biases)})

// Of a band's row of weights: its matrix, and its row there. Those past the end repeat the last.
inline int part_of(Band band, int row) { return row < band.width ? band.part : 1; }
inline int row_of(Band band, int row) {
  return min(band.first + (row < band.width ? row : row - band.width), band.outputs - 1);
}

// To one output, and to its factor if it is gated, for each visit that it sums.
inline void add_biases(ProductArguments a, Band band, int column, int first_visit, const device uint* visits,
                       const device float* shares, const device T* bias, const device T* factor_bias,
                       thread float& value, thread float& factor) {
#pragma unroll 1
  for (int visit = first_visit; a.biased && visit < first_visit + a.summed; ++visit) {
    const int at = (a.expert_rows ? int(visits[visit]) * band.outputs : 0) + column;
    if (a.biased >> band.part & 1) value += float(bias[at]) * (a.weighted ? shares[visit] : 1.0f);
    if (a.gated && (a.biased & 2)) factor += float(factor_bias[at]);
  }
}

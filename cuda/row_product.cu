// metal/product.metal for one row, and for 16-bit floats or 4-bit codes, in a third of the instructions. A block puts
// the input in shared memory. Each warp takes a band of weights, two rows at a time, and has the next HELD runs of each
// on their way. Each lane has runs of its own, so the sums that count lie on the diagonal of a tensor core's result.
// With experts the grid's y is the row of output, and if SUMMED, its visits are as one long row.

#include "cuda/pairs.h"
#include "metal/product.h"

#define LAUNCH_BOUNDS __launch_bounds__(kRowThreads, kRowGroups)

// A piece is eight values.
enum { PIECES = RUN / 8, HELD = CODING == kFloats ? 8 : 4, WARPS = kRowThreads / 32 };

struct Staging {
  float squares[32], results[WARPS][32];
};

// Where a piece of input lies, so that a warp reads one piece of each of its runs from consecutive places.
inline int staged_at(int piece) { return piece - piece % (32 * PIECES) + piece % PIECES * 32 + piece / PIECES % 32; }

// It is cheapest to pair codes that lie four apart, so the input is put in that order.
inline uint4 reordered(uint4 input) {
  if (CODING == kFloats) return input;
  return uint4{halves_of(input.x, input.z, 0), halves_of(input.x, input.z, 1), halves_of(input.y, input.w, 0),
               halves_of(input.y, input.w, 1)};
}

inline uint pair_at(const Run& run, int piece, int pair) {
  if constexpr (CODING == kFloats) return run.words[pair];
  return pair_from_codes(run, run.words[piece] >> 4 * pair);
}

inline Matrix rows_from(Matrix matrix, size_t row, int runs) {
  const size_t scale_bytes = GROUP ? row * (runs / (GROUP ? GROUP / RUN : 1)) * sizeof(T) : 0;
  return {matrix.words + row * runs * WORDS, matrix.scales + scale_bytes, matrix.biases + scale_bytes};
}

// Of eight rows of a result, for lane 0. Lanes 0, 4, 9, 13, 18, 22, 27 and 31 hold the diagonal.
inline float trace(const float* sums, int lane) {
  float sum = lane & 4 ? sums[1] : sums[0];
  sum += simd_shuffle_xor(sum, 4);
  sum += simd_shuffle_xor(sum, 9);
  return sum + simd_shuffle_xor(sum, 18);
}

// Each piece times its gains or its visit's share, and then zeros up to a whole warp's runs. Lane 0 gets its warp's
// part of the sum of squares.
inline float stage_input(ProductArguments a, int index, int runs, const uint4* input, const uint4* gains,
                         const float* shares, uint4* staged) {
  const int padded = (runs + 31) / 32 * 32 * PIECES;
  float squares[4] = {};
  for (int first = index; first < padded; first += 2 * kRowThreads) {
    uint4 values[2], factors[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int piece = first + i * kRowThreads, own = min(piece, runs * PIECES - 1);
      const float share = SUMMED ? shares[own / (a.depth / 8)] : 1.0f;
      const uint twice = pair_of(share, share);
      values[i] = piece == own ? input[own] : uint4{};
      factors[i] = a.normed ? gains[own] : uint4{twice, twice, twice, twice};
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint4 v = values[i];
      multiply_tiles(squares, uint4{v.x, 0, v.y, 0}, v.x, v.y);
      multiply_tiles(squares, uint4{v.z, 0, v.w, 0}, v.z, v.w);
      if (const int piece = first + i * kRowThreads; piece < padded)
        staged[staged_at(piece)] = reordered(times(v, factors[i]));
    }
  }
  return trace(squares, index % 32);
}

inline void row_product(ProductArguments a, Place place, float* shared, PRODUCT_OPERANDS) {
  const int lane = place.index % 32, warp = place.index / 32, first_visit = place.y * a.summed;
  const int runs = a.depth / RUN, steps = SUMMED ? a.summed * runs : runs;
  const Band band = band_at(a, place.x * WARPS + warp, a.band_rows);
  const int count = max(0, min(band.width, band.outputs - band.first));
  // Each row of the band's first half goes with one of its second. Of an odd count, the middle one is in both.
  const int pairs = a.gated ? count : (count + 1) / 2, second = count - pairs;

  // The kernel before may be choosing the experts, unless it has already used them.
  if (!SUMMED && a.expert_rows) await_inputs();
  const int first_row = band.first + (!SUMMED && a.expert_rows ? visits[place.y] * a.expert_rows : 0);
  Matrix rows[2] = {rows_from(MATRIX(band.part), first_row, runs),
                    rows_from(MATRIX(a.gated ? 1 : band.part), first_row + second, runs)};
  Run held[HELD][2] = {};
  const auto load = [&](int step, Run* to) {
    if (step >= steps) return;
    const int visit = SUMMED ? step / runs : 0;
    const size_t row = SUMMED ? visits[first_visit + visit] * a.expert_rows : 0;
    to[0] = load_run(rows[0], row, runs, step - visit * runs);
    to[1] = load_run(rows[1], row, runs, step - visit * runs);
  };
#pragma unroll
  for (int i = 0; i < HELD; ++i) load(pairs ? 32 * i + lane : steps, held[i]);
  await_inputs();

  Staging& staging = *(Staging*)shared;
  uint4* staged = (uint4*)(&staging + 1);
  const T* input = x + size_t(a.fan > 1 ? place.y / a.fan : first_visit) * a.depth;
  const float squares =
      stage_input(a, place.index, steps, (const uint4*)input, (const uint4*)gains, shares + first_visit, staged);
  if (lane == 0) staging.squares[warp] = squares;
  sync_group();
  const size_t at = size_t(place.y) * band.outputs + band.first + lane;
  const T added = lane < count && a.added ? residual[at] : T(0.0f);

  float* results = staging.results[warp];
  for (int pair = 0; pair < pairs; ++pair) {
    float sums[2][4] = {};
#pragma unroll 1
    for (int start = 0; start < steps; start += 32 * HELD) {
      int next = start + 32 * HELD;
      if (next >= steps && pair + 1 < pairs) {
        for (Matrix& row : rows) row = rows_from(row, 1, runs);
        next = 0;
      }
#pragma unroll
      for (int i = 0; i < HELD; ++i) {
        if (i == 0 || start + 32 * i < steps) {
#pragma unroll
          for (int piece = 0; piece < PIECES; ++piece) {
            const uint4 b = staged[(start + 32 * i) * PIECES + 32 * piece + lane];
            const auto tile = [&](int first) {
              return uint4{pair_at(held[i][0], piece, first), pair_at(held[i][1], piece, first),
                           pair_at(held[i][0], piece, first + 1), pair_at(held[i][1], piece, first + 1)};
            };
            multiply_tiles(sums[0], tile(0), b.x, b.y);
            multiply_tiles(sums[1], tile(2), b.z, b.w);
          }
        }
        load(next + 32 * i + lane, held[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[0][i] += sums[1][i];
    const float upper = trace(sums[0], lane), lower = trace(sums[0] + 2, lane);
    if (lane == 0) results[pair] = upper;
    if (lane == 0) results[(a.gated ? 16 : second) + pair] = lower;
  }
  sync_lanes();

  const float total = lanes_sum(lane < WARPS ? staging.squares[lane] : 0.0f, 32);
  if (lane >= count) return;
  const float shrink = a.normed ? rsqrt(total / float(a.depth) + a.eps) : 1.0f;
  float value = results[lane] * shrink, factor = a.gated ? results[16 + lane] * shrink : 0.0f;
  add_biases(a, band, band.first + lane, first_visit, visits, shares, OF_PART(band.part, bias), bias1, value, factor);
  OF_PART(band.part, out)[at] = T(activate(a, value, factor) + float(added));
}

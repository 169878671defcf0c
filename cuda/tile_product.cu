// Products on tensor cores, from weights as MLX stores them. A block takes TOKENS rows of input. Its warps stand ACROSS
// the outputs and ALONG the depth, and each takes STRIPS of 16 rows of weights and 128 inputs a step. Shared memory
// holds STAGES steps. With experts, the grid's z is the expert, and `visits` has a list for each: its count, then its
// visits.
//
// A lane decodes whole runs, so it holds other inputs than a tensor core assumes. The order of a sum's terms is free,
// so it takes the same ones of the input.

#include "cuda/pairs.h"
#include "metal/product.h"

// Sizes of a row in one step. A piece is 16 bytes, and padding keeps two rows out of each other's banks. Scales are
// copied in whole words, so they may start within the first.
enum {
  BAND = ACROSS * STRIPS * 16,
  THREADS = 32 * ACROSS * ALONG,
  INPUT_PIECES = 16 * ALONG,
  CODE_PIECES = ALONG * BITS,
  CODE_ROW = CODE_PIECES | 4,
  SCALE_SIZE = CODING == kAffine ? 2 : 1,
  SCALE_ARRAYS = CODING == kFloats ? 0
  : CODING == kAffine              ? 2
                                   : 1,
  SCALE_BYTES = 128 * ALONG / (GROUP ? GROUP : 128) * SCALE_SIZE,
  SCALE_WORDS = (SCALE_BYTES + 3) / 4 + 1,
  ROW_SUMS = BAND + 4
};

struct Stage {
  uint4 input[TOKENS][INPUT_PIECES];
  uint4 codes[BAND][CODE_ROW];
  uint scales[2][BAND][SCALE_WORDS];
};

// Where a piece of input lies. Eight lanes then read eight banks' worth, and a copy still fills whole lines.
inline int swizzled(int token, int piece) { return piece ^ (piece >> 2 & 2) ^ (token % 2 * (RUN == 8 ? 4 : 1)); }

// Weights 8 `piece` to 8 `piece` + 7 of a run, as pairs.
inline uint4 decode(const Run& run, int piece) {
  uint pairs[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int at = 8 * piece + 2 * i;
    if constexpr (CODING == kFloats) {
      pairs[i] = run.words[at / 2];
    } else if constexpr (CODING == kAffine && BITS == 4) {
      pairs[i] = pair_from_codes(run, bytes_of(run.words[piece], run.words[piece] >> 4, i));
    } else {
      pairs[i] = pair_of(fma(term(run, at) - lift(at), scale_of(run), bias_of(run)),
                         fma(term(run, at + 1) - lift(at + 1), scale_of(run), bias_of(run)));
    }
  }
  return uint4{pairs[0], pairs[1], pairs[2], pairs[3]};
}

inline void tile_product(ProductArguments a, Place place, float* shared, PRODUCT_OPERANDS) {
  const Band band = band_at(a, place.y, BAND);
  const int warp = place.index / 32, along = warp % ALONG, top = warp / ALONG * STRIPS * 16;
  const int g = place.index % 32 / 4, t = place.index % 4;
  const int steps = (a.depth + 128 * ALONG - 1) / (128 * ALONG);
  const int row_pieces = a.depth * BITS / 128, row_scales = a.depth / (GROUP ? GROUP : 128) * SCALE_SIZE;
  const uint* list = visits + size_t(place.z) * a.list_length;
  const int count = a.expert_rows ? int(list[0]) : a.rows;
  const auto stored_row = [&](int row) { return size_t(place.z) * a.expert_rows + row_of(band, row); };
  int* sources = (int*)shared;
  Stage* stages = (Stage*)(shared + 64);
  float* results = shared + 64;

  const auto fetch_weights = [&](int step, Stage& to) {
#pragma unroll
    for (int base = 0; base < BAND * CODE_PIECES; base += THREADS) {
      const int row = (base + place.index) / CODE_PIECES, piece = (base + place.index) % CODE_PIECES;
      const int at = step * CODE_PIECES + piece;
      const uint4* from = (const uint4*)OF_PART(part_of(band, row), words) + stored_row(row) * row_pieces;
      if (base + THREADS <= BAND * CODE_PIECES || row < BAND)
        start_copy(&to.codes[row][piece], from + min(at, row_pieces - 1), at < row_pieces);
    }
#pragma unroll
    for (int base = 0; SCALE_ARRAYS && base < BAND * SCALE_WORDS; base += THREADS) {
      const int row = (base + place.index) / SCALE_WORDS, word = (base + place.index) % SCALE_WORDS;
      const size_t start = stored_row(row) * row_scales;
      const int at = ((int(start % 4) + step * SCALE_BYTES) & ~3) + 4 * word - int(start % 4);
      const int bytes = min(max(row_scales - at, 0), 4);
      const size_t from = bytes ? start + at : 0;
      if (row >= BAND) break;
      start_copy(&to.scales[0][row][word], OF_PART(part_of(band, row), scales) + from, bytes);
      if (SCALE_ARRAYS > 1) start_copy(&to.scales[1][row][word], OF_PART(part_of(band, row), biases) + from, bytes);
    }
  };
  const auto run_at = [&](int step, const Stage& from, int row, int index) {
    Run run;
    load_words((const uint*)from.codes[row] + index * WORDS, WORDS, run.words);
    const int at = (uint(stored_row(row)) * row_scales + step * SCALE_BYTES) % 4 +
                   index * RUN / (GROUP ? GROUP : 128) * SCALE_SIZE;
    if (SCALE_ARRAYS == 1) run.exponent = ((const uchar*)from.scales[0][row])[at];
    if (SCALE_ARRAYS == 2) run.scale = *(const T*)((const uchar*)from.scales[0][row] + at);
    if (SCALE_ARRAYS == 2) run.bias = *(const T*)((const uchar*)from.scales[1][row] + at);
    return run;
  };

  for (int first = place.x * TOKENS; first < count; first += place.width * TOKENS) {
    const int tokens = min(int(TOKENS), count - first);
    const auto visit_of = [&](int token) { return a.expert_rows ? int(list[1 + first + token]) : first + token; };
    const auto fetch = [&](int step) {
      Stage& to = stages[step % STAGES];
      fetch_weights(step, to);
      const int piece = place.index % INPUT_PIECES, column = (step * INPUT_PIECES + piece) * 8;
      const T* from = x + min(column, a.depth - 8);
#pragma unroll
      for (int i = 0; i < TOKENS; i += 2 * ACROSS) {
        const int token = i + place.index / INPUT_PIECES;
        if (token < tokens)
          start_copy(&to.input[token][swizzled(token, piece)], from + size_t(sources[token]) * a.depth,
                     column < a.depth);
      }
    };
    if (place.index < tokens) sources[place.index] = visit_of(place.index) / a.fan;
    sync_group();

    float sums[STRIPS][TOKENS / 8][4] = {};
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; ++step) {
      if (step >= 0) await_copies<STAGES - 2>();
      if (step + STAGES - 1 < steps) fetch(step + STAGES - 1);
      end_copies();
      if (step < 0) continue;
      const Stage& from = stages[step % STAGES];
      Run runs[STRIPS][2];
#pragma unroll
      for (int piece = 0; piece < 4; ++piece) {
        const int run = (along * 32 / RUN + piece / (RUN / 8)) * 4 + t, within = piece % (RUN / 8);
        uint4 b[TOKENS / 8];
#pragma unroll
        for (int tile = 0; tile < TOKENS / 8; ++tile)
          b[tile] = from.input[8 * tile + g][swizzled(g, run * RUN / 8 + within)];
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip) {
          if (within == 0) runs[strip][0] = run_at(step, from, top + 16 * strip + g, run);
          if (within == 0) runs[strip][1] = run_at(step, from, top + 16 * strip + g + 8, run);
          const uint4 upper = decode(runs[strip][0], within), lower = decode(runs[strip][1], within);
#pragma unroll
          for (int tile = 0; tile < TOKENS / 8; ++tile)
            multiply_tiles(sums[strip][tile], uint4{upper.x, lower.x, upper.y, lower.y}, b[tile].x, b[tile].y);
#pragma unroll
          for (int tile = 0; tile < TOKENS / 8; ++tile)
            multiply_tiles(sums[strip][tile], uint4{upper.z, lower.z, upper.w, lower.w}, b[tile].z, b[tile].w);
        }
      }
    }

    sync_group();
#pragma unroll
    for (int i = 0; i < STRIPS * TOKENS / 2; ++i) {
      const int strip = i / (TOKENS / 2), tile = i / 4 % (TOKENS / 8), token = 8 * tile + 2 * t + i % 2;
      results[(along * TOKENS + token) * ROW_SUMS + top + 16 * strip + i % 4 / 2 * 8 + g] = sums[strip][tile][i % 4];
    }
    sync_group();

    for (int i = place.index; i < tokens * band.width; i += THREADS) {
      const int token = a.gated ? i / (BAND / 2) : i / BAND, row = i - token * band.width, column = band.first + row;
      if (column >= band.outputs) continue;
      float value = 0, factor = 0;
#pragma unroll
      for (int part = 0; part < ALONG; ++part) {
        value += results[(part * TOKENS + token) * ROW_SUMS + row];
        if (a.gated) factor += results[(part * TOKENS + token) * ROW_SUMS + row + BAND / 2];
      }
      if (a.biased >> band.part & 1) value += float(OF_PART(band.part, bias)[place.z * band.outputs + column]);
      if (a.gated && (a.biased & 2)) factor += float(bias1[place.z * band.outputs + column]);
      const size_t at = size_t(visit_of(token)) * band.outputs + column;
      OF_PART(band.part, out)[at] = T(activate(a, value, factor) + (a.added ? float(residual[at]) : 0.0f));
    }
  }
}

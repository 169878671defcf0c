#include "cpu/selection.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/pool.h"

namespace mi::cpu {
namespace {

// The keys of 32 positions are a panel of floats, so a token's heads are the rows of a product.
std::vector<float> scores_of(const Kernels& kernels, const Selection& in, size_t token, int positions) {
  const HeadLayout layout = in.pages.shape.layout();
  const Format format{.real = layout.keys.real};
  const int dim = layout.dim;
  std::vector<float> query(dim), encoded(size_t(in.heads) * dim), tile(size_t(in.heads) * kPanel);
  for (int head = 0; head < in.heads; ++head) {
    std::copy_n(in.queries + (token * in.heads + head) * dim, dim, query.begin());
    in.pages.rotation.apply(kernels, token, query.data());
    const int first = head / kRowBlock * kRowBlock;
    kernels.encode(query.data(), dim, format, head - first, std::min(kRowBlock, in.heads - first),
                   reinterpret_cast<uint8_t*>(&encoded[size_t(first) * dim]));
  }
  std::vector<float> scores(round_up(positions, kPanel));
  alignas(64) uint8_t scratch[kProductScratch];
  for (int at = 0; at < positions; at += kPanel) {
    const uint8_t* page = in.sequence.pages[at / kPage] + in.pages.layer * layout.bytes;
    float* own = &scores[at];
    kernels.multiply({page + at % kPage / kPanel * layout.keys.panel_bytes, dim, format}, encoded.data(), in.heads, own,
                     tile.data(), scratch);
    for (int head = 0; head < in.heads; ++head) {
      for (int i = 0; i < kPanel; ++i)
        own[i] += in.weights[token * in.heads + head] * std::max(tile[head * kPanel + i], 0.0f);
    }
  }
  std::ranges::replace_if(scores, [](float score) { return std::isnan(score); }, -INFINITY);
  return scores;
}

}  // namespace

void select_positions(const Context& context, const Selection& selection) {
  const Sequence& sequence = selection.sequence;
  const size_t width = sequence.position + sequence.count;
  parallel_for(context.threads, sequence.count, [&](int row) {
    const int positions = sequence.position + row + 1, kept = std::min(positions, selection.count);
    std::vector<int> order(positions);
    std::iota(order.begin(), order.end(), 0);
    if (kept < positions) {
      const std::vector<float> scores = scores_of(*context.kernels, selection, sequence.first + row, positions);
      std::nth_element(order.begin(), order.begin() + kept, order.end(),
                       [&](int a, int b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
    }
    uint8_t* mask = selection.mask + row * width;
    std::fill_n(mask, width, 0);
    for (int i = 0; i < kept; ++i) mask[order[i]] = 1;
  });
}

}  // namespace mi::cpu

#include "cluster/partition.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace mi::cluster {

std::vector<Range> partition(std::span<const Load> blocks, std::span<const double> rooms) {
  const int count = int(blocks.size()), ranks = int(rooms.size());
  std::vector<Load> before(1);
  for (const auto [weights, cache] : blocks)
    before.push_back({before.back().weights + weights, before.back().cache + cache});
  struct Best {
    // The bytes that do not fit, and then the sum of weights² / room, which is least if they are in proportion.
    std::pair<double, double> cost = {INFINITY, INFINITY};
    int first = 0;
  };
  // For the first so many ranks, with the first so many blocks.
  std::vector best(ranks + 1, std::vector<Best>(count + 1));
  best[0][0].cost = {0, 0};
  for (int rank = 0; rank < ranks; ++rank) {
    const double room = std::max(rooms[rank], 1.0);
    for (int end = rank + 1; end <= count; ++end) {
      for (int first = rank; first < end; ++first) {
        const double weights = before[end].weights - before[first].weights,
                     cache = before[end].cache - before[first].cache;
        const auto [excess, spread] = best[rank][first].cost;
        const std::pair cost{excess + std::max(weights + cache - room, 0.0), spread + weights * weights / room};
        if (cost < best[rank + 1][end].cost) best[rank + 1][end] = {cost, first};
      }
    }
  }
  std::vector<Range> ranges(ranks);
  for (int rank = ranks, end = count; rank > 0; end = ranges[--rank].first)
    ranges[rank - 1] = {best[rank][end].first, end};
  return ranges;
}

}  // namespace mi::cluster

#include "cluster/partition.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace mi::cluster {

std::vector<Range> partition(std::span<const double> blocks, std::span<const double> rooms) {
  const int count = int(blocks.size()), ranks = int(rooms.size());
  std::vector<double> before(count + 1);
  std::partial_sum(blocks.begin(), blocks.end(), before.begin() + 1);
  struct Best {
    // The bytes that do not fit, and then the sum of load² / room, which is least for proportional loads.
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
        const double load = before[end] - before[first];
        const auto [excess, spread] = best[rank][first].cost;
        const std::pair cost{excess + std::max(load - room, 0.0), spread + load * load / room};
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

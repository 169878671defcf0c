#include "cpu/bandwidth.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <vector>

#include "base/block.h"
#include "cpu/product.h"

namespace mi::cpu {

double measure_bandwidth(const Context& context, Format format) {
  PackedMatrix matrix{kPanel, 2048, format};
  matrix.outputs *= int(kBandwidthProbeBytes / matrix.panel_bytes());
  const Block weights(matrix.bytes());
  // Memory that has never been written is all one page, which would stay in the cache.
  std::memset(matrix.data = weights.data(), 0, matrix.bytes());
  std::vector<float> x(matrix.inputs, 1), out(matrix.outputs);
  const Projection projection{matrix, nullptr, out.data()};
  double times[5];
  for (double& seconds : times) {
    const auto started = std::chrono::steady_clock::now();
    run_product(context, {x.data(), 1, matrix.inputs, {&projection, 1}});
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  }
  std::sort(std::begin(times), std::end(times));
  return double(matrix.bytes()) / times[2];
}

}  // namespace mi::cpu

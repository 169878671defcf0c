#include "weights/importance.h"

#include <cmath>
#include <numeric>

namespace mi::weights {
namespace {

// Every input counts for at least this share of the average one, since the estimate can be far too low.
constexpr double kFloor = 0.5;

}  // namespace

std::vector<float> importance_of(const std::vector<Energies>& sources) {
  if (sources.empty()) return {};
  std::vector<double> product(sources.front()->size(), 1);
  for (const Energies& source : sources) {
    for (size_t i = 0; i < product.size(); ++i) product[i] *= source->at(i);
  }
  const double mean = std::accumulate(product.begin(), product.end(), 0.0) / double(product.size());
  if (!std::isnormal(mean)) return {};
  std::vector<float> importance;
  for (const double energy : product) importance.push_back(float(energy / mean + kFloor));
  return importance;
}

void measure_rows(const cpu::Kernels& kernels, const cpu::Rows& rows, const float* importance, float* energies) {
  std::vector<float> row(rows.inputs);
  for (int i = 0; i < rows.count; ++i) {
    kernels.widen(rows.format.real, rows.weights + i * cpu::weight_row_bytes(rows.inputs, rows.format), row.size(),
                  row.data());
    energies[i] = kernels.sum_of_squares(row.data(), importance, rows.inputs);
  }
}

}  // namespace mi::weights

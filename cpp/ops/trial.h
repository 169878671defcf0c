#pragma once

// Runs our GPU kernels beside their twins, on small inputs.

#include <random>

#include "gpu/runtime.h"
#include "ops/linear.h"

namespace mi::ops {

// Seeded values on a backend. They are the same on any, since they are rounded to the type that is on trial.
class Samples {
 public:
  Samples(const Backend& where, mx::Dtype real) : backend(where), real_(real) {}

  mx::array values(mx::Shape shape, float deviation = 1);
  // In float32 on any backend.
  mx::array floats(int count);
  // [rows, count], with no two alike in a row.
  mx::array distinct(int rows, int count);
  Norm norm(int size) { return {values({size}), 0.01f}; }
  // The format is one that MLX has, or a trellis, which a backend without our kernels gets as floats. The outputs are
  // rounded up to whole rings if those lie along them.
  std::shared_ptr<const Matrix> matrix(int outputs, int inputs, Format format);
  Linear linear(int outputs, int inputs, Format format, bool biased);

  const Backend& backend;

 private:
  std::vector<float> draw(size_t count, float deviation);
  std::shared_ptr<const Matrix> trellis(int outputs, int inputs, Format format);

  mx::Dtype real_;
  std::mt19937 random_;
};

using Scene = std::function<std::vector<mx::array>(Samples&)>;

// Plays the scene with the backend's kernels in `real`, and with stock MLX on the CPU in float32. Says what is wrong,
// or else nothing. `coarsest` is the narrowest type that the scene rounds to.
std::string fault_of(const Backend& backend, mx::Dtype real, mx::Dtype coarsest, const Scene& scene);

}  // namespace mi::ops

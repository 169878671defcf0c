#pragma once

// An error in a weight matters in proportion to the square of its input. No text is run while loading, so the inputs'
// sizes are guessed from the weights before them: a norm's gains, or the rows that make the input. The guess is rough,
// but it finds the few inputs that are hundreds of times larger than the rest.

#include <memory>
#include <vector>

#include "cpu/matrix.h"

namespace mi::weights {

// An estimate of the mean square of each of a layer's outputs, in no particular unit.
using Energies = std::shared_ptr<std::vector<float>>;

// For an input that is the product of these layers' outputs. Empty if there are none.
std::vector<float> importance_of(const std::vector<Energies>& sources);

// The energies of rows of floats. `importance` is that of their inputs, or null.
void measure_rows(const cpu::Kernels& kernels, const cpu::Rows& rows, const float* importance, float* energies);

}  // namespace mi::weights

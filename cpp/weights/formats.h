#pragma once

// Which tensors hold a module's matrix, and in what format.

#include "weights/quantization.h"
#include "weights/stored_matrix.h"
#include "weights/tensors.h"

namespace mi::weights {

// Whether the module has a matrix in any format, and whether that is one of floats.
bool has_matrix(const Tensors& tensors, const std::string& module);
bool has_float_matrix(const Tensors& tensors, const std::string& module);

bool has_gguf_blocks(const Tensors& tensors);

// `module` is its name in the checkpoint, and `path` ours. `rows` is its shape without the last axis, and has no more
// elements than an int counts.
StoredMatrix take_matrix(Tensors& tensors, const StoredPrecisions& precisions, const std::string& module,
                         const std::string& path, const mx::Shape& rows, int inputs);

// The tensor that stands for the module's matrix, whatever its format. A stack of experts may have no ".weight".
std::string weights_name(const Tensors& tensors, const std::string& module);

}  // namespace mi::weights

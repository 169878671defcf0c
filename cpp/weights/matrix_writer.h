#pragma once

#include "weights/tensor_writer.h"
#include "weights/transfer.h"

namespace mi::weights {

// The endings of the names of a module's tensors, in the order of a StoredMatrix's parts.
constexpr const char* kPartNames[StoredMatrix::kParts] = {".weight", ".scales", ".biases"};

// Declares a module's tensors as MLX holds them, and returns a sink that writes rows there, quantizing them if they are
// floats and `format` has bits. That is affine, mxfp4 or a trellis on axis 1.
Transfer::Sink write_module(std::shared_ptr<TensorWriter> writer, const cpu::Kernels& kernels, const Origin& origin,
                            int inputs, ops::Format format);

}  // namespace mi::weights

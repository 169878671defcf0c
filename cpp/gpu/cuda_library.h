#pragma once

// The few calls that we make to NVIDIA's libraries, and to what MLX's CUDA build exports for extensions. They are found
// at run time, since the same addon also serves MLX's other builds. Each throws if it fails.

#include <string>

#include "gpu/runtime.h"

namespace mi::gpu::cuda {

// Of the card, as 90 for 9.0.
int capability();

// Machine code for the card.
std::string compile(const std::string& text);

// The function `kernel` in it. MLX must have used the card on this thread.
void* load(const std::string& code, int shared_bytes);

void* address_of(const mx::array& array);

// Adds a launch to the stream's work, after whatever there writes these arrays. `parameters` point at the values.
void enqueue(mx::Stream stream, void* function, Grid grid, int shared_bytes, void** parameters,
             const std::vector<mx::array>& inputs, const std::vector<mx::array>& outputs);

}  // namespace mi::gpu::cuda

#pragma once

// The few calls that we make to NVIDIA's libraries, and to what MLX's CUDA build exports for extensions. They are found
// at run time, since the same addon also serves MLX's other builds. Each throws if it fails.

#include <string>

#include "gpu/runtime.h"

namespace mi::gpu::cuda {

// Of the card, as 90 for 9.0.
int capability();
int processors();

// Machine code for the card.
std::string compile(const std::string& text);

// The function `kernel` in it. MLX must have used the card on this thread.
void* load(const std::string& code, int shared_bytes);

void* address_of(const mx::array& array);

struct Start {
  void* function;
  Grid grid;
  // They point at the values.
  void** parameters;
  // As await_inputs in cuda/prelude.h describes.
  bool early;
};

// Adds a launch to the stream's work, after whatever there writes these arrays.
void enqueue(mx::Stream stream, const Start& start, const std::vector<mx::array>& inputs,
             const std::vector<mx::array>& outputs);

// Another thread calls it once the work so far has been sent to the card, and done.
void when_done(mx::Stream stream, std::function<void()> task);

}  // namespace mi::gpu::cuda

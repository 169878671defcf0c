#pragma once

// MLX's collectives, counted. MLX joins one group in a process's life, so there is one, and no handle for it.

#include <string>

#include "base/mlx.h"

namespace mi::ops::collective {

// Waits for the other ranks. MLX reads who they are from the environment. `transport` is MLX's name for a back end.
void join_group(const std::string& transport);

int rank();
int size();

mx::array sum(const mx::array& x);
// Every rank's `x`, one after another.
mx::array gather(const mx::array& x);
// Evaluating the result sends it.
mx::array send_to_next(const mx::array& x);
mx::array receive_from_previous(mx::Shape shape, mx::Dtype dtype);

// The calls of those four so far, and the bytes of their arrays. Callable from any thread.
struct Traffic {
  size_t exchanges, bytes;
};
Traffic traffic();

}  // namespace mi::ops::collective

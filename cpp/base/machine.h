#pragma once

#include <cstddef>

namespace mi {

// RAM, or the container's limit if that is lower.
size_t machine_memory();

// Physical cores that this process may use, within its affinity and its container's quota. On a Mac, the fast cores.
int machine_cores();

}  // namespace mi

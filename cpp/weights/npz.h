#pragma once

#include "weights/safetensors.h"

namespace mi::weights {

// The arrays of an uncompressed NumPy archive, from its headers. Throws INVALID_MODEL, naming the file.
StoredTensors open_npz(const std::string& path);

}  // namespace mi::weights

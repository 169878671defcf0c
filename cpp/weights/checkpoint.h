#pragma once

#include "base/json.h"
#include "weights/safetensors.h"

namespace mi::weights {

Json read_config(const std::string& folder);

// The tensors of all the folder's weight files, from their headers.
StoredTensors open_shards(const std::string& folder);

}  // namespace mi::weights

#pragma once

#include "base/folder.h"
#include "base/json.h"
#include "weights/safetensors.h"

namespace mi::weights {

Json read_json(const Folder& folder, const std::string& name);
Json read_config(const Folder& folder);

// Its kv_config.json, or null.
Json read_cache_widths(const Folder& folder);

// The tensors of all the folder's weight files, from their headers.
StoredTensors open_shards(const Folder& folder);

// Those of the file in which some converters keep the encoders of pictures and sound, if it is there.
StoredTensors open_sidecar(const Folder& folder);

}  // namespace mi::weights

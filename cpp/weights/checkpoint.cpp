#include "weights/checkpoint.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "weights/npz.h"

namespace mi::weights {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxJsonBytes = 100'000'000;

bool is_present(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

Json read_json(const std::string& path) {
  const File file(path);
  if (file.size() > kMaxJsonBytes) throw Error(Code::invalid_model, path, " is over the limit of 100 MB for JSON.");
  return Json::parse(file.read_text(0, file.size()), path);
}

// The same rule as lib/hub/selection.ts, which decides what to download.
std::set<std::string> shard_names(const std::string& folder) {
  std::set<std::string> names;
  if (const std::string index = folder + "/model.safetensors.index.json"; is_present(index)) {
    const Json shards = read_json(index)["weight_map"];
    for (const auto& [tensor, shard] : shards.object()) {
      if (fs::path(shard.string()).filename() != shard.string()) {
        throw Error(Code::invalid_model, index, " names a file outside its folder: ", shard.string(), ".");
      }
      names.insert(shard.string());
    }
  } else if (is_present(folder + "/model.safetensors")) {
    names.insert("model.safetensors");
  } else {
    for (const auto& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if ((name.starts_with("model") || name.starts_with("weights")) && name.ends_with(".safetensors"))
        names.insert(name);
    }
    if (names.empty() && is_present(folder + "/weights.npz")) names.insert("weights.npz");
  }
  return names;
}

}  // namespace

Json read_config(const std::string& folder) {
  if (!is_present(folder + "/config.json")) {
    throw Error(Code::invalid_model, folder, " has no config.json. Name the folder that holds the model's files.");
  }
  return read_json(folder + "/config.json");
}

StoredTensors open_shards(const std::string& folder) {
  StoredTensors tensors;
  for (const std::string& name : shard_names(folder)) {
    if (!is_present(folder + '/' + name)) {
      throw Error(Code::invalid_model, folder, " lacks ", name, ", one of its weight files. Download the model again.");
    }
    StoredTensors shard = (name.ends_with(".npz") ? open_npz : open_safetensors)(folder + '/' + name);
    tensors.merge(shard);
    if (!shard.empty()) {
      throw Error(Code::invalid_model, "In ", folder, ", the tensor ", shard.begin()->first, " is in ", name,
                  " and in another file too. Remove the files that do not belong to this model.");
    }
  }
  if (tensors.empty()) {
    throw Error(Code::invalid_model, folder,
                " has no weights in safetensors files, nor a weights.npz. No other format is read.");
  }
  return tensors;
}

}  // namespace mi::weights

#include "weights/checkpoint.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "weights/npz.h"

namespace mi::weights {
namespace {

constexpr const char* kGgufTable = "gguf.json";
constexpr const char* kSidecars[] = {"optiq_vision.safetensors", "optiq/optiq_vision.safetensors"};

// The same rule as lib/hub/selection.ts, which decides what to download.
std::set<std::string> shard_names(const Folder& folder) {
  std::set<std::string> names;
  if (const std::string index = "model.safetensors.index.json"; folder.has(index)) {
    const Json shards = read_json(folder, index)["weight_map"];
    for (const auto& [tensor, shard] : shards.object()) {
      if (std::ranges::count(kSidecars, shard.string())) continue;
      if (std::filesystem::path(shard.string()).filename() != shard.string()) {
        throw Error(Code::invalid_model, folder.path(), '/', index,
                    " names a file outside its folder: ", shard.string(), ".");
      }
      names.insert(shard.string());
    }
  } else if (folder.has("model.safetensors")) {
    names.insert("model.safetensors");
  } else {
    for (const std::string& name : folder.names()) {
      if ((name.starts_with("model") || name.starts_with("weights")) && name.ends_with(".safetensors"))
        names.insert(name);
    }
    if (names.empty() && folder.has("weights.npz")) names.insert("weights.npz");
  }
  return names;
}

}  // namespace

Json read_json(const Folder& folder, const std::string& name) {
  return Json::parse(folder.read_text(name), folder.path() + '/' + name);
}

Json read_config(const Folder& folder) {
  if (!folder.has("config.json")) {
    throw Error(Code::invalid_model, folder.path(),
                " has no config.json. Name the folder that holds the model's files.");
  }
  return read_json(folder, "config.json");
}

Json read_cache_widths(const Folder& folder) {
  return folder.has("kv_config.json") && !folder.is_described(kGgufTable) ? read_json(folder, "kv_config.json")
                                                                          : Json();
}

StoredTensors open_shards(const Folder& folder) {
  if (folder.is_described(kGgufTable)) return open_listed(folder, read_json(folder, kGgufTable));
  StoredTensors tensors;
  for (const std::string& name : shard_names(folder)) {
    if (!folder.has(name)) {
      throw Error(Code::invalid_model, folder.path(), " lacks ", name,
                  ", one of its weight files. Download the model again.");
    }
    const auto file = folder.open(name);
    StoredTensors shard = name.ends_with(".npz") ? open_npz(file->path()) : open_safetensors(file);
    tensors.merge(shard);
    if (!shard.empty()) {
      throw Error(Code::invalid_model, "In ", folder.path(), ", the tensor ", shard.begin()->first, " is in ", name,
                  " and in another file too. Remove the files that do not belong to this model.");
    }
  }
  if (tensors.empty()) {
    throw Error(Code::invalid_model, folder.path(),
                " has no weights in safetensors files, nor a weights.npz. No other format is read.");
  }
  return tensors;
}

StoredTensors open_sidecar(const Folder& folder) {
  for (const char* name : kSidecars) {
    if (folder.has(name) && !folder.is_described(kGgufTable)) return open_safetensors(folder.open(name));
  }
  return {};
}

}  // namespace mi::weights

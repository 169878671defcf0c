#pragma once

#include "binding/values.h"
#include "engine/request.h"
#include "engine/weights_load.h"

namespace mi::binding {

inline Folder to_folder(const std::string& path, Napi::Value files, bool on_disk) {
  if (files.IsUndefined()) return path;
  const auto described = list(files, [&](Napi::Value entry) -> Folder::Files::value_type {
    const Napi::Object file = entry.ToObject();
    const std::string name = text(file["name"]);
    const auto head = elements<uint8_t>(file["head"]);
    return {name, std::make_shared<File>(path + '/' + name, number<size_t>(file["size"]),
                                         std::string(head.begin(), head.end()))};
  });
  return {path, {described.begin(), described.end()}, on_disk};
}

inline engine::WeightsSpec to_weights_spec(Napi::Object spec) {
  const std::string device = text(spec["device"]);
  using enum ops::DeviceChoice;
  return {to_folder(text(spec["folder"]), spec["made"], true),
          device == "cpu"   ? cpu
          : device == "gpu" ? gpu
                            : automatic,
          number<int>(spec["threads"]),
          weights::wanted_precision(text(spec["mode"]), number<int>(spec["bits"]), number<int>(spec["groupSize"])),
          number<size_t>(spec["memoryLimit"])};
}

inline Napi::Value from_load_progress(Napi::Env env, const engine::LoadProgress& progress) {
  auto object = Napi::Object::New(env);
  object["loadedBytes"] = double(progress.loaded_bytes);
  object["totalBytes"] = double(progress.total_bytes);
  return object;
}

// Defines the job that disposes of a T on the engine thread, and ends once what it had to write is on disk.
template <class T>
void define_disposal(Napi::Object exports, const char* name) {
  define(exports, name, [](Info info) {
    engine::post([object = unwrap<T>(info[2]), listener = reporter(info, to_undefined, to_undefined)] {
      object->dispose();
      engine::post_io(engine::Urgency::background, [listener] { listener->done({}); });
    });
  });
}

// Gives a request to the T that `owner` holds.
template <class T>
void submit(Napi::Value owner, std::shared_ptr<engine::Request> request) {
  engine::post([object = unwrap<T>(owner), request = std::move(request)] { object->submit(request); });
}

}  // namespace mi::binding

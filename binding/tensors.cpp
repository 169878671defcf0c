#include "engine/tensors.h"

#include <cstring>

#include "binding/exports.h"
#include "binding/values.h"
#include "engine/thread.h"

namespace mi::binding {
namespace {

tensor::Tensor to_tensor(Napi::Value handle) { return *unwrap<tensor::Tensor>(handle); }

Napi::Value from_values(Napi::Env env, const engine::HostValues& values) {
  return wrap(env, std::make_shared<engine::HostValues>(values));
}

Napi::Value from_named(Napi::Env env, const engine::NamedTensors& tensors) {
  return to_array(env, tensors, [&](const auto& named) {
    auto entry = Napi::Object::New(env);
    entry["name"] = named.first;
    entry["tensor"] = from_tensor(env, named.second);
    return entry;
  });
}

}  // namespace

Napi::Value from_tensor(Napi::Env env, const tensor::Tensor& tensor) {
  size_t bytes = mx::size_of(tensor.dtype());
  for (const int extent : tensor.shape()) bytes *= extent;
  auto object = Napi::Object::New(env);
  object["handle"] = wrap(env, std::make_shared<tensor::Tensor>(tensor), bytes);
  object["shape"] = to_array(env, tensor.shape(), [](int extent) { return extent; });
  object["dtype"] = tensor::name_of(tensor.dtype());
  return object;
}

void define_tensors(Napi::Object exports) {
  define(exports, "tensorFrom", [](Info info) {
    const auto extents = list(info[0], number<int>);
    const auto node = engine::make_owned<tensor::Node>(mx::Shape(extents.begin(), extents.end()),
                                                       tensor::dtype_named(text(info[1])), elements<uint8_t>(info[2]));
    return from_tensor(info.Env(), {node});
  });

  define(exports, "tensorApply", [](Info info) {
    const auto settings = list(info[2], [](Napi::Value setting) { return list(setting, number<double>); });
    const auto node = engine::make_owned<tensor::Node>(tensor::Operation{text(info[0]), settings, text(info[3])},
                                                       list(info[1], to_tensor));
    auto results = Napi::Array::New(info.Env());
    for (uint32_t i = 0; i < node->results(); ++i) results[i] = from_tensor(info.Env(), {node, i});
    return results;
  });

  define(exports, "readTensor",
         [](Info info) { engine::read_tensor(to_tensor(info[2]), reporter(info, to_undefined, from_values)); });

  define(exports, "copyValues", [](Info info) {
    const auto values = unwrap<engine::HostValues>(info[0]);
    const auto offset = number<size_t>(info[1]);
    auto target = info[2].As<Napi::Uint8Array>();
    if (offset + target.ByteLength() > values->bytes) throw std::logic_error("a copy runs past a tensor's values");
    std::memcpy(target.Data(), values->data + offset, target.ByteLength());
  });

  define(exports, "loadTensors",
         [](Info info) { engine::load_tensors(text(info[2]), reporter(info, to_undefined, from_named)); });

  define(exports, "saveTensors", [](Info info) {
    const auto entries = list(info[3], [](Napi::Value entry) {
      return std::pair(text(entry.ToObject().Get("name")), to_tensor(entry.ToObject().Get("handle")));
    });
    engine::save_tensors(text(info[2]), {entries.begin(), entries.end()}, reporter(info, to_undefined, to_undefined));
  });
}

}  // namespace mi::binding

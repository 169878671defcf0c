#include "binding/exports.h"
#include "binding/values.h"
#include "engine/thread.h"
#include "gpu/runtime.h"

namespace mi::binding {
namespace {

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  define(exports, "connect", [](Info info) { return wrap(info.Env(), Channel::open(info[0].As<Napi::Function>())); });
  define(exports, "cancel", [](Info info) { unwrap<Channel>(info[0])->cancel(number<uint32_t>(info[1])); });
  define(exports, "keepAlive",
         [](Info info) { unwrap<Channel>(info[0])->keep_alive(info.Env(), info[1].ToBoolean()); });
  define(exports, "release", [](Info info) { info[0].As<Napi::External<Handle>>().Data()->release(info.Env()); });
  define(exports, "adoptMainThread", [](Info) { engine::shut_down_with_this_thread(); });
  define(exports, "takeWarning", [](Info info) { return Napi::String::New(info.Env(), gpu::take_warning()); });
  define_cluster(exports);
  define_decoding(exports);
  define_encoders(exports);
  define_grammars(exports);
  define_models(exports);
  define_sessions(exports);
  define_speech(exports);
  define_tensors(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(mlx_inference, initialize)

}  // namespace mi::binding

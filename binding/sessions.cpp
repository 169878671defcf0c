#include "binding/exports.h"
#include "binding/loading.h"
#include "engine/session_jobs.h"

namespace mi::binding {
namespace {

using engine::Runner, engine::Session;

Napi::Value from_opened(Napi::Env env, const engine::OpenedSession& opened) {
  auto object = Napi::Object::New(env);
  object["handle"] = wrap(env, opened.session);
  object["length"] = opened.length;
  return object;
}

}  // namespace

void define_sessions(Napi::Object exports) {
  define(exports, "openSession", [](Info info) {
    const auto session = engine::make_owned<Session>();
    engine::post([runner = unwrap<Runner>(info[0]), session] { runner->adopt(session); });
    return wrap(info.Env(), session);
  });

  define(exports, "forward", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    engine::ForwardSpec forward{unwrap<Session>(spec["session"]), number<int>(spec["keep"]),
                                elements<uint32_t>(spec["tokens"]), spec.Get("allLogits").ToBoolean()};
    submit<Runner>(info[2],
                   std::make_shared<engine::Forward>(std::move(forward), reporter(info, to_undefined, from_tensor)));
  });

  define(exports, "forkSession", [](Info info) {
    engine::fork_session(unwrap<Runner>(info[2]), unwrap<Session>(info[3]), number<int>(info[4]),
                         reporter(info, to_undefined, from_object<Session>));
  });

  define(exports, "saveSession", [](Info info) {
    engine::save_session(unwrap<Runner>(info[2]), unwrap<Session>(info[3]), number<int>(info[4]), text(info[5]),
                         reporter(info, to_undefined, to_undefined));
  });

  define(exports, "loadSession", [](Info info) {
    engine::load_session(unwrap<Runner>(info[2]), text(info[3]), reporter(info, to_undefined, from_opened));
  });
}

}  // namespace mi::binding

#pragma once

#include <napi.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/error.h"

namespace mi::binding {

// The way from the engine thread up to one JavaScript environment. Messages wait here and are delivered in batches, so
// the engine never waits for JavaScript. When the environment ends, the channel closes and all its calls count as
// cancelled.
class Channel {
 public:
  enum class Kind { progress, done, failed };
  // Runs on the JavaScript thread.
  using Payload = std::function<Napi::Value(Napi::Env)>;
  using Flag = std::shared_ptr<std::atomic<bool>>;

  // `receive(id, kind, payload)` gets each message.
  static std::shared_ptr<Channel> open(Napi::Function receive);

  // These three belong to the JavaScript thread. `begin` returns the call's cancellation flag.
  Flag begin(uint32_t id);
  void cancel(uint32_t id);
  void keep_alive(Napi::Env env, bool alive);

  // From any thread. `done` or `failed` ends a call.
  void send(uint32_t id, Kind kind, Payload payload);
  bool closed() const { return closed_; }

 private:
  struct Message {
    uint32_t id;
    Kind kind;
    Payload payload;
  };

  void deliver(Napi::Env env, Napi::Function receive);
  void close();

  std::unordered_map<uint32_t, Flag> calls_;
  std::mutex mutex_;
  std::vector<Message> messages_;
  napi_threadsafe_function wake_ = nullptr;
  std::atomic<bool> closed_{false};
};

// {code, message}, which lib/native.ts turns into an InferenceError.
Napi::Value describe(Napi::Env env, const Error& error);

}  // namespace mi::binding

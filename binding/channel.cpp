#include "binding/channel.h"

#include "engine/thread.h"

namespace mi::binding {

Napi::Value describe(Napi::Env env, const Error& error) {
  auto object = Napi::Object::New(env);
  object["code"] = name_of(error.code());
  object["message"] = error.what();
  return object;
}

std::shared_ptr<Channel> Channel::open(Napi::Function receive) {
  const Napi::Env env = receive.Env();
  const auto channel = std::make_shared<Channel>();
  const auto finalize = [](napi_env, void* held, void*) {
    const std::unique_ptr<std::shared_ptr<Channel>> last(static_cast<std::shared_ptr<Channel>*>(held));
    (*last)->close();
    engine::prepare_for_exit();
  };
  const auto call = [](napi_env raw, napi_value function, void* self, void*) {
    if (!raw) return;
    try {
      static_cast<Channel*>(self)->deliver(raw, Napi::Function(raw, function));
    } catch (...) {
      // `receive` catches its own errors, so the environment is ending.
    }
  };
  NAPI_THROW_IF_FAILED(
      env,
      napi_create_threadsafe_function(env, receive, receive, Napi::String::New(env, "mlx-inference"), 0, 1,
                                      new std::shared_ptr(channel), finalize, channel.get(), call, &channel->wake_),
      nullptr);
  channel->keep_alive(env, false);
  return channel;
}

Channel::Flag Channel::begin(uint32_t id) { return calls_[id] = std::make_shared<std::atomic<bool>>(false); }

void Channel::cancel(uint32_t id) {
  if (const auto found = calls_.find(id); found != calls_.end()) *found->second = true;
}

void Channel::keep_alive(Napi::Env env, bool alive) {
  if (!closed_) (alive ? napi_ref_threadsafe_function : napi_unref_threadsafe_function)(env, wake_);
}

void Channel::send(uint32_t id, Kind kind, Payload payload) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  messages_.push_back({id, kind, std::move(payload)});
  if (messages_.size() == 1) closed_ = napi_call_threadsafe_function(wake_, nullptr, napi_tsfn_nonblocking) != napi_ok;
}

void Channel::deliver(Napi::Env env, Napi::Function receive) {
  std::vector<Message> batch;
  {
    const std::lock_guard lock(mutex_);
    batch.swap(messages_);
  }
  for (const Message& message : batch) {
    const Napi::HandleScope scope(env);
    if (message.kind != Kind::progress) calls_.erase(message.id);
    receive({Napi::Number::New(env, message.id), Napi::Number::New(env, int(message.kind)), message.payload(env)});
  }
}

void Channel::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  messages_.clear();
}

}  // namespace mi::binding

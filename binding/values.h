#pragma once

// Values between JavaScript and C++. lib/addon declares what each function takes, and its callers have checked it.

#include <napi.h>

#include <memory>
#include <vector>

#include "binding/channel.h"
#include "engine/listener.h"

namespace mi::binding {

using Info = const Napi::CallbackInfo&;

// JavaScript's hold on a native object, until it is released or collected. Work in progress has its own.
struct Handle {
  std::shared_ptr<void> object;
  // Reported to the collector, which would otherwise see only a pointer.
  int64_t bytes;

  void release(Napi::BasicEnv env) {
    if (bytes) Napi::MemoryManagement::AdjustExternalMemory(env, -std::exchange(bytes, 0));
    object.reset();
  }
};

inline Napi::Value wrap(Napi::Env env, std::shared_ptr<void> object, size_t bytes = 0) {
  if (bytes) Napi::MemoryManagement::AdjustExternalMemory(env, int64_t(bytes));
  return Napi::External<Handle>::New(
      env, new Handle{std::move(object), int64_t(bytes)},
      [](Napi::Env ending, Handle* handle) { std::unique_ptr<Handle>(handle)->release(ending); });
}

template <class T>
std::shared_ptr<T> unwrap(Napi::Value value) {
  auto object = std::static_pointer_cast<T>(value.As<Napi::External<Handle>>().Data()->object);
  if (!object) throw Error(Code::disposed, "This object has been disposed of.");
  return object;
}

template <class T>
T number(Napi::Value value) {
  return static_cast<T>(value.As<Napi::Number>().DoubleValue());
}

inline std::string text(Napi::Value value) { return value.As<Napi::String>(); }

// A copy of a typed array.
template <class T>
std::vector<T> elements(Napi::Value value) {
  const auto array = value.As<Napi::TypedArrayOf<T>>();
  return {array.Data(), array.Data() + array.ElementLength()};
}

template <class Convert>
auto list(Napi::Value value, Convert convert) {
  const auto array = value.As<Napi::Array>();
  std::vector<decltype(convert(value))> items;
  for (uint32_t i = 0; i < array.Length(); ++i) items.push_back(convert(array.Get(i)));
  return items;
}

template <class Items, class Convert>
Napi::Array to_array(Napi::Env env, const Items& items, Convert convert) {
  auto array = Napi::Array::New(env, items.size());
  uint32_t index = 0;
  for (const auto& item : items) array[index++] = convert(item);
  return array;
}

template <class T>
Napi::Value to_typed_array(Napi::Env env, const std::vector<T>& items) {
  auto array = Napi::TypedArrayOf<T>::New(env, items.size());
  std::copy(items.begin(), items.end(), array.Data());
  return array;
}

template <class T>
Napi::Value from_object(Napi::Env env, const std::shared_ptr<T>& object) {
  return wrap(env, object);
}

inline Napi::Value to_undefined(Napi::Env env, const engine::Nothing&) { return env.Undefined(); }

// Sends a job's reports to the call that the first two arguments name: a channel and an id.
template <class Progress, class Result>
class Reporter : public engine::Listener<Progress, Result> {
 public:
  template <class T>
  using Convert = Napi::Value (*)(Napi::Env, const T&);

  Reporter(Info info, Convert<Progress> progress, Convert<Result> result)
      : channel_(unwrap<Channel>(info[0])),
        id_(number<uint32_t>(info[1])),
        cancelled_(channel_->begin(id_)),
        progress_(progress),
        result_(result) {}

  bool cancelled() const override { return *cancelled_ || channel_->closed(); }
  void progress(Progress progress) override { send(Channel::Kind::progress, progress_, std::move(progress)); }
  void done(Result result) override { send(Channel::Kind::done, result_, std::move(result)); }
  void failed(const Error& error) override { send(Channel::Kind::failed, describe, error); }

 private:
  template <class Function, class T>
  void send(Channel::Kind kind, Function* convert, T value) {
    channel_->send(id_, kind, [convert, value = std::move(value)](Napi::Env env) { return convert(env, value); });
  }

  std::shared_ptr<Channel> channel_;
  uint32_t id_;
  Channel::Flag cancelled_;
  Convert<Progress> progress_;
  Convert<Result> result_;
};

template <class Progress, class Result>
std::shared_ptr<engine::Listener<Progress, Result>> reporter(Info info,
                                                             Napi::Value (*progress)(Napi::Env, const Progress&),
                                                             Napi::Value (*result)(Napi::Env, const Result&)) {
  return std::make_shared<Reporter<Progress, Result>>(info, progress, result);
}

// Adds a function that throws {code, message} for any C++ exception.
template <class Body>
void define(Napi::Object exports, const char* name, Body body) {
  exports[name] = Napi::Function::New(exports.Env(), [body](Info info) -> Napi::Value {
    try {
      if constexpr (std::is_void_v<decltype(body(info))>) {
        body(info);
        return info.Env().Undefined();
      } else {
        return body(info);
      }
    } catch (const Napi::Error&) {
      throw;
    } catch (...) {
      throw Napi::Error(info.Env(), describe(info.Env(), Error::current()));
    }
  });
}

}  // namespace mi::binding

#include "engine/thread.h"

#include <pthread.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>

#include "ops/backend.h"

namespace mi::engine {
namespace {

// macOS would give the thread 512 KB, and MLX recurses over its graphs.
constexpr size_t kStackBytes = 8 << 20;

using Clock = std::chrono::steady_clock;

class Thread {
 public:
  explicit Thread(bool owns_mlx) : owns_mlx_(owns_mlx) {}

  void post(std::function<void()> task, bool first = false) {
    const std::lock_guard lock(mutex_);
    if (!thread_ && !stopping_) start();
    // After a stop they only pile up. Destroying one here could free an array on the wrong thread.
    tasks_.insert(first ? tasks_.begin() + first_tasks_++ : tasks_.end(), std::move(task));
    wake_.notify_one();
  }

  void post_at(Clock::time_point latest, std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    resting_.emplace(latest, std::move(task));
    wake_.notify_one();
  }

  void await_running_task() {
    std::unique_lock lock(mutex_);
    task_ended_.wait(lock, [&, awaited = started_] { return ended_ >= awaited; });
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    wake_.notify_one();
    const auto thread = std::exchange(thread_, std::nullopt);
    lock.unlock();
    if (thread) pthread_join(*thread, nullptr);
  }

 private:
  void start() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_t thread;
    const int failure = pthread_create(&thread, &attributes, &Thread::main, this);
    pthread_attr_destroy(&attributes);
    if (failure) throw std::system_error(failure, std::generic_category(), "cannot start a thread");
    thread_ = thread;
    std::atexit(shut_down);
  }

  static void* main(void* self) {
    const bool owns_mlx = static_cast<Thread*>(self)->owns_mlx_;
    if (owns_mlx) guarded(ops::start_runtime);
    while (const auto task = static_cast<Thread*>(self)->next()) guarded(task);
    if (owns_mlx) guarded(ops::stop_runtime);
    return nullptr;
  }

  static void guarded(const std::function<void()>& task) {
    try {
      task();
    } catch (...) {
      // Tasks report their own errors. One that escapes must not end the host's process.
    }
  }

  // Empty once stopping.
  std::function<void()> next() {
    std::unique_lock lock(mutex_);
    ended_ = started_;
    task_ended_.notify_all();
    wake_.wait(lock, [&] { return stopping_ || !tasks_.empty() || !resting_.empty(); });
    if (stopping_) return {};
    ++started_;
    if (!resting_.empty() && (tasks_.empty() || resting_.begin()->first <= Clock::now())) {
      return std::move(resting_.extract(resting_.begin()).mapped());
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    if (first_tasks_) --first_tasks_;
    return task;
  }

  const bool owns_mlx_;
  std::mutex mutex_;
  std::condition_variable wake_, task_ended_;
  uint64_t started_ = 0, ended_ = 0;
  std::deque<std::function<void()>> tasks_;
  // How many of them were posted to go before the others.
  size_t first_tasks_ = 0;
  // These run when there is nothing else to do, or when their time has come.
  std::multimap<Clock::time_point, std::function<void()>> resting_;
  std::optional<pthread_t> thread_;
  bool stopping_ = false;
};

// Never destroyed: finalizers may post while the process exits.
Thread& thread() {
  static Thread* instance = new Thread(true);
  return *instance;
}

Thread& io_thread() {
  static Thread* instance = new Thread(false);
  return *instance;
}

Thread& grammar_thread() {
  static Thread* instance = new Thread(false);
  return *instance;
}

}  // namespace

void post(std::function<void()> task) { thread().post(std::move(task)); }

void post_after_others(Clock::duration spent, std::function<void()> task) {
  thread().post_at(Clock::now() + spent, std::move(task));
}

void post_io(Urgency urgency, std::function<void()> task) {
  io_thread().post(std::move(task), urgency == Urgency::awaited);
}

void post_grammar(std::function<void()> task) { grammar_thread().post(std::move(task)); }

void shut_down() {
  thread().stop();
  io_thread().stop();
  grammar_thread().stop();
}

void shut_down_with_this_thread() {
  struct Guard {
    ~Guard() { shut_down(); }
  };
  // exit() destroys its thread's own objects before it runs any handler.
  thread_local const Guard guard;
}

void prepare_for_exit() {
  thread().await_running_task();
  // Handlers run latest first, and MLX registers each of its own at first use.
  std::atexit(shut_down);
}

}  // namespace mi::engine

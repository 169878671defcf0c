#include "cpu/pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace mi::cpu {
namespace {

// Longer than the gap between two tokens, so that a reply never waits for a thread to wake.
constexpr std::chrono::microseconds kSpinTime{1000};

// Spins for a few microseconds, then offers the core to any other thread that wants it.
template <class Ready>
bool spin_until(Ready ready) {
  for (int i = 0; i < 256; ++i) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

// The jobs that one thread has yet to start. Its owner takes from the front, and the others from the back.
struct alignas(128) Share {
  std::atomic<uint64_t> range{0};

  void assign(uint32_t begin, uint32_t end) { range = uint64_t(end) << 32 | begin; }

  int take(bool front) {
    for (uint64_t seen = range;;) {
      const auto begin = uint32_t(seen), end = uint32_t(seen >> 32);
      if (begin >= end) return -1;
      if (range.compare_exchange_weak(seen, front ? seen + 1 : seen - (uint64_t(1) << 32))) {
        return int(front ? begin : end - 1);
      }
    }
  }
};

class Pool {
 public:
  void run(int threads, int jobs, void (*call)(const void*, int), const void* body) {
    const std::lock_guard one_caller(caller_);
    threads = grow_to(threads);
    resting_ = false;
    call_ = call;
    body_ = body;
    unfinished_ = jobs;
    threads_ = threads;
    for (int64_t i = 0; i < threads; ++i) shares_[i].assign(jobs * i / threads, jobs * (i + 1) / threads);
    announce();
    work(0);
    // This waits for jobs, not for threads: one that the system has not scheduled holds nobody up.
    while (!spin_until([&] { return unfinished_ == 0; })) {
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void rest() { resting_ = true; }

  void stop() {
    const std::lock_guard one_caller(caller_);
    stopping_ = true;
    announce();
    for (auto& worker : workers_) worker.join();
    workers_.clear();
    stopping_ = false;
  }

 private:
  int grow_to(int threads) {
    try {
      while (int(workers_.size()) + 1 < threads) workers_.emplace_back(&Pool::serve, this, int(workers_.size()) + 1);
    } catch (const std::system_error&) {
      // At the system's limit of threads. The results are the same with fewer.
    }
    return std::min(threads, int(workers_.size()) + 1);
  }

  void announce() {
    ++round_;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  void serve(int self) {
    while (true) {
      const uint64_t seen = round_;
      if (stopping_) return;
      const auto called = [&] { return stopping_ || (round_ != seen && self < threads_); };
      if (self < threads_) work(self);
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      while (!spin_until(called)) {
        if (!resting_ && std::chrono::steady_clock::now() < deadline) continue;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, called);
        --sleepers_;
      }
    }
  }

  // `call_` and `body_` are read only while a job is held, when the caller cannot have moved on.
  void work(int self) {
    int finished = 0;
    const int threads = threads_;
    for (int i = 0; i < threads; ++i) {
      for (int job; (job = shares_[(self + i) % threads].take(i == 0)) >= 0; ++finished) {
        try {
          call_(body_, job);
        } catch (...) {
          const std::lock_guard lock(mutex_);
          if (!failure_) failure_ = std::current_exception();
        }
      }
    }
    if (finished) unfinished_ -= finished;
  }

  std::array<Share, kMaxThreads> shares_;
  alignas(128) std::atomic<int> unfinished_{0};
  alignas(128) std::atomic<uint64_t> round_{0};
  std::atomic<int> threads_{0}, sleepers_{0};
  std::atomic<bool> stopping_{false}, resting_{false};
  void (*call_)(const void*, int) = nullptr;
  const void* body_ = nullptr;
  alignas(128) std::mutex caller_, mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

// Never destroyed, so that no order of exit handlers can pull it from under a running job.
Pool& pool() {
  static Pool* instance = new Pool;
  return *instance;
}

}  // namespace

void detail::run_jobs(int threads, int jobs, void (*call)(const void*, int), const void* body) {
  if (threads > 1 && jobs > 1) return pool().run(std::min(threads, kMaxThreads), jobs, call, body);
  for (int job = 0; job < jobs; ++job) call(body, job);
}

void rest_pool() { pool().rest(); }

void stop_pool() { pool().stop(); }

}  // namespace mi::cpu

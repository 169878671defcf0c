#include "weights/expert_readers.h"

#include "cpu/pool.h"

namespace mi::weights {
namespace {

// They mostly wait, and a disk needs several requests at once to reach its speed.
constexpr size_t kThreads = 4;
constexpr size_t kJobBytes = 1 << 20;

}  // namespace

ExpertReaders::ExpertReaders() {
  try {
    while (threads_.size() < kThreads) threads_.emplace_back(&ExpertReaders::serve, this);
  } catch (const std::system_error&) {
    // At the system's limit of threads, fewer will do.
    if (threads_.empty()) throw;
  }
}

ExpertReaders::~ExpertReaders() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ExpertReaders::start(int expert, std::span<const StoredMatrix> from, std::span<ops::Matrix> to) {
  {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < from.size(); ++i) {
      const int rows = cpu::kPanel * int(std::max<size_t>(1, kJobBytes / from[i].bytes(cpu::kPanel)));
      for (int first = 0; first < to[i].outputs(); first += rows, ++jobs_left_[expert])
        jobs_.push_back({expert, &from[i], &to[i], first, std::min(rows, to[i].outputs() - first)});
    }
  }
  work_.notify_all();
}

std::vector<int> ExpertReaders::wait() {
  cpu::rest_pool();
  std::unique_lock lock(mutex_);
  progress_.wait(lock, [&] { return failure_ || !ended_.empty(); });
  if (failure_) std::rethrow_exception(failure_);
  return std::exchange(ended_, {});
}

void ExpertReaders::cancel() {
  std::unique_lock lock(mutex_);
  jobs_.clear();
  progress_.wait(lock, [&] { return running_ == 0; });
  jobs_left_.clear();
  ended_.clear();
  failure_ = nullptr;
}

void ExpertReaders::serve() {
  Block buffer;
  std::unique_lock lock(mutex_);
  while (work_.wait(lock, [&] { return stopping_ || !jobs_.empty(); }), !stopping_) {
    const Job job = jobs_.front();
    jobs_.pop_front();
    ++running_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      const cpu::Rows rows = job.from->rows(job.expert * job.to->outputs() + job.first, job.count, buffer);
      for (int row = 0; row < job.count; row += cpu::kPanel)
        job.to->fill((job.first + row) / cpu::kPanel, cpu::part_of(rows, row, cpu::kPanel), nullptr);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    --running_;
    if (failure) {
      failure_ = failure;
    } else if (--jobs_left_[job.expert] == 0) {
      jobs_left_.erase(job.expert);
      ended_.push_back(job.expert);
    }
    if (failure_ || !ended_.empty() || running_ == 0) progress_.notify_one();
  }
}

}  // namespace mi::weights

#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <thread>

#include "weights/stored_matrix.h"

namespace mi::weights {

// Threads that fill matrices from disk. One thread at a time gives them work and waits for it.
class ExpertReaders {
 public:
  ExpertReaders();
  ~ExpertReaders();

  // Fills each matrix with the expert's block of a stack. All must outlive the reading.
  void start(int expert, std::span<const StoredMatrix> from, std::span<ops::Matrix> to);
  // The experts that have been read since the last call, once there are any. Throws if a read has failed.
  std::vector<int> wait();
  // Drops every expert, and waits for the reads that have begun.
  void cancel();

 private:
  struct Job {
    int expert;
    const StoredMatrix* from;
    ops::Matrix* to;
    int first, count;
  };

  void serve();

  std::mutex mutex_;
  std::condition_variable work_, progress_;
  std::deque<Job> jobs_;
  // By expert.
  std::map<int, int> jobs_left_;
  std::vector<int> ended_;
  std::exception_ptr failure_;
  int running_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace mi::weights

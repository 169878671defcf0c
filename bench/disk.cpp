// Prints how many bytes a second can be read from random places in a large file, past the system's cache. It keeps the
// best of several numbers of threads, and reads into huge pages, which can be several times faster than small ones.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr size_t kReadBytes = size_t{2} << 20;
constexpr int kReads = 1024;

double bytes_per_second(int file, int thread_count) {
  const size_t places = lseek(file, 0, SEEK_END) / kReadBytes;
  std::atomic<int> started{0};
  std::vector<std::thread> threads;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < thread_count; ++i) {
    threads.emplace_back([&] {
      std::mt19937 random(std::random_device{}());
      void* buffer = std::aligned_alloc(kReadBytes, kReadBytes);
      madvise(buffer, kReadBytes, MADV_HUGEPAGE);
      while (started++ < kReads) {
        if (pread(file, buffer, kReadBytes, random() % places * kReadBytes) != ssize_t(kReadBytes)) std::abort();
      }
      std::free(buffer);
    });
  }
  for (auto& thread : threads) thread.join();
  return kReads * kReadBytes / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const int file = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECT) : -1;
  if (file < 0) {
    std::fprintf(stderr, "Usage: disk FILE\n");
    return 2;
  }
  double best = 0;
  for (const int threads : {1, 4, 16}) best = std::max(best, bytes_per_second(file, threads));
  std::printf("%.0f\n", best);
}

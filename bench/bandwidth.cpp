// Prints how many bytes a second the given number of threads can read from memory.
// It tries several access patterns and keeps the best, since the figure serves as a ceiling for decoding.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
using Vector = uint64_t __attribute__((vector_size(kVectorBytes), may_alias));

constexpr size_t kLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kBufferBytes = size_t{2} << 30;  // Far past any cache.
constexpr size_t kBlockBytes = size_t{8} << 20;   // What a thread takes at a time.
constexpr int kRepeats = 3;

// Keeps the reads from being optimised away.
std::atomic<uint64_t> checksum;

template <size_t kStreams, size_t kPrefetchBytes>
void read_block(const char* block) {
  constexpr size_t kStreamBytes = kBlockBytes / kStreams / kLineBytes * kLineBytes;
  static_assert(kBlockBytes - kStreams * kStreamBytes < 1024, "The unread tail must be negligible.");
  Vector sums[kStreams] = {};
  for (size_t offset = 0; offset < kStreamBytes; offset += kLineBytes) {
    for (size_t stream = 0; stream < kStreams; ++stream) {
      const char* line = block + stream * kStreamBytes + offset;
      if constexpr (kPrefetchBytes > 0) __builtin_prefetch(line + kPrefetchBytes);
      for (size_t i = 0; i < kLineBytes; i += kVectorBytes) sums[stream] ^= *reinterpret_cast<const Vector*>(line + i);
    }
  }
  uint64_t total = 0;
  for (const Vector& sum : sums) {
    for (size_t lane = 0; lane < kVectorBytes / sizeof total; ++lane) total ^= sum[lane];
  }
  checksum ^= total;
}

using Pattern = void (*)(const char*);

// Odd counts keep the streams from sharing cache sets.
constexpr Pattern kPatterns[] = {
    read_block<1, 0>, read_block<1, 1024>, read_block<1, 4096>, read_block<2, 0>, read_block<2, 1024>,
    read_block<3, 0>, read_block<3, 512>,  read_block<3, 2048>, read_block<5, 0>, read_block<5, 512>,
    read_block<7, 0>, read_block<7, 512>,  read_block<11, 256>,
};

double bytes_per_second(const char* buffer, int thread_count, Pattern read) {
  std::atomic<size_t> next{0};
  std::vector<std::thread> threads;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < thread_count; ++i) {
    threads.emplace_back([&] {
      for (size_t offset; (offset = next.fetch_add(kBlockBytes)) < kBufferBytes;) read(buffer + offset);
    });
  }
  for (auto& thread : threads) thread.join();
  return kBufferBytes / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fprintf(stderr, "Usage: bandwidth THREADS\n");
    return 2;
  }
  // One page more, for the prefetches that run past the end.
  char* buffer = static_cast<char*>(std::aligned_alloc(kHugePageBytes, kBufferBytes + kHugePageBytes));
  if (!buffer) {
    std::fprintf(stderr, "Could not allocate %zu bytes.\n", kBufferBytes);
    return 1;
  }
#ifdef MADV_HUGEPAGE
  madvise(buffer, kBufferBytes, MADV_HUGEPAGE);
#endif
  // Untouched pages would all be one page of zeros, read from the cache.
  std::memset(buffer, 1, kBufferBytes);

  double best = 0;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    for (Pattern pattern : kPatterns) best = std::max(best, bytes_per_second(buffer, threads, pattern));
  }
  std::printf("%.0f\n", best);
  std::free(buffer);
}

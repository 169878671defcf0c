#include "base/block.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <new>

#include "base/math.h"

namespace mi {
namespace {

std::atomic<size_t> total{0};

}  // namespace

Block::Block(size_t bytes, [[maybe_unused]] Use use) {
  if (bytes == 0) return;
  const size_t size = round_up(bytes, sysconf(_SC_PAGESIZE));
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapped = mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  auto* start = static_cast<uint8_t*>(mapped);
  if (slack) {
    const size_t head = -reinterpret_cast<uintptr_t>(start) % kHugePage;
    if (head) munmap(start, head);
    start += head;
    munmap(start + size, slack - head);
  }
#ifdef __linux__
  if (slack) madvise(start, size, use == Use::whole ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  // The host's child_process.spawn would otherwise copy the page tables, and make every page copy-on-write.
  madvise(start, size, MADV_DONTFORK);
#endif
  data_ = start;
  size_ = size;
  total += size;
}

Block::~Block() {
  if (!data_) return;
  munmap(data_, size_);
  total -= size_;
}

size_t Block::total_bytes() { return total; }

}  // namespace mi

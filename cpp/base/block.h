#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace mi {

// Zeroed, page-aligned memory straight from the system, in huge pages where they are offered. It goes back to the
// system, not to an allocator's free list, when the block is destroyed.
class Block {
 public:
  static constexpr size_t kHugePage = 2 << 20;

  // Memory that is written here and there gets small pages, which count only once they are touched.
  enum class Use { whole, sparse };

  Block() = default;
  explicit Block(size_t bytes, Use use = Use::whole);
  Block(Block&& other) noexcept { swap(other); }
  Block& operator=(Block other) noexcept {
    swap(other);
    return *this;
  }
  ~Block();

  template <class T = uint8_t>
  T* data() const {
    return static_cast<T*>(data_);
  }
  size_t size() const { return size_; }

  // At least `count` values, for use as scratch space. Growing discards the content.
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > size_) *this = Block(count * sizeof(T) + count * sizeof(T) / 4);
    return data<T>();
  }

  // Of all the blocks in the process.
  static size_t total_bytes();

 private:
  void swap(Block& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace mi

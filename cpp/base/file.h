#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace mi {

// A regular file, open for reading from any thread. It is read and never mapped: a mapped file that shrinks kills the
// process, and its pages would count beside the repacked weights.
class File {
 public:
  // Throws NOT_FOUND or IO_FAILED.
  explicit File(std::string path);
  // A file that is known only by its size and its first bytes. The rest reads as zeros.
  File(std::string path, size_t size, std::string head)
      : path_(std::move(path)), descriptor_(-1), size_(size), head_(std::move(head)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  size_t size() const { return size_; }
  // Its size and the time of its last change, when it was opened.
  const std::string& stamp() const { return stamp_; }

  // From now on it is read at random places, and a read fails if the file has been written to since it was opened.
  // Unless it is `cached`, reads pass by the system's cache, where the file system allows that. Nothing may be reading.
  void watch(bool cached) const;
  void read(size_t offset, size_t bytes, void* to) const;
  std::string read_text(size_t offset, size_t bytes) const;
  // Saves a copy, where reads must be aligned. `room` is page-aligned and has `room_for(bytes)`; the result is within
  // it.
  uint8_t* read_within(size_t offset, size_t bytes, uint8_t* room) const;
  static size_t room_for(size_t bytes) { return (bytes / kSector + 2) * kSector; }

 private:
  static constexpr size_t kSector = 4096;

  // At least `bytes`, and at most `room`.
  void read_some(size_t offset, size_t bytes, size_t room, void* to) const;

  std::string path_;
  int descriptor_;
  size_t size_;
  std::string head_, stamp_;
  mutable std::atomic<bool> watched_ = false, aligned_ = false;
};

// Appears under its name, whole, on `commit`. Until then it has a temporary name, and is removed if dropped.
class NewFile {
 public:
  enum class Access { usual, owner };
  // Whether it is to outlast a loss of power.
  enum class Durability { none, full };

  explicit NewFile(std::string path, Access access = Access::usual);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  // Removes what killed processes left while making this file.
  static void remove_abandoned(const std::string& path);

  void write(const void* data, size_t bytes) { write_at(std::exchange(end_, end_ + bytes), data, bytes); }
  // From any thread. It does not move the place of the next `write`.
  void write_at(size_t offset, const void* data, size_t bytes) const;
  void commit(Durability durability = Durability::full);

 private:
  [[noreturn]] void fail() const;

  std::string path_, temporary_;
  int descriptor_;
  size_t end_ = 0;
};

}  // namespace mi

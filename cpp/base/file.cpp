#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/block.h"
#include "base/error.h"
#include "base/math.h"

namespace mi {
namespace {

// macOS refuses a single read or write of 2 GiB.
constexpr size_t kMaxTransfer = 1 << 30;

std::string last_error() { return std::generic_category().message(errno); }

std::string stamp_of(const struct stat& status) {
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  return std::to_string(status.st_size) + ' ' + std::to_string(time.tv_sec) + ' ' + std::to_string(time.tv_nsec);
}

}  // namespace

// O_NONBLOCK, so that a pipe in a model's folder cannot hang the engine.
File::File(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    if (errno == ENOENT) throw Error(Code::not_found, path_, " does not exist. Check the path, or download it again.");
    throw Error(Code::io_failed, "Cannot open ", path_, ": ", last_error(), ".");
  }
  struct stat status;
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw Error(Code::io_failed, "Cannot read ", path_, ": it is not a regular file.");
  }
  size_ = status.st_size;
  stamp_ = stamp_of(status);
}

void File::watch(bool cached) const {
  if (descriptor_ < 0 || watched_.exchange(true)) return;
#ifdef __APPLE__
  fcntl(descriptor_, F_RDAHEAD, 0);
  aligned_ = !cached && fcntl(descriptor_, F_NOCACHE, 1) == 0;
#else
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
  aligned_ = !cached && fcntl(descriptor_, F_SETFL, O_DIRECT) == 0;
#endif
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::read(size_t offset, size_t bytes, void* to) const {
  if (descriptor_ < 0) {
    std::memset(to, 0, bytes);
    if (offset < head_.size()) head_.copy(static_cast<char*>(to), bytes, offset);
    return;
  }
  if (!aligned_) return read_some(offset, bytes, bytes, to);
  thread_local Block room;
  std::memcpy(to, read_within(offset, bytes, room.reserve<uint8_t>(room_for(bytes))), bytes);
}

uint8_t* File::read_within(size_t offset, size_t bytes, uint8_t* room) const {
  const size_t skipped = aligned_ ? offset % kSector : 0;
  read_some(offset - skipped, skipped + bytes, aligned_ ? round_up(skipped + bytes, kSector) : bytes, room);
  return room + skipped;
}

void File::read_some(size_t offset, size_t bytes, size_t room, void* to) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(to) + done, std::min(room - done, kMaxTransfer), offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) throw Error(Code::io_failed, "Cannot read ", path_, ": ", got ? last_error() : "it has shrunk", ".");
    done += got;
  }
  if (struct stat status; watched_ && (fstat(descriptor_, &status) != 0 || stamp_of(status) != stamp_))
    throw Error(Code::io_failed, path_, " has changed since the model was loaded. Load the model again.");
}

std::string File::read_text(size_t offset, size_t bytes) const {
  std::string text(bytes, '\0');
  read(offset, bytes, text.data());
  return text;
}

NewFile::NewFile(std::string path, Access access)
    : path_(std::move(path)),
      temporary_(join(path_, '.', std::random_device()(), ".partial")),
      descriptor_(
          open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, access == Access::owner ? 0600 : 0666)) {
  if (descriptor_ < 0) fail();
}

NewFile::~NewFile() {
  close(descriptor_);
  unlink(temporary_.c_str());
}

void NewFile::fail() const { throw Error(Code::io_failed, "Cannot write ", path_, ": ", last_error(), "."); }

void NewFile::remove_abandoned(const std::string& path) {
  namespace fs = std::filesystem;
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::minutes(10);
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::path(path).parent_path(), ignored)) {
    const std::string name = entry.path();
    if (name.starts_with(path + '.') && name.ends_with(".partial") && entry.last_write_time(ignored) < long_ago)
      fs::remove(name, ignored);
  }
}

void NewFile::write_at(size_t offset, const void* data, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t put =
        pwrite(descriptor_, static_cast<const char*>(data) + done, std::min(bytes - done, kMaxTransfer), offset + done);
    if (put < 0 && errno != EINTR) fail();
    done += std::max<ssize_t>(put, 0);
  }
}

void NewFile::commit(Durability durability) {
  if ((durability == Durability::full && fsync(descriptor_) != 0) ||
      std::rename(temporary_.c_str(), path_.c_str()) != 0)
    fail();
}

}  // namespace mi

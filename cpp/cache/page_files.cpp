#include "cache/page_files.h"

#include <filesystem>

#include "base/error.h"
#include "base/file.h"

namespace mi::cache {
namespace {

namespace fs = std::filesystem;

// A file is the page's tokens, a digest of its name and its bytes, and those bytes.
constexpr size_t kTokenBytes = cpu::kPage * sizeof(uint32_t), kHeaderBytes = kTokenBytes + sizeof(Digest);
constexpr size_t kNameDigits = 32, kMaxKnown = 1 << 18;
// No write takes this long, so its process has died.
constexpr std::chrono::minutes kAbandoned{10};

// Whatever else is in the folder is neither counted nor removed.
bool is_ours(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == kNameDigits && name.compare(kNameDigits, 3, ".kv") == 0 &&
         (name.size() == kNameDigits + 3 || name.ends_with(".partial"));
}

// A folder that is already there keeps its permissions.
void make_folder(const std::string& path) {
  std::error_code ignored;
  if (fs::create_directories(path, ignored)) fs::permissions(path, fs::perms::owner_all, ignored);
}

}  // namespace

PageFiles::PageFiles(std::string folder, size_t max_bytes) : folder_(std::move(folder)), max_bytes_(max_bytes) {
  make_folder(folder_);
  try {
    NewFile(path_of({}), NewFile::Access::owner);
  } catch (const Error& error) {
    throw Error(Code::io_failed, "prefixCache.dir, ", folder_, ", is not a folder that can be written. Name another. (",
                error.what(), ")");
  }
}

std::string PageFiles::path_of(const Digest& name) const { return join(folder_, '/', name.hex(), ".kv"); }

bool PageFiles::claim(const Digest& name) {
  const std::lock_guard lock(mutex_);
  if (known_.size() >= kMaxKnown) known_.clear();
  return known_.insert(name).second;
}

void PageFiles::forget(const Digest& name) {
  const std::lock_guard lock(mutex_);
  known_.erase(name);
}

std::optional<SavedPage> PageFiles::read(const PageKey& key, size_t max_bytes) {
  try {
    const File file(path_of(key.name));
    if (file.size() > kHeaderBytes && file.size() - kHeaderBytes <= max_bytes) {
      std::vector<uint32_t> tokens(cpu::kPage);
      Digest digest;
      SavedPage page{Block(file.size() - kHeaderBytes), file.size() - kHeaderBytes};
      file.read(0, kTokenBytes, tokens.data());
      file.read(kTokenBytes, sizeof digest, &digest);
      file.read(kHeaderBytes, page.size, page.block.data());
      if (tokens == key.tokens && digest == key.name.then(page.block.data(), page.size))
        return claim(key.name), std::move(page);
    }
  } catch (const std::exception&) {
    // A miss.
  }
  forget(key.name);
  return std::nullopt;
}

void PageFiles::write(const PageKey& key, const SavedPage& page, int index) {
  // Past this point a sequence would only push out its own beginning.
  if ((index + 1) * (kHeaderBytes + page.size) > max_bytes_) return;
  try {
    make_room(kHeaderBytes + page.size);
    const Digest digest = key.name.then(page.block.data(), page.size);
    NewFile file(path_of(key.name), NewFile::Access::owner);
    file.write(key.tokens.data(), kTokenBytes);
    file.write(&digest, sizeof digest);
    file.write(page.block.data(), page.size);
    file.commit(NewFile::Durability::none);
  } catch (const std::exception&) {
    forget(key.name);
  }
}

bool PageFiles::touch(const Digest& name, int index) const {
  std::error_code failure;
  fs::last_write_time(path_of(name), fs::file_time_type::clock::now() - std::chrono::milliseconds(index), failure);
  return !failure;
}

void PageFiles::touch(const std::vector<Digest>& names) {
  for (size_t i = names.size(); i-- > 0;) {
    if (!touch(names[i], int(i))) forget(names[i]);
  }
}

void PageFiles::make_room(size_t bytes) {
  if (bytes <= allowance_) return void(allowance_ -= bytes);
  std::error_code ignored;
  // Someone may have cleared the cache by removing its folder.
  make_folder(folder_);
  std::vector<std::tuple<fs::file_time_type, size_t, fs::path>> files;
  size_t total = bytes;
  for (const auto& entry : fs::directory_iterator(folder_)) {
    if (!is_ours(entry.path().filename())) continue;
    std::error_code gone;
    const auto time = entry.last_write_time(gone);
    const size_t size = gone ? 0 : entry.file_size(gone);
    if (gone) continue;
    if (entry.path().extension() == ".kv") {
      files.emplace_back(time, size, entry.path());
      total += size;
    } else if (fs::file_time_type::clock::now() - time > kAbandoned) {
      fs::remove(entry.path(), ignored);
    }
  }
  // Other processes write too, so the folder is measured again after a twentieth of the cap.
  const size_t slack = max_bytes_ / 20 < bytes ? 0 : max_bytes_ / 20;
  std::sort(files.begin(), files.end());
  for (const auto& [time, size, path] : files) {
    if (total + slack <= max_bytes_) break;
    fs::remove(path, ignored);
    total -= size;
  }
  allowance_ = slack;
}

}  // namespace mi::cache

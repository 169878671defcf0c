#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/file.h"

namespace mi {

// The files of a checkpoint: those of a folder on disk, or some that are only described, or both.
class Folder {
 public:
  using Files = std::map<std::string, std::shared_ptr<const File>>;

  template <std::convertible_to<std::string> Path>
  Folder(const Path& path) : path_(path) {}
  // The described files hide any of their names. Unless it is `on_disk`, `path` is only a label.
  Folder(std::string path, Files described, bool on_disk = false)
      : path_(std::move(path)), described_(std::move(described)), on_disk_(on_disk) {}

  const std::string& path() const { return path_; }
  std::vector<std::string> names() const;
  bool has(const std::string& name) const;
  bool is_described(const std::string& name) const { return described_.contains(name); }
  std::shared_ptr<const File> open(const std::string& name) const;
  // Throws INVALID_MODEL past 100 MB.
  std::string read_text(const std::string& name) const;

 private:
  std::string path_;
  Files described_;
  bool on_disk_ = true;
};

}  // namespace mi

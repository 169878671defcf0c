#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/file.h"

namespace mi {

// The files of a checkpoint: those of a folder on disk, or some that are only described.
class Folder {
 public:
  using Files = std::map<std::string, std::shared_ptr<const File>>;

  template <std::convertible_to<std::string> Path>
  Folder(const Path& path) : path_(path) {}
  Folder(std::string label, Files described)
      : path_(std::move(label)), described_(std::make_shared<Files>(std::move(described))) {}

  const std::string& path() const { return path_; }
  std::vector<std::string> names() const;
  bool has(const std::string& name) const;
  // The file must be there.
  std::shared_ptr<const File> open(const std::string& name) const;
  // Throws INVALID_MODEL past 100 MB.
  std::string read_text(const std::string& name) const;

 private:
  std::string path_;
  std::shared_ptr<const Files> described_;
};

}  // namespace mi

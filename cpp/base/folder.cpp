#include "base/folder.h"

#include <filesystem>

#include "base/error.h"

namespace mi {

std::vector<std::string> Folder::names() const {
  std::vector<std::string> names;
  for (const auto& [name, file] : described_) names.push_back(name);
  if (!on_disk_) return names;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) names.push_back(entry.path().filename());
  return names;
}

bool Folder::has(const std::string& name) const {
  std::error_code ignored;
  return is_described(name) || (on_disk_ && std::filesystem::exists(path_ + '/' + name, ignored));
}

std::shared_ptr<const File> Folder::open(const std::string& name) const {
  if (is_described(name)) return described_.at(name);
  if (!on_disk_) throw Error(Code::not_found, path_, " has no ", name, ".");
  return std::make_shared<const File>(path_ + '/' + name);
}

std::string Folder::read_text(const std::string& name) const {
  const auto file = open(name);
  if (file->size() > 100'000'000)
    throw Error(Code::invalid_model, file->path(), " is over the limit of 100 MB for JSON.");
  return file->read_text(0, file->size());
}

}  // namespace mi

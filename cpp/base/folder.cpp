#include "base/folder.h"

#include <filesystem>

#include "base/error.h"

namespace mi {

std::vector<std::string> Folder::names() const {
  std::vector<std::string> names;
  if (described_) {
    for (const auto& [name, file] : *described_) names.push_back(name);
  } else {
    for (const auto& entry : std::filesystem::directory_iterator(path_)) names.push_back(entry.path().filename());
  }
  return names;
}

bool Folder::has(const std::string& name) const {
  std::error_code ignored;
  return described_ ? described_->contains(name) : std::filesystem::exists(path_ + '/' + name, ignored);
}

std::shared_ptr<const File> Folder::open(const std::string& name) const {
  return described_ ? described_->at(name) : std::make_shared<const File>(path_ + '/' + name);
}

std::string Folder::read_text(const std::string& name) const {
  const auto file = open(name);
  if (file->size() > 100'000'000)
    throw Error(Code::invalid_model, file->path(), " is over the limit of 100 MB for JSON.");
  return file->read_text(0, file->size());
}

}  // namespace mi

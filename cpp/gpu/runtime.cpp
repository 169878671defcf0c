#include "gpu/runtime.h"

#include <filesystem>
#include <mutex>
#include <set>
#include <sstream>

#include "base/error.h"

namespace mi::gpu {
namespace {

constexpr std::pair<std::string_view, const char*> kFiles[] = {
#include "kernel_files.inc"
};

struct Warning {
  std::mutex mutex;
  std::string text;
  bool given = false;
};

Warning& warning() {
  static auto* one = new Warning;
  return *one;
}

void warn(const std::string& fault) {
  const std::lock_guard lock(warning().mutex);
  if (std::exchange(warning().given, true)) return;
  warning().text = join(fault, " MLX's own operations run in its place, more slowly. Please report this.");
}

const char* type_name(mx::Dtype real) {
  return real == mx::float32 ? "float" : real == mx::float16 ? "half" : "bfloat16_t";
}

}  // namespace

std::string take_warning() {
  const std::lock_guard lock(warning().mutex);
  return std::exchange(warning().text, {});
}

mx::Dtype Variant::type_of(char letter) const {
  const mx::Dtype known[] = {real, held, mx::float32, mx::int32, mx::uint32, mx::uint8, mx::uint8};
  return known[std::string_view("THfiubs").find(letter)];
}

std::vector<mx::array> Runtime::Launch::results_of(const std::shared_ptr<mx::Primitive>& primitive,
                                                   std::vector<mx::array> read) const {
  if (!primitive) {
    std::vector<mx::array> bare;
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (!shapes[i].empty())
        bare.push_back(mx::array(shapes[i], variant.type_of(variant.source->outputs[i]), nullptr, {}));
    }
    return bare;
  }
  std::vector<mx::Shape> present;
  std::vector<mx::Dtype> types;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i].empty()) continue;
    present.push_back(shapes[i]);
    types.push_back(variant.type_of(variant.source->outputs[i]));
  }
  if (present.size() == 1) return {mx::array(std::move(present[0]), types[0], primitive, std::move(read))};
  return mx::array::make_arrays(std::move(present), types, primitive, read);
}

Runtime::Eagerly::Eagerly(Runtime* runtime) : runtime_(runtime) {
  if (runtime_) runtime_->eager_ = true;
}

Runtime::Eagerly::~Eagerly() {
  if (!runtime_) return;
  runtime_->eager_ = false;
  runtime_->end_eagerness();
}

std::string Runtime::read(const std::string& file) const {
  return std::ranges::find(kFiles, file, [](const auto& known) { return known.first; })->second;
}

const Runtime::Kernel& Runtime::compiled(const Variant& variant) {
  Kernel& kernel = kernels_[variant.key()];
  if (kernel) return kernel;
  const Source& source = *variant.source;
  std::string text = join(read(join(name, "/prelude.h")), "typedef ", type_name(variant.real), " T;\ntypedef ",
                          type_name(variant.held), " Held;\n#define IS_HALF ", variant.real == mx::float16, '\n');
  for (size_t i = 0; i < source.constants.size(); ++i)
    text += join("#define ", source.constants[i], ' ', variant.constants[i], '\n');

  // On Metal, MLX hashes the text at each launch, so comments and indents are left out.
  std::set<std::string> included;
  const std::function<void(const std::string&)> include = [&](const std::string& file) {
    if (!included.insert(file).second) return;
    std::istringstream lines(read(file));
    for (std::string line; std::getline(lines >> std::ws, line);) {
      if (line.starts_with("#include \"")) {
        include(line.substr(10, line.size() - 11));
      } else if (!line.starts_with("//") && line != "#pragma once") {
        text += line + '\n';
      }
    }
  };
  include(source.file);
  return kernel = compile(variant, std::filesystem::path(source.file).stem(), text);
}

bool Runtime::trusts(std::initializer_list<Variant> variants, const std::function<std::string()>& fault) {
  std::array<Key, 3> keys{};
  std::ranges::transform(variants, keys.begin(), &Variant::key);
  // They are trusted during their own trial.
  const auto [verdict, is_new] = verdicts_.try_emplace(keys, true);
  if (!is_new) return verdict->second;
  const bool eager = std::exchange(eager_, false);
  const std::string found = fault();
  eager_ = eager;
  if (found.empty()) return true;
  warn(faults_.emplace_back(join("The GPU kernel ", variants.begin()->source->file, " failed its check: ", found)));
  return verdict->second = false;
}

}  // namespace mi::gpu

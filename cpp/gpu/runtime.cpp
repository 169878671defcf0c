#include "gpu/runtime.h"

#include <filesystem>
#include <mutex>
#include <set>
#include <sstream>

#include "base/error.h"

namespace mi::gpu {
namespace {

constexpr size_t kMaxPrimitives = 64;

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

std::vector<mx::Dtype> types_of(std::string_view letters, const Variant& variant) {
  const mx::Dtype known[] = {variant.real, variant.held, mx::float32, mx::int32, mx::uint32, mx::uint8};
  std::vector<mx::Dtype> types;
  for (const char letter : letters) types.push_back(known[std::string_view("THfiub").find(letter)]);
  return types;
}

}  // namespace

std::string take_warning() {
  const std::lock_guard lock(warning().mutex);
  return std::exchange(warning().text, {});
}

std::string Runtime::read(const std::string& file) const {
  return std::ranges::find(kFiles, file, [](const auto& known) { return known.first; })->second;
}

Runtime::Program Runtime::write_program(const Variant& variant) const {
  const Source& source = *variant.source;
  std::string text = join(read(join(name, "/prelude.h")), "typedef ", type_name(variant.real), " T;\ntypedef ",
                          type_name(variant.held), " Held;\n#define IS_HALF ", variant.real == mx::float16, '\n');
  for (size_t i = 0; i < source.constants.size(); ++i)
    text += join("#define ", source.constants[i], ' ', variant.constants[i], '\n');

  // MLX hashes the text at each launch, so comments and indents are left out.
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
  return {variant, std::filesystem::path(source.file).stem(), text, types_of(source.inputs, variant),
          types_of(source.outputs, variant)};
}

std::vector<mx::array> Runtime::launch_with(const Variant& variant, Grid grid, const mx::Strides& words,
                                            std::vector<mx::array> inputs, std::vector<mx::Shape> shapes) {
  auto found = compiled_.find(variant.key());
  if (found == compiled_.end()) found = compiled_.emplace(variant.key(), Compiled{write_program(variant)}).first;
  auto& [program, primitives] = found->second;
  if (primitives.size() > kMaxPrimitives) primitives.clear();
  auto& primitive = primitives[{mx::default_stream(mx::default_device()).index, grid}];
  if (!primitive) primitive = bind(program, grid);

  // With one element, any strides are valid.
  mx::array carrier(mx::allocator::malloc(1), mx::Shape(kArgumentWords, 1), mx::uint8);
  carrier.copy_shared_buffer(carrier, words, carrier.flags(), 1);
  inputs.insert(inputs.begin(), std::move(carrier));
  ++launches_;
  return mx::array::make_arrays(std::move(shapes), program.outputs, primitive, inputs);
}

bool Runtime::trusts(std::initializer_list<Variant> variants, const std::function<std::string()>& fault) {
  std::vector<Key> keys;
  for (const Variant& variant : variants) keys.push_back(variant.key());
  // They are trusted during their own trial.
  const auto [verdict, is_new] = verdicts_.try_emplace(std::move(keys), true);
  if (!is_new) return verdict->second;
  const std::string found = fault();
  if (found.empty()) return true;
  warn(faults_.emplace_back(join("The GPU kernel ", variants.begin()->source->file, " failed its check: ", found)));
  return verdict->second = false;
}

}  // namespace mi::gpu

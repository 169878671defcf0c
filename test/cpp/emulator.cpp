#include "emulator.h"

#include <dlfcn.h>
#include <mlx/backend/cpu/encoder.h>
#include <mlx/primitives.h>

#include <filesystem>
#include <fstream>

#include "base/block.h"
#include "base/digest.h"
#include "check.h"

namespace mi::test {
namespace {

namespace fs = std::filesystem;
using Entry = void (*)(const void* arguments, const gpu::Grid* grid, int shared_floats, void** arrays);

// Compiled kernels are kept by their text, for later runs too.
Entry build(const std::string& text) {
  const std::string path = join(".cache/emulated/", Digest().then(text).hex());
  fs::create_directories(".cache/emulated");
  if (!fs::exists(path + ".so")) {
    std::ofstream(path + ".cpp") << text;
    const std::string command = join(
        "c++ -std=c++17 -O1 -w -fno-strict-aliasing -fsanitize=alignment,shift,bounds "
        "-fsanitize-undefined-trap-on-error -shared -fPIC -o ",
        path, ".so ", path, ".cpp 2> ", path, ".log");
    if (std::system(command.c_str())) throw std::runtime_error(join("it does not compile; see ", path, ".log"));
  }
  return reinterpret_cast<Entry>(dlsym(dlopen((path + ".so").c_str(), RTLD_NOW), "emulate"));
}

class Emulated : public mx::Primitive {
 public:
  Emulated(Entry entry, const gpu::Runtime::Launch& launch)
      : mx::Primitive(mx::default_stream(mx::Device::cpu)),
        entry_(entry),
        grid_(launch.grid),
        shared_floats_(launch.shared_floats()),
        arguments_(launch.arguments) {
    for (const gpu::Operand input : launch.inputs) present_.push_back(input);
    for (const mx::Shape& shape : launch.shapes) present_.push_back(!shape.empty());
  }

  const char* name() const override { return "Emulated"; }
  void eval_gpu(const std::vector<mx::array>&, std::vector<mx::array>&) override { std::abort(); }

  void eval_cpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) override {
    std::vector<mx::array> arrays = inputs;
    for (mx::array& output : outputs) output.set_data(mx::allocator::malloc(output.nbytes()));
    arrays.insert(arrays.end(), outputs.begin(), outputs.end());
    std::vector<std::span<uint8_t>> places;
    for (mx::array& array : arrays) {
      CHECK(array.flags().row_contiguous);
      places.emplace_back(array.data<uint8_t>(), array.nbytes());
    }
    mx::cpu::get_command_encoder(stream()).dispatch([entry = entry_, grid = grid_, floats = shared_floats_, arrays,
                                                     places, words = arguments_, present = present_,
                                                     first_output = inputs.size()] {
      // The kernel gets aligned copies, between margins of NaNs that it must leave alone. So are its outputs at first.
      constexpr size_t kMargin = 256;
      std::map<uint8_t*, Block> copies;
      std::vector<void*> pointers;
      for (const auto place : places) {
        const auto [copy, is_new] = copies.try_emplace(place.data(), place.size() + 2 * kMargin);
        if (is_new) std::memset(copy->second.data(), 0xff, place.size() + 2 * kMargin);
        if (pointers.size() < first_output) std::ranges::copy(place, copy->second.data() + kMargin);
        pointers.push_back(copy->second.data() + kMargin);
      }
      for (size_t i = 0; i < present.size(); ++i) {
        if (!present[i]) pointers.insert(pointers.begin() + i, nullptr);
      }
      entry(words.data(), &grid, floats, pointers.data());
      for (const auto place : places) {
        const uint8_t* copy = copies.at(place.data()).data();
        std::copy_n(copy + kMargin, place.size(), place.data());
        for (size_t i = 0; i < kMargin; ++i) CHECK((copy[i] & copy[kMargin + place.size() + i]) == 0xff);
      }
    });
  }

 private:
  Entry entry_;
  gpu::Grid grid_;
  int shared_floats_;
  gpu::Runtime::Words arguments_;
  std::vector<bool> present_;
};

}  // namespace

std::string Emulator::read(const std::string& file) const {
  if (file != "emulated/prelude.h" && file != "cuda/instructions.h") return edit_(Runtime::read(file));
  return join(std::ifstream("test/cpp/emulated" / fs::path(file).filename()).rdbuf());
}

Emulator::Kernel Emulator::compile(const gpu::Variant& variant, const std::string& entry, const std::string& text) {
  const gpu::Source& source = *variant.source;
  std::string operands;
  for (size_t i = 0; i < source.inputs.size() + source.outputs.size(); ++i)
    operands += join(", Operand{arrays[", i, "]}");
  const Entry built = build(join(text, "extern \"C\" void emulate(const ", source.arguments,
                                 "* a, const int* grid, int floats, void** arrays) {\n"
                                 "each_thread<Place>(grid, floats, [&](Place place, float* shared) { ",
                                 entry, "(*a, place, shared", operands, "); });\n}\n"));
  return [built](const Launch& launch) {
    std::vector<mx::array> inputs;
    for (const gpu::Operand input : launch.inputs) {
      if (input) inputs.push_back(mx::contiguous(*input));
    }
    return launch.results_of(std::make_shared<Emulated>(built, launch), inputs);
  };
}

}  // namespace mi::test

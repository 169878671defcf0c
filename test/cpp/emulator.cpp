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
Entry compile(const std::string& text) {
  const std::string path = join(".cache/emulated/", Digest().then(text).hex());
  fs::create_directories(".cache/emulated");
  if (!fs::exists(path + ".so")) {
    std::ofstream(path + ".cpp") << text;
    const std::string command = join("c++ -std=c++17 -O1 -w -fno-strict-aliasing -fsanitize=alignment,shift,bounds "
                                     "-fsanitize-undefined-trap-on-error -shared -fPIC -o ",
                                     path, ".so ", path, ".cpp 2> ", path, ".log");
    if (std::system(command.c_str())) throw std::runtime_error(join("it does not compile; see ", path, ".log"));
  }
  return reinterpret_cast<Entry>(dlsym(dlopen((path + ".so").c_str(), RTLD_NOW), "emulate"));
}

class Launch : public mx::Primitive {
 public:
  Launch(Entry entry, gpu::Grid grid, int shared_floats)
      : mx::Primitive(mx::default_stream(mx::Device::cpu)), entry_(entry), grid_(grid), shared_floats_(shared_floats) {}

  const char* name() const override { return "Launch"; }
  void eval_gpu(const std::vector<mx::array>&, std::vector<mx::array>&) override { std::abort(); }

  void eval_cpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) override {
    std::vector<mx::array> arrays(inputs.begin() + 1, inputs.end());
    for (mx::array& output : outputs) output.set_data(mx::allocator::malloc(output.nbytes()));
    arrays.insert(arrays.end(), outputs.begin(), outputs.end());
    std::vector<std::span<uint8_t>> places;
    for (mx::array& array : arrays) {
      CHECK(array.flags().row_contiguous);
      places.emplace_back(array.data<uint8_t>(), array.nbytes());
    }
    mx::cpu::get_command_encoder(stream()).dispatch([entry = entry_, grid = grid_, floats = shared_floats_, arrays, places,
                                                     words = inputs[0].strides(), first_output = inputs.size() - 1] {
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
};

}  // namespace

std::string Emulator::read(const std::string& file) const {
  if (file != "emulated/prelude.h" && file != "cuda/instructions.h") return edit_(Runtime::read(file));
  return join(std::ifstream("test/cpp/emulated" / fs::path(file).filename()).rdbuf());
}

std::shared_ptr<mx::Primitive> Emulator::bind(const Program& program, gpu::Grid grid) const {
  std::string operands;
  for (size_t i = 0; i < program.inputs.size() + program.outputs.size(); ++i) operands += join(", Operand{arrays[", i, "]}");
  const std::string text = join(program.text, "extern \"C\" void emulate(const ", program.variant.source->arguments,
                                "* a, const int* grid, int floats, void** arrays) {\n"
                                "each_thread<Place>(grid, floats, [&](Place place, float* shared) { ",
                                program.name, "(*a, place, shared", operands, "); });\n}\n");
  return std::make_shared<Launch>(compile(text), grid, program.variant.shared_floats);
}

}  // namespace mi::test

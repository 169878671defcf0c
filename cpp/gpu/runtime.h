#pragma once

// Compiles and launches the kernels of metal/ and cuda/.

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <string>

#include "base/mlx.h"

namespace mi::gpu {

#include "metal/arguments.h"

// A file whose function of the same name takes its arguments, a Place, the group's memory, its inputs and its outputs.
struct Source {
  const char *file, *arguments;
  // A letter for each array's type: T, Held, f for float, i for int, u for uint and b for bytes.
  const char *inputs, *outputs;
  std::vector<const char*> constants = {};
};

// What a compiled kernel depends on. Sizes are arguments, so that few are needed.
struct Variant {
  const Source* source;
  mx::Dtype real;
  int shared_floats;
  std::array<int, 8> constants = {};
  mx::Dtype held = mx::float32;

  auto key() const { return std::tuple(source, real.val(), constants, held.val()); }
};

struct Grid {
  int x, y, z, threads;
  auto operator<=>(const Grid&) const = default;
};

// Only the thread that owns MLX may use one.
class Runtime {
 public:
  Runtime(const char* language, bool has_tensor_cores) : name(language), tensor_cores(has_tensor_cores) {}
  virtual ~Runtime() = default;

  template <class Arguments>
  std::vector<mx::array> launch(const Variant& variant, Grid grid, const Arguments& arguments,
                                std::vector<mx::array> inputs, std::vector<mx::Shape> shapes) {
    mx::Strides words(kArgumentWords, 0);
    static_assert(sizeof(arguments) <= kArgumentWords * sizeof(words[0]));
    std::memcpy(words.data(), &arguments, sizeof(arguments));
    return launch_with(variant, grid, words, std::move(inputs), std::move(shapes));
  }

  // Whether these kernels may run. The first time, `fault` has to try them, and say what is wrong or else nothing.
  bool trusts(std::initializer_list<Variant> variants, const std::function<std::string()>& fault);
  const std::vector<std::string>& faults() const { return faults_; }
  size_t launches() const { return launches_; }

  const char* const name;
  const bool tensor_cores;

 protected:
  static constexpr int kArgumentWords = 10;

  struct Program {
    Variant variant;
    std::string name, text;
    std::vector<mx::Dtype> inputs, outputs;
  };

  virtual std::string read(const std::string& file) const;
  // Its first input is an array whose strides are the arguments. Only those reach a kernel without a buffer.
  virtual std::shared_ptr<mx::Primitive> bind(const Program& program, Grid grid) const = 0;

 private:
  using Key = decltype(std::declval<Variant>().key());
  struct Compiled {
    Program program;
    // By stream too. Making one copies the text, which takes as long as the launch.
    std::map<std::pair<int, Grid>, std::shared_ptr<mx::Primitive>> primitives = {};
  };

  Program write_program(const Variant& variant) const;
  std::vector<mx::array> launch_with(const Variant& variant, Grid grid, const mx::Strides& words,
                                     std::vector<mx::array> inputs, std::vector<mx::Shape> shapes);

  std::map<Key, Compiled> compiled_;
  std::map<std::vector<Key>, bool> verdicts_;
  std::vector<std::string> faults_;
  size_t launches_ = 0;
};

// That of the machine's GPU, which must exist.
Runtime& device_runtime();

// Once, after the first kernel has failed its trial; and otherwise empty. Any thread may ask.
std::string take_warning();

}  // namespace mi::gpu

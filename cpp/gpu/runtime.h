#pragma once

// Compiles and launches the kernels of metal/ and cuda/.

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/mlx.h"

namespace mi::gpu {

#include "metal/arguments.h"

// A file whose function of the same name takes its arguments, a Place, the group's memory, its inputs and its outputs.
struct Source {
  const char *file, *arguments;
  // A letter for each array's type: T, Held, f for float, i for int, u for uint and b for bytes. An s is the bytes of
  // scales, which have been evaluated, and which another input keeps alive.
  std::string_view inputs, outputs;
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
  mx::Dtype type_of(char letter) const;
};

struct Grid {
  int x, y, z, threads;
  // If it needs fewer than its variant allows.
  int shared_floats = 0;
  auto operator<=>(const Grid&) const = default;
};

// Null for an array that the kernel will not read.
using Operand = const mx::array*;
inline Operand operand(const std::optional<mx::array>& array) { return array ? &*array : nullptr; }

// Only the thread that owns MLX may use one.
class Runtime {
 public:
  using Words = std::array<int64_t, 10>;

  Runtime(const char* language, bool has_tensor_cores, int shared_kilobytes = 99, int processor_count = 1)
      : name(language),
        tensor_cores(has_tensor_cores),
        shared_floats(shared_kilobytes * 256),
        processors(processor_count) {}
  virtual ~Runtime() = default;

  // An output whose shape is empty will not be written, and is left out of the result.
  template <class Arguments>
  std::vector<mx::array> launch(const Variant& variant, Grid grid, const Arguments& arguments,
                                const std::vector<Operand>& inputs, std::initializer_list<mx::Shape> shapes) {
    Launch launch{variant, grid, {}, inputs, shapes};
    static_assert(sizeof(arguments) <= sizeof(Words));
    std::memcpy(launch.arguments.data(), &arguments, sizeof(arguments));
    ++launches_;
    return compiled(variant)(launch);
  }

  // Whether these kernels, three at most, may run. The first time, `fault` has to try them, and say what is wrong or
  // else nothing.
  bool trusts(std::initializer_list<Variant> variants, const std::function<std::string()>& fault);
  const std::vector<std::string>& faults() const { return faults_; }
  size_t launches() const { return launches_; }

  const char* const name;
  const bool tensor_cores;
  // The most that a group on tensor cores should take.
  const int shared_floats;
  const int processors;

  // While one lives, a kernel whose inputs are on their way may be launched at once, which saves a third of the host's
  // work. MLX takes its results to be there already. So only the GPU may read them, until an array that follows is
  // evaluated.
  class Eagerly {
   public:
    // Does nothing for null.
    explicit Eagerly(Runtime* runtime);
    ~Eagerly();
    Eagerly(const Eagerly&) = delete;

   private:
    Runtime* runtime_;
  };

  struct Launch {
    const Variant& variant;
    Grid grid;
    Words arguments;
    std::span<const Operand> inputs;
    std::span<const mx::Shape> shapes;

    int shared_floats() const { return grid.shared_floats ? grid.shared_floats : variant.shared_floats; }
    // The outputs that are present, as lazy arrays. Without a primitive, they are for the caller to fill.
    std::vector<mx::array> results_of(const std::shared_ptr<mx::Primitive>& primitive,
                                      std::vector<mx::array> read) const;
  };

 protected:
  using Kernel = std::function<std::vector<mx::array>(const Launch&)>;

  virtual std::string read(const std::string& file) const;
  // `text` defines the function `entry`, and all that it needs.
  virtual Kernel compile(const Variant& variant, const std::string& entry, const std::string& text) = 0;
  virtual void end_eagerness() {}

  bool eager_ = false;

 private:
  using Key = decltype(std::declval<Variant>().key());

  const Kernel& compiled(const Variant& variant);

  std::map<Key, Kernel> kernels_;
  std::map<std::array<Key, 3>, bool> verdicts_;
  std::vector<std::string> faults_;
  size_t launches_ = 0;
};

// Each is made at its first use, and needs that kind of GPU.
Runtime& metal_runtime();
Runtime& cuda_runtime();
inline Runtime& device_runtime() { return mx::metal::is_available() ? metal_runtime() : cuda_runtime(); }

// Once, after the first kernel has failed its trial; and otherwise empty. Any thread may ask.
std::string take_warning();

}  // namespace mi::gpu

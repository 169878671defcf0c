// Launches kernels through MLX's `metal_kernel`.

#include "base/error.h"
#include "base/math.h"
#include "gpu/runtime.h"

namespace mi::gpu {
namespace {

// MLX passes a smaller array in another address space.
constexpr int kLeastSize = 8;
constexpr size_t kMaxPrimitives = 64;

// Only an array's strides reach a kernel without a buffer, and those of one element may be anything.
mx::array carrying(const Runtime::Words& words) {
  mx::array carrier(mx::allocator::malloc(1), mx::Shape(words.size(), 1), mx::uint8);
  carrier.copy_shared_buffer(carrier, mx::Strides(words.begin(), words.end()), carrier.flags(), 1);
  return carrier;
}

class MetalKernel {
 public:
  MetalKernel(const Variant& variant, const std::string& entry, const std::string& text) {
    std::vector<std::string> inputs{"arguments"}, outputs;
    std::string operands;
    for (size_t i = 0; i < variant.source->inputs.size(); ++i) operands += ", " + inputs.emplace_back(join("input", i));
    for (const char letter : variant.source->outputs) {
      operands += ", " + outputs.emplace_back(join("output", types_.size()));
      types_.push_back(variant.type_of(letter));
    }
    const std::string body = join("threadgroup float4 shared[", ceil_div(variant.shared_floats + 1, 4), "];\n",
                                  "const int3 group = int3(threadgroup_position_in_grid);\n"
                                  "const Place place{group.x, group.y, group.z, int(threadgroups_per_grid.x), "
                                  "int(thread_position_in_threadgroup.x), int(threads_per_threadgroup.x)};\n",
                                  entry, "(*(const constant ", variant.source->arguments,
                                  "*)arguments_strides, place, (threadgroup float*)shared", operands, ");");
    function_ = mx::fast::metal_kernel(entry, inputs, outputs, body, text);
  }

  std::vector<mx::array> operator()(const Runtime::Launch& launch) {
    std::vector inputs{carrying(launch.arguments)};
    for (const Operand input : launch.inputs) inputs.push_back(input ? *input : inputs[0]);
    std::vector<mx::Shape> shapes(launch.shapes.begin(), launch.shapes.end());
    const auto all = mx::array::make_arrays(shapes, types_, primitive_for(launch), inputs);
    std::vector<mx::array> present;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!shapes[i].empty()) present.push_back(all[i]);
    }
    return present;
  }

 private:
  // MLX writes the kernel's signature from the arrays of a call. So that call gets stand-ins of the declared types, and
  // its primitive then serves any.
  std::shared_ptr<mx::Primitive> primitive_for(const Runtime::Launch& launch) {
    if (primitives_.size() > kMaxPrimitives) primitives_.clear();
    const Grid grid = launch.grid;
    auto& primitive = primitives_[{mx::default_stream(mx::Device::gpu).index, grid}];
    if (primitive) return primitive;
    std::vector stand_ins{carrying({})};
    for (const char letter : launch.variant.source->inputs)
      stand_ins.push_back(mx::zeros({kLeastSize}, launch.variant.type_of(letter)));
    return primitive =
               function_(stand_ins, std::vector(types_.size(), mx::Shape{kLeastSize}), types_,
                         {grid.x * grid.threads, grid.y, grid.z}, {grid.threads, 1, 1}, {}, std::nullopt, false, {})[0]
                   .primitive_ptr();
  }

  mx::fast::CustomKernelFunction function_;
  std::vector<mx::Dtype> types_;
  std::map<std::pair<int, Grid>, std::shared_ptr<mx::Primitive>> primitives_;
};

class MetalRuntime : public Runtime {
 public:
  MetalRuntime() : Runtime("metal", false) {}

 private:
  Kernel compile(const Variant& variant, const std::string& entry, const std::string& text) override {
    return MetalKernel(variant, entry, text);
  }
};

}  // namespace

Runtime& metal_runtime() {
  static Runtime* runtime = new MetalRuntime;
  return *runtime;
}

}  // namespace mi::gpu

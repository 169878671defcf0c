// Hands a kernel to MLX's launcher for Metal or for CUDA.

#include "base/error.h"
#include "base/math.h"
#include "gpu/runtime.h"

namespace mi::gpu {
namespace {

// Metal passes a smaller array in another address space.
constexpr int kLeastSize = 8;

class DeviceRuntime : public Runtime {
 public:
  using Runtime::Runtime;

 private:
  std::shared_ptr<mx::Primitive> bind(const Program& program, Grid grid) const override {
    const bool metal = mx::metal::is_available();
    // MLX writes the kernel's signature from these, and the primitive then serves any arrays.
    std::vector<mx::array> stand_ins{mx::zeros(mx::Shape(kArgumentWords, 1), mx::uint8)};
    std::vector<std::string> inputs{"arguments"}, outputs;
    std::string operands;
    for (const mx::Dtype type : program.inputs) {
      stand_ins.push_back(mx::zeros({kLeastSize}, type));
      operands += ", " + inputs.emplace_back(join("input", inputs.size()));
    }
    while (outputs.size() < program.outputs.size()) operands += ", " + outputs.emplace_back(join("output", outputs.size()));

    const int floats = round_up(std::max(program.variant.shared_floats, 1), 4);
    const std::string call = join("::", program.name, "(*(", metal ? "const constant " : "const ",
                                  program.variant.source->arguments, "*)&arguments_strides[0], place, (threadgroup float*)shared",
                                  operands, ");");
    const auto kernel =
        metal ? mx::fast::metal_kernel(program.name, inputs, outputs,
                                       join("threadgroup float4 shared[", floats / 4, "];\n", kMetalPlace, call), program.text)
              : mx::fast::cuda_kernel(program.name, inputs, outputs,
                                      join("extern __shared__ float4 shared[];\n", kCudaPlace, call), program.text, true,
                                      floats * int(sizeof(float)));
    return kernel(stand_ins, std::vector(outputs.size(), mx::Shape{kLeastSize}), program.outputs,
                  {grid.x * grid.threads, grid.y, grid.z}, {grid.threads, 1, 1}, {}, std::nullopt, false, {})[0]
        .primitive_ptr();
  }

  static constexpr const char* kMetalPlace =
      "const int3 group = int3(threadgroup_position_in_grid);\n"
      "const Place place{group.x, group.y, group.z, int(threadgroups_per_grid.x), "
      "int(thread_position_in_threadgroup.x), int(threads_per_threadgroup.x)};\n";
  static constexpr const char* kCudaPlace =
      "const ::Place place{int(blockIdx.x), int(blockIdx.y), int(blockIdx.z), int(gridDim.x), int(threadIdx.x), "
      "int(blockDim.x)};\n";
};

bool has_tensor_cores() { return std::get<size_t>(mx::device_info(mx::Device::gpu).at("compute_capability_major")) >= 8; }

}  // namespace

Runtime& device_runtime() {
  static Runtime* runtime =
      mx::metal::is_available() ? new DeviceRuntime("metal", false) : new DeviceRuntime("cuda", has_tensor_cores());
  return *runtime;
}

}  // namespace mi::gpu

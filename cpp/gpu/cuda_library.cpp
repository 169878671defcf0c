#include "gpu/cuda_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace mi::gpu::cuda {
namespace {

constexpr const char *kDriver = "libcuda.so.1", *kCompiler = "libnvrtc.so.13", *kMlx = "libmlx.so";
constexpr int kMaxDynamicSharedSizeAttribute = 8;

// MLX has loaded them all.
template <class Result, class... Parameters>
auto find(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = handle ? dlsym(handle, name) : nullptr;
  if (!symbol) throw std::runtime_error(join(library, " lacks ", name, '.'));
  return reinterpret_cast<Result (*)(Parameters...)>(symbol);
}

template <class... Parameters>
void call(const char* library, const char* name, Parameters... values) {
  if (const int status = find<int, Parameters...>(library, name)(values...))
    throw std::runtime_error(join(name, " failed with status ", status, '.'));
}

std::string text_from(void* program, const char* size_call, const char* content_call) {
  size_t size = 0;
  call(kCompiler, size_call, program, &size);
  std::string text(size, 0);
  call(kCompiler, content_call, program, text.data());
  return text;
}

struct Dim3 {
  int x, y, z;
};

// cu::get_command_encoder and three methods of cu::CommandEncoder, whose header needs CUDA's own.
struct Encoder {
  void* (*of)(mx::Stream) = find<void*, mx::Stream>(kMlx, "_ZN3mlx4core2cu19get_command_encoderENS0_6StreamE");
  void (*reads)(void*, const mx::array&) =
      find<void, void*, const mx::array&>(kMlx, "_ZN3mlx4core2cu14CommandEncoder15set_input_arrayERKNS0_5arrayE");
  void (*writes)(void*, const mx::array&) =
      find<void, void*, const mx::array&>(kMlx, "_ZN3mlx4core2cu14CommandEncoder16set_output_arrayERKNS0_5arrayE");
  void (*add)(void*, void*, Dim3, Dim3, Dim3, int, void**) = find<void, void*, void*, Dim3, Dim3, Dim3, int, void**>(
      kMlx, "_ZN3mlx4core2cu14CommandEncoder19add_kernel_node_rawEP9CUfunc_st4dim3S5_S5_jPPv");
};

}  // namespace

int capability() {
  const auto part = [](const char* name) { return int(std::get<size_t>(mx::device_info(mx::Device::gpu).at(name))); };
  static const int both = 10 * part("compute_capability_major") + part("compute_capability_minor");
  return both;
}

std::string compile(const std::string& text) {
  void* program = nullptr;
  const void* none = nullptr;
  call(kCompiler, "nvrtcCreateProgram", &program, text.c_str(), "kernel.cu", 0, none, none);
  const auto destroy = find<int, void**>(kCompiler, "nvrtcDestroyProgram");
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);
  const std::string card = join("--gpu-architecture=sm_", capability());
  const char* options[] = {"--device-as-default-execution-space", "--std=c++17", card.c_str()};
  if (find<int, void*, int, const char**>(kCompiler, "nvrtcCompileProgram")(program, std::size(options), options))
    throw std::runtime_error("it does not compile: " +
                             text_from(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog"));
  return text_from(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
}

void* load(const std::string& code, int shared_bytes) {
  void *module = nullptr, *function = nullptr;
  call(kDriver, "cuModuleLoadData", &module, code.data());
  call(kDriver, "cuModuleGetFunction", &function, module, "kernel");
  call(kDriver, "cuFuncSetAttribute", function, kMaxDynamicSharedSizeAttribute, shared_bytes);
  return function;
}

// A cu::CudaBuffer starts with its address. Asking MLX for it would move the array to the host.
void* address_of(const mx::array& array) { return *static_cast<char* const*>(array.buffer().ptr()) + array.offset(); }

void enqueue(mx::Stream stream, void* function, Grid grid, int shared_bytes, void** parameters,
             const std::vector<mx::array>& inputs, const std::vector<mx::array>& outputs) {
  static const Encoder calls;
  // Finding it takes two system calls.
  thread_local std::pair<int, void*> last{-1, nullptr};
  if (last.first != stream.index) last = {stream.index, calls.of(stream)};
  for (const mx::array& input : inputs) {
    if (input.status() != mx::array::Status::available) calls.reads(last.second, input);
  }
  for (const mx::array& output : outputs) calls.writes(last.second, output);
  calls.add(last.second, function, {grid.x, grid.y, grid.z}, {grid.threads, 1, 1}, {1, 1, 1}, shared_bytes, parameters);
}

}  // namespace mi::gpu::cuda

#include "gpu/cuda_library.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.h"

namespace mi::gpu::cuda {
namespace {

constexpr const char *kDriver = "libcuda.so.1", *kCompiler = "libnvrtc.so.13", *kMlx = "libmlx.so";
constexpr int kMaxDynamicSharedSizeAttribute = 8, kEarlyStartAttribute = 6, kProcessorCountAttribute = 16;

// MLX has loaded them all.
template <class Result, class... Parameters>
auto find(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = handle ? dlsym(handle, name) : nullptr;
  if (!symbol) throw std::runtime_error(join(library, " lacks ", name, '.'));
  return reinterpret_cast<Result (*)(Parameters...)>(symbol);
}

void check(const char* name, int status) {
  if (status) throw std::runtime_error(join(name, " failed with status ", status, '.'));
}

template <class... Parameters>
void call(const char* library, const char* name, Parameters... values) {
  check(name, find<int, Parameters...>(library, name)(values...));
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

// CUlaunchAttribute and CUlaunchConfig.
struct Attribute {
  int id;
  alignas(8) int value[16];
};
struct Configuration {
  Dim3 grid, block;
  int shared_bytes;
  void* stream;
  const Attribute* attributes;
  int attribute_count;
};

// The start of a cu::CommandEncoder, whose header needs CUDA's own. It collects launches in a graph, and sends that to
// the stream when it commits.
struct Encoder {
  void *device, *stream, *graph;
};

template <class Result, class... Parameters>
auto method(const char* name) {
  return find<Result, Encoder*, Parameters...>(kMlx, join("_ZN3mlx4core2cu14CommandEncoder", name).c_str());
}

// A kernel can start early only if it goes straight to the stream, which keeps the order only while the graph is empty.
// The others follow one another sooner in a graph.
class Launcher {
 public:
  static Launcher& of(mx::Stream stream) {
    thread_local Launcher own;
    // Finding it takes two system calls.
    if (std::exchange(own.stream_index_, stream.index) != stream.index) own.encoder_ = own.encoder_of_(stream);
    return own;
  }

  void when_done(std::function<void()> task) { when_done_(encoder_, std::move(task)); }

  void launch(const Start& start, const std::vector<mx::array>& inputs, const std::vector<mx::array>& outputs) {
    const auto [x, y, z, threads, shared_floats] = start.grid;
    if (start.early && clears_graph(inputs, outputs[0])) {
      const Attribute early{kEarlyStartAttribute, {1}};
      const Configuration how{{x, y, z}, {threads, 1, 1}, 4 * shared_floats, encoder_->stream, &early, 1};
      return check("cuLaunchKernelEx", launch_(&how, start.function, start.parameters, nullptr));
    }
    for (const mx::array& input : inputs) {
      if (input.status() != mx::array::Status::available) reads_(encoder_, input);
    }
    for (const mx::array& output : outputs) writes_(encoder_, output);
    add_(encoder_, start.function, {x, y, z}, {threads, 1, 1}, {1, 1, 1}, 4 * shared_floats, start.parameters);
  }

 private:
  // A commit costs several launches. It pays once this many such kernels have fed one another, with no other between.
  static constexpr int kLongChain = 12;

  bool clears_graph(const std::vector<mx::array>& inputs, const mx::array& output) {
    size_t nodes = 0;
    check("cuGraphGetNodes", count_nodes_(encoder_->graph, nullptr, &nodes));
    if (!nodes) return true;
    const bool follows = std::exchange(nodes_, nodes + 1) == nodes &&
                         std::ranges::any_of(inputs, [&](const mx::array& x) { return x.buffer().ptr() == last_; });
    last_ = output.buffer().ptr();
    chain_ = follows ? chain_ + 1 : 0;
    if (chain_ < kLongChain) return false;
    commit_(encoder_);
    return true;
  }

  Encoder* (*encoder_of_)(mx::Stream) = find<Encoder*, mx::Stream>(kMlx,
                                                                   "_ZN3mlx4core2cu19get_command_encoderENS0_6StreamE");
  void (*reads_)(Encoder*, const mx::array&) = method<void, const mx::array&>("15set_input_arrayERKNS0_5arrayE");
  void (*writes_)(Encoder*, const mx::array&) = method<void, const mx::array&>("16set_output_arrayERKNS0_5arrayE");
  void (*add_)(Encoder*, void*, Dim3, Dim3, Dim3, int, void**) =
      method<void, void*, Dim3, Dim3, Dim3, int, void**>("19add_kernel_node_rawEP9CUfunc_st4dim3S5_S5_jPPv");
  void (*commit_)(Encoder*) = method<void>("6commitEv");
  void (*when_done_)(Encoder*, std::function<void()>) =
      method<void, std::function<void()>>("21add_completed_handlerESt8functionIFvvEE");
  int (*count_nodes_)(void*, void*, size_t*) = find<int, void*, void*, size_t*>(kDriver, "cuGraphGetNodes");
  int (*launch_)(const Configuration*, void*, void**,
                 void*) = find<int, const Configuration*, void*, void**, void*>(kDriver, "cuLaunchKernelEx");

  int stream_index_ = -1, chain_ = 0;
  Encoder* encoder_ = nullptr;
  // After our last launch in a graph: how many it held, and that one's first output.
  size_t nodes_ = 0;
  const void* last_ = nullptr;
};

}  // namespace

int capability() {
  const auto part = [](const char* name) { return int(std::get<size_t>(mx::device_info(mx::Device::gpu).at(name))); };
  static const int both = 10 * part("compute_capability_major") + part("compute_capability_minor");
  return both;
}

int processors() {
  int card = 0, count = 0;
  call(kDriver, "cuDeviceGet", &card, 0);
  call(kDriver, "cuDeviceGetAttribute", &count, kProcessorCountAttribute, card);
  return count;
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

void enqueue(mx::Stream stream, const Start& start, const std::vector<mx::array>& inputs,
             const std::vector<mx::array>& outputs) {
  Launcher::of(stream).launch(start, inputs, outputs);
}

void when_done(mx::Stream stream, std::function<void()> task) { Launcher::of(stream).when_done(std::move(task)); }

}  // namespace mi::gpu::cuda

// Launches kernels at once, or as primitives of our own. MLX's `cuda_kernel` takes twice as long on the host, which
// bounds decoding, and ten times as long to compile.

#include <mlx/primitives.h>

#include <bit>
#include <deque>

#include "base/error.h"
#include "gpu/cuda_library.h"

namespace mi::gpu {
namespace {

constexpr size_t kMaxOperands = 24;

// MLX does not export its way to take memory on the card, so one of its own ops takes it. That costs a launch, and so
// small buffers are kept, to be used again once nothing else holds them.
class Buffers {
 public:
  void give_to(mx::array& output, mx::Stream stream) {
    // These come from a pool that the card and the host both reach.
    if (output.nbytes() <= 8) return output.set_data(mx::allocator::malloc(output.nbytes()));
    const mx::array buffer =
        output.nbytes() > kLargestKept ? take(output.nbytes(), stream) : reuse(output.nbytes(), stream);
    const bool one_row = std::ranges::count(output.shape(), 1) + 1 >= std::ssize(output.shape());
    output.copy_shared_buffer(buffer, output.strides(), {true, true, one_row}, output.size());
  }

 private:
  static constexpr size_t kLargestKept = 1 << 20, kMostKept = 256 << 20;

  static mx::array take(size_t bytes, mx::Stream stream) {
    const mx::array range = mx::arange(double((bytes + 3) / 4), mx::uint32, stream);
    std::vector outputs{range};
    range.primitive().eval_gpu({}, outputs);
    return range;
  }

  mx::array reuse(size_t bytes, mx::Stream stream) {
    bytes = std::bit_ceil(bytes);
    if (kept_bytes_ > kMostKept) *this = {};
    std::deque<mx::array>& queue = kept_[{stream.index, bytes}];
    // The oldest is free, unless it is one of the few that outlive their step.
    for (size_t tries = std::min<size_t>(2, queue.size()); tries > 0; --tries) {
      queue.push_back(std::move(queue.front()));
      queue.pop_front();
      if (queue.back().data_shared_ptr().use_count() == 1) return queue.back();
    }
    kept_bytes_ += bytes;
    return queue.emplace_back(take(bytes, stream));
  }

  std::map<std::pair<int, size_t>, std::deque<mx::array>> kept_;
  size_t kept_bytes_ = 0;
};

struct Compiled {
  std::string code;
  int shared_bytes;
  bool starts_early;
  Buffers& buffers;
  void* function = nullptr;
};

// Whether an input is one in MLX's graph too.
bool is_walked(const Runtime::Launch& launch, size_t index) {
  return launch.inputs[index] && launch.variant.source->inputs[index] != 's';
}

// A launch but for the arrays that MLX knows of.
class Call {
 public:
  Call(Compiled& kernel, const Runtime::Launch& launch)
      : kernel_(kernel), grid_(launch.grid), arguments_(launch.arguments) {
    grid_.shared_floats = launch.shared_floats();
    for (const Operand input : launch.inputs) {
      if (input && !is_walked(launch, count_)) addresses_[count_] = cuda::address_of(*input);
      walked_[count_] = is_walked(launch, count_);
      ++count_;
    }
    for (const mx::Shape& shape : launch.shapes) walked_[count_++] = !shape.empty();
  }

  void make(mx::Stream stream, const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) {
    if (!kernel_.function) kernel_.function = cuda::load(kernel_.code, kernel_.shared_bytes);
    for (mx::array& output : outputs) kernel_.buffers.give_to(output, stream);
    void* parameters[1 + kMaxOperands] = {&arguments_};
    for (size_t i = 0, next = 0; i < count_; next += walked_[i++]) {
      if (walked_[i])
        addresses_[i] = cuda::address_of(next < inputs.size() ? inputs[next] : outputs[next - inputs.size()]);
      parameters[1 + i] = &addresses_[i];
    }
    cuda::enqueue(stream, {kernel_.function, grid_, parameters, kernel_.starts_early}, inputs, outputs);
  }

 private:
  Compiled& kernel_;
  Grid grid_;
  Runtime::Words arguments_;
  void* addresses_[kMaxOperands] = {};
  bool walked_[kMaxOperands] = {};
  size_t count_ = 0;
};

class CudaLaunch : public mx::Primitive {
 public:
  CudaLaunch(mx::Stream stream, const Call& call) : mx::Primitive(stream), call_(call) {}

  const char* name() const override { return "CudaLaunch"; }

  void eval_cpu(const std::vector<mx::array>&, std::vector<mx::array>&) override {
    throw std::logic_error("a GPU kernel was sent to the CPU");
  }

  void eval_gpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) override {
    call_.make(stream(), inputs, outputs);
  }

 private:
  Call call_;
};

// Whether it is there, or will be by the time that the stream comes to new work.
bool is_under_way(const mx::array& x, mx::Stream stream) {
  return x.status() != mx::array::Status::unscheduled && (!x.event().valid() || x.event().stream() == stream);
}

bool is_row_major(const mx::array& x) {
  if (x.status() != mx::array::Status::unscheduled) return x.flags().row_contiguous;
  const mx::Primitive& maker = x.primitive();
  return typeid(maker) == typeid(CudaLaunch);
}

class CudaRuntime : public Runtime {
 public:
  // Hopper has room for two groups of 112 KB, and every other card with these tensor cores for one of 99.
  CudaRuntime() : Runtime("cuda", cuda::capability() >= 80, cuda::capability() == 90 ? 112 : 99, cuda::processors()) {}

 private:
  Kernel compile(const Variant& variant, const std::string& entry, const std::string& text) override {
    const Source& source = *variant.source;
    std::string parameters, operands;
    for (size_t i = 0; i < source.inputs.size() + source.outputs.size(); ++i) {
      parameters += join(", Address array", i);
      operands += join(", array", i);
    }
    const std::string whole = join(text, "#ifndef LAUNCH_BOUNDS\n#define LAUNCH_BOUNDS\n#endif\n",
                                   "extern \"C\" __global__ void LAUNCH_BOUNDS kernel(const ", source.arguments,
                                   " arguments", parameters, ") {\nextern __shared__ float4 shared[];\n", entry,
                                   "(arguments, here<Place>(), (float*)shared", operands, ");\n}\n");
    const bool starts_early = cuda::capability() >= 90 && text.find("await_inputs();") != std::string::npos;
    Compiled& kernel =
        compiled_.emplace_back(Compiled{cuda::compile(whole), 4 * variant.shared_floats, starts_early, buffers_});
    return [this, &kernel](const Launch& launch) { return start(Call(kernel, launch), launch); };
  }

  std::vector<mx::array> start(Call call, const Launch& launch) {
    const mx::Stream stream = mx::default_stream(mx::Device::gpu);
    std::vector<mx::array> inputs;
    inputs.reserve(launch.inputs.size());
    for (size_t i = 0; i < launch.inputs.size(); ++i) {
      const Operand input = launch.inputs[i];
      if (is_walked(launch, i)) inputs.push_back(is_row_major(*input) ? *input : mx::contiguous(*input));
    }
    if (!eager_ || !std::ranges::all_of(inputs, [&](const mx::array& x) { return is_under_way(x, stream); }))
      return launch.results_of(std::make_shared<CudaLaunch>(stream, call), std::move(inputs));
    std::vector<mx::array> outputs = launch.results_of(nullptr, {});
    call.make(stream, inputs, outputs);
    for (const mx::array& input : inputs) in_use_.push_back(input.data_shared_ptr());
    for (const mx::array& output : outputs) {
      output.set_status(mx::array::Status::evaluated);
      in_use_.push_back(output.data_shared_ptr());
    }
    return outputs;
  }

  void end_eagerness() override {
    if (in_use_.empty()) return;
    const size_t count = in_use_.size();
    cuda::when_done(mx::default_stream(mx::Device::gpu), [held = std::exchange(in_use_, {})] {});
    in_use_.reserve(count);
  }

  // By kernels that were launched at once.
  std::vector<std::shared_ptr<const void>> in_use_;
  Buffers buffers_;
  std::deque<Compiled> compiled_;
};

}  // namespace

Runtime& cuda_runtime() {
  static Runtime* runtime = new CudaRuntime;
  return *runtime;
}

}  // namespace mi::gpu

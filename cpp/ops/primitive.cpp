#include "ops/primitive.h"

#include <mlx/backend/cpu/encoder.h>
#include <mlx/primitives.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/math.h"

namespace mi::ops {
namespace {

constexpr size_t kLine = 64;

mx::allocator::Data allocate_bytes(size_t bytes) {
  mx::allocator::Data data = mx::allocator::malloc(bytes);
  if (bytes && !data.buffer().ptr()) throw std::bad_alloc();
  return data;
}

// MLX reuses a freed buffer only for nearly the same size, and a new one costs a page fault for every 4 KB.
size_t size_class(size_t bytes) { return round_up(bytes, std::max<size_t>(1, std::bit_floor(bytes) / 4)); }

Buffers allocate_outputs(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) {
  Buffers buffers;
  buffers.inputs.reserve(inputs.size());
  buffers.outputs.reserve(outputs.size());
  for (const mx::array& input : inputs) buffers.inputs.push_back(input.data<void>());
  for (mx::array& output : outputs) {
    // MLX aligns a buffer to 8 bytes only, so that many of a kernel's loads and stores would straddle two lines.
    output.set_data(allocate_bytes(size_class(output.nbytes()) + kLine));
    const size_t skipped = -reinterpret_cast<uintptr_t>(output.data<void>()) % kLine / output.itemsize();
    output.copy_shared_buffer(output, output.strides(), output.flags(), output.size(), skipped);
    buffers.outputs.push_back(output.data<void>());
  }
  return buffers;
}

thread_local int eager_scopes = 0;

std::vector<mx::array> run_at_once(const std::vector<mx::array>& inputs, std::vector<mx::Shape> shapes, mx::Dtype dtype,
                                   const Kernel& kernel) {
  std::vector<mx::array> outputs;
  outputs.reserve(shapes.size());
  for (mx::Shape& shape : shapes) {
    outputs.emplace_back(std::move(shape), dtype, nullptr, std::vector<mx::array>())
        .set_status(mx::array::Status::available);
  }
  kernel(allocate_outputs(inputs, outputs));
  return outputs;
}

class CpuKernel : public mx::Primitive {
 public:
  CpuKernel(const char* name, Kernel kernel)
      : mx::Primitive(mx::default_stream(mx::Device::cpu)), name_(name), kernel_(std::move(kernel)) {}

  const char* name() const override { return name_; }

  void eval_cpu(const std::vector<mx::array>& inputs, std::vector<mx::array>& outputs) override {
    Buffers buffers = allocate_outputs(inputs, outputs);
    // MLX keeps the inputs alive until the kernel has run, but not the outputs.
    std::vector<std::shared_ptr<const void>> held;
    for (const mx::array& output : outputs) held.push_back(output.data_shared_ptr());
    mx::cpu::get_command_encoder(stream()).dispatch(
        [kernel = std::move(kernel_), buffers = std::move(buffers), held = std::move(held)] {
          try {
            kernel(buffers);
          } catch (...) {
            throw Error::current().relayed();
          }
        });
  }

  void eval_gpu(const std::vector<mx::array>&, std::vector<mx::array>&) override {
    throw std::logic_error("a CPU kernel was sent to a GPU");
  }

 private:
  const char* name_;
  Kernel kernel_;
};

bool is_row_major(const mx::array& x) {
  if (x.status() != mx::array::Status::unscheduled) return x.flags().row_contiguous;
  return dynamic_cast<const CpuKernel*>(&x.primitive()) != nullptr;
}

}  // namespace

Eagerly::Eagerly() { ++eager_scopes; }
Eagerly::~Eagerly() { --eager_scopes; }

std::vector<mx::array> run_on_cpu(const char* name, std::vector<mx::array> inputs, std::vector<mx::Shape> shapes,
                                  mx::Dtype dtype, Kernel kernel) {
  for (mx::array& input : inputs) {
    if (!is_row_major(input)) input = mx::contiguous(input);
  }
  if (eager_scopes && std::ranges::all_of(inputs, &mx::array::is_available))
    return run_at_once(inputs, std::move(shapes), dtype, kernel);
  const std::vector<mx::Dtype> dtypes(shapes.size(), dtype);
  return mx::array::make_arrays(std::move(shapes), dtypes, std::make_shared<CpuKernel>(name, std::move(kernel)),
                                inputs);
}

mx::array allocate(mx::Shape shape, mx::Dtype dtype) {
  size_t bytes = mx::size_of(dtype);
  for (const int extent : shape) bytes *= extent;
  return mx::array(allocate_bytes(bytes), std::move(shape), dtype);
}

}  // namespace mi::ops

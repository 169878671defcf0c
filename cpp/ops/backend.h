#pragma once

#include <string>

#include "base/mlx.h"
#include "cpu/context.h"

namespace mi::gpu {
class Runtime;
}

namespace mi::ops {

enum class DeviceChoice { automatic, cpu, gpu };

// Where a model runs, and so which form each op takes: our kernels, or its plain twin in stock MLX.
struct Backend {
  mx::Device device;
  // Our CPU kernels run at load on every device, to quantize. They also run the model unless it is `plain`.
  cpu::Context host;
  bool plain;
  // Of activations.
  mx::Dtype dtype = mx::float32;
  // Each step reads weights from disk, however few its tokens.
  bool reads_weights = false;
  // If it is plain and has these, they take the place of some twins, on the same arrays.
  gpu::Runtime* shaders = nullptr;

  // `threads` of 0 picks the default. Obeys MLX_INFERENCE_KERNELS.
  static Backend choose(DeviceChoice choice, int threads);

  // A GPU computes in the checkpoint's own float type, and a CPU always in float32.
  Backend for_weights(mx::Dtype stored) const;

  // Sends the MLX operations that follow to this device.
  void activate() const { mx::set_default_device(device); }

  std::string device_name() const;
  std::string kernels_name() const;
  size_t memory_bytes() const;
  // What all the models and tensors of the process may take, and what is left of that.
  size_t usable_bytes() const;
  size_t free_bytes() const;
  // Throws OUT_OF_MEMORY, which says that `what` needs these bytes, unless they are free or models can spare them.
  void require_memory(size_t bytes, const std::string& what, const std::string& advice) const;

  // Whether to queue a step before reading the one before it. With our kernels the host is the device, and would gain
  // nothing by it.
  bool runs_ahead() const { return plain; }
  // Whether a step of this size gains by gpu::Runtime::Eagerly, under which it holds all its memory until it is over.
  bool launches_eagerly(int tokens) const { return tokens <= 64 && kernels_name() == "cuda"; }
  int max_step_tokens() const { return is_gpu() ? 2048 : reads_weights ? 1056 : 264; }
  // A chunk size of at most `tokens` that suits the device.
  int chunk_size(int tokens) const;
  // Multiply-adds a second that even a slow device of this kind manages.
  double assumed_speed() const { return is_gpu() ? 5e11 : 2e10; }

  // Call between layers. MLX allocates a CPU graph's outputs far ahead of computing them, so a large batch is evaluated
  // here, to hold one layer's activations instead of ten.
  void end_layer(const mx::array& x) const;

  bool is_gpu() const { return device == mx::Device::gpu; }
};

std::string megabytes(size_t bytes);

// Once on the thread that will own MLX, and once as that thread ends.
void start_runtime();
void stop_runtime();

// Waits for everything queued, and swallows its errors.
void drain(const Backend& backend) noexcept;

}  // namespace mi::ops

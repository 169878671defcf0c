#include "ops/activation.h"

#include <cmath>
#include <map>

#include "cpu/clamp.h"
#include "cpu/pool.h"
#include "ops/gpu_ops.h"
#include "ops/inputs.h"

namespace mi::ops {
namespace {

// Values that one thread takes at a time.
constexpr size_t kShare = 8192;

mx::array bend(Activation activation, const mx::array& x) {
  const auto constant = [&](double value) { return mx::array(value, x.dtype()); };
  switch (activation.curve) {
    case Curve::silu:
      return x * mx::sigmoid(x);
    case Curve::sigmoid:
      return mx::sigmoid(x);
    case Curve::gelu:
      return x * constant(0.5) * (constant(1) + mx::erf(x * constant(std::sqrt(0.5))));
    case Curve::gelu_tanh:
      return x * mx::sigmoid(x * (x * x * constant(0.0713548163) + constant(1.5957691216)));
    case Curve::soft_cap:
      return mx::tanh(x / constant(activation.limit)) * constant(activation.limit);
    case Curve::clamped_silu: {
      const mx::array clamped = mx::minimum(x, constant(activation.limit));
      return clamped * mx::sigmoid(clamped * constant(activation.slope));
    }
    default:
      return x;
  }
}

std::vector<mx::array> plain(Activation activation, const std::vector<mx::array>& inputs) {
  const mx::array bent = bend(activation, inputs[0]);
  if (inputs.size() == 1) return {bent};
  if (activation.curve != Curve::clamped_silu) return {bent * inputs[1]};
  const mx::array limit(activation.limit, bent.dtype());
  return {bent * (mx::clip(inputs[1], -limit, limit) + mx::array(1, bent.dtype()))};
}

std::vector<mx::array> compiled(Activation activation, const std::vector<mx::array>& inputs) {
  using Function = std::function<std::vector<mx::array>(const std::vector<mx::array>&)>;
  static auto* known = new std::map<std::tuple<Curve, float, float>, Function>;
  Function& function = (*known)[{activation.curve, activation.limit, activation.slope}];
  if (!function) function = mx::compile(Function(std::bind_front(plain, activation)), true);
  return function(inputs);
}

}  // namespace

mx::array activate(const Backend& backend, Activation activation, const mx::array& x,
                   const std::optional<mx::array>& factors) {
  if (const auto ours = backend.shaders ? gpu_activate(backend, activation, x, factors) : std::nullopt) return *ours;
  Inputs inputs{{x}};
  const auto second = inputs.add(factors);
  // On a CPU, compiling would call the system's C++ compiler.
  if (backend.plain) return (backend.is_gpu() ? compiled : plain)(activation, inputs.arrays)[0];
  return run_on_cpu("Activation", std::move(inputs.arrays), {x.shape()}, mx::float32,
                    [context = backend.host, activation, second, size = x.size()](const Buffers& buffers) {
                      cpu::parallel_for(context.threads, int(ceil_div(size, kShare)), [&](int job) {
                        const size_t at = job * kShare;
                        const float* by = second.in(buffers);
                        context.kernels->activate(activation, buffers.in(0) + at, by ? by + at : nullptr,
                                                  int(std::min(kShare, size - at)), buffers.out() + at);
                      });
                    })[0];
}

mx::array clamp(const Backend& backend, const mx::array& x, float low, float high) {
  if (backend.plain) return mx::clip(x, mx::array(low, x.dtype()), mx::array(high, x.dtype()));
  return run_on_cpu("Clamp", {x}, {x.shape()}, mx::float32,
                    [threads = backend.host.threads, low, high, size = x.size()](const Buffers& buffers) {
                      cpu::parallel_for(threads, int(ceil_div(size, kShare)), [&](int job) {
                        const size_t at = job * kShare;
                        cpu::clamp(buffers.in(0) + at, std::min(kShare, size - at), low, high, buffers.out() + at);
                      });
                    })[0];
}

mx::array times(const mx::array& x, float gain) {
  return gain == 1 ? x : mx::astype(mx::astype(x, mx::float32) * gain, x.dtype());
}

}  // namespace mi::ops

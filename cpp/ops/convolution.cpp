#include "ops/convolution.h"

#include "cpu/pool.h"
#include "ops/primitive.h"

namespace mi::ops {
namespace {

// Each output's three frames side by side, in the order of the weights.
mx::array unfold(const Backend& backend, const mx::array& x, bool taps_last, int stride) {
  const int frames = x.shape(0), channels = x.shape(1), rows = frames / stride;
  if (backend.plain) {
    const mx::array padded = mx::pad(x, {{1, 1}, {0, 0}});
    const mx::array taps = mx::as_strided(padded, {rows, 3, channels}, {stride * channels, channels, 1}, 0);
    return mx::reshape(taps_last ? mx::swapaxes(taps, 1, 2) : taps, {rows, -1});
  }
  return run_on_cpu(
      "Unfold", {x}, {{rows, 3 * channels}}, mx::float32, [=, threads = backend.host.threads](const Buffers& buffers) {
        cpu::parallel_for(threads, rows, [&](int row) {
          for (int tap = 0; tap < 3; ++tap) {
            const int frame = row * stride + tap - 1, step = taps_last ? 3 : 1;
            float* out = buffers.out() + size_t(row) * 3 * channels + (taps_last ? tap : tap * channels);
            const float* in = frame >= 0 && frame < frames ? buffers.in(0) + size_t(frame) * channels : nullptr;
            for (int channel = 0; channel < channels; ++channel) out[channel * step] = in ? in[channel] : 0;
          }
        });
      })[0];
}

}  // namespace

mx::array convolve_gelu(const Backend& backend, const mx::array& x, const Convolution& layer) {
  return project_through(backend, unfold(backend, x, layer.taps_last, layer.stride), nullptr, {layer.linear},
                         {Curve::gelu});
}

}  // namespace mi::ops

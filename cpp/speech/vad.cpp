#include "speech/vad.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "cpu/pool.h"
#include "weights/safetensors.h"

namespace mi::speech {
namespace {

constexpr int kWindow = 256, kHop = 128, kFrames = 4, kFrequencies = kWindow / 2 + 1, kBlockChunks = 24;

enum Layer { kTransform, kFirstConvolution, kInputGates = 5, kHiddenGates, kOutput };
constexpr int kStrides[] = {1, 2, 2, 1};

struct LayerSpec {
  const char *weight, *bias;
  int outputs, inputs;
};
constexpr LayerSpec kLayers[] = {{"stft_conv.weight", nullptr, 2 * kFrequencies, kWindow},
                                 {"conv1.weight", "conv1.bias", 128, 3 * kFrequencies},
                                 {"conv2.weight", "conv2.bias", 64, 3 * 128},
                                 {"conv3.weight", "conv3.bias", 64, 3 * 64},
                                 {"conv4.weight", "conv4.bias", 128, 3 * 64},
                                 {"lstm_cell.weight_ih", "lstm_cell.bias_ih", 512, 128},
                                 {"lstm_cell.weight_hh", "lstm_cell.bias_hh", 512, 128},
                                 {"final_conv.weight", "final_conv.bias", 1, 128}};

std::vector<float> apply(const cpu::Context& context, const cpu::FloatMatrix& layer, const std::vector<float>& x) {
  const int rows = int(x.size()) / layer.inputs();
  std::vector<float> out(size_t(rows) * layer.outputs());
  layer.apply(context, x.data(), rows, layer.inputs(), out.data());
  return out;
}

// Each chunk is convolved on its own, over three frames, with zeros at both ends. `x` is [chunks][frames][channels].
std::vector<float> convolve(const cpu::Context& context, const cpu::FloatMatrix& layer, const std::vector<float>& x,
                            int chunks, int stride) {
  const int channels = layer.inputs() / 3, frames = int(x.size()) / chunks / channels, rows = ceil_div(frames, stride);
  std::vector<float> taps(size_t(chunks) * rows * layer.inputs());
  for (int row = 0; row < chunks * rows; ++row) {
    for (int tap = 0; tap < 3; ++tap) {
      const int frame = row % rows * stride + tap - 1;
      if (frame < 0 || frame >= frames) continue;
      const float* in = &x[size_t(row / rows * frames + frame) * channels];
      for (int channel = 0; channel < channels; ++channel)
        taps[(size_t(row) * channels + channel) * 3 + tap] = in[channel];
    }
  }
  std::vector<float> out = apply(context, layer, taps);
  for (float& value : out) value = std::max(value, 0.0f);
  return out;
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float tangent(float x) { return 2 * sigmoid(2 * x) - 1; }

}  // namespace

Vad::Vad(const cpu::Context& context, const std::string& weights_path) : context_(context) {
  const weights::StoredTensors tensors = weights::open_safetensors(weights_path);
  const auto read = [&](const char* name, size_t count) {
    const auto found = tensors.find(name);
    if (found == tensors.end() || found->second.dtype != mx::float32 || found->second.bytes != count * sizeof(float)) {
      throw Error(Code::invalid_model, weights_path, " lacks Silero VAD's ", name, ". Install the package again.");
    }
    std::vector<float> values(count);
    found->second.file->read(found->second.offset, found->second.bytes, values.data());
    return values;
  };
  for (const auto [weight, bias, outputs, inputs] : kLayers) {
    layers_.emplace_back(*context.kernels, read(weight, size_t(outputs) * inputs).data(), outputs, inputs,
                         bias ? read(bias, outputs) : std::vector<float>());
  }
}

// All that does not depend on the state. `samples` starts with the first chunk's context.
std::vector<float> Vad::gate_inputs(const float* samples, int chunks) const {
  const cpu::Context alone{context_.kernels, 1};
  constexpr int last = kContext + kChunk - 1;
  std::vector<float> windows(size_t(chunks) * kFrames * kWindow);
  for (int row = 0; row < chunks * kFrames; ++row) {
    const float* chunk = samples + row / kFrames * kChunk;
    // The last frame runs past the chunk, which is mirrored there.
    for (int i = 0; i < kWindow; ++i)
      windows[row * kWindow + i] = chunk[last - std::abs(last - row % kFrames * kHop - i)];
  }
  const std::vector<float> spectra = apply(alone, layers_[kTransform], windows);
  std::vector<float> x(spectra.size() / 2);
  for (int row = 0; row < chunks * kFrames; ++row) {
    const float *real = &spectra[size_t(row) * 2 * kFrequencies], *imaginary = real + kFrequencies;
    for (int i = 0; i < kFrequencies; ++i)
      x[row * kFrequencies + i] = std::sqrt(real[i] * real[i] + imaginary[i] * imaginary[i]);
  }
  for (int i = 0; i < 4; ++i) x = convolve(alone, layers_[kFirstConvolution + i], x, chunks, kStrides[i]);
  return apply(alone, layers_[kInputGates], x);
}

float Vad::advance(const float* inputs) {
  const cpu::Context alone{context_.kernels, 1};
  float gates[4 * kState], positive[kState], logit;
  layers_[kHiddenGates].apply(alone, hidden_.data(), 1, kState, gates);
  for (int i = 0; i < kState; ++i) {
    const auto gate = [&](int index) { return gates[index * kState + i] + inputs[index * kState + i]; };
    cell_[i] = sigmoid(gate(1)) * cell_[i] + sigmoid(gate(0)) * tangent(gate(2));
    hidden_[i] = sigmoid(gate(3)) * tangent(cell_[i]);
    positive[i] = std::max(hidden_[i], 0.0f);
  }
  layers_[kOutput].apply(alone, positive, 1, kState, &logit);
  return sigmoid(logit);
}

std::vector<float> Vad::operator()(std::span<const float> samples) {
  const int chunks = int(samples.size() / kChunk);
  std::vector<float> signal(last_samples_.begin(), last_samples_.end());
  signal.insert(signal.end(), samples.begin(), samples.begin() + chunks * kChunk);
  std::copy(signal.end() - kContext, signal.end(), last_samples_.begin());

  std::vector<std::vector<float>> blocks(ceil_div(chunks, kBlockChunks));
  cpu::parallel_for(context_.threads, int(blocks.size()), [&](int block) {
    const int first = block * kBlockChunks;
    blocks[block] = gate_inputs(&signal[size_t(first) * kChunk], std::min(kBlockChunks, chunks - first));
  });
  std::vector<float> chances;
  for (const std::vector<float>& inputs : blocks) {
    for (size_t at = 0; at < inputs.size(); at += 4 * kState) chances.push_back(advance(&inputs[at]));
  }
  return chances;
}

}  // namespace mi::speech

#pragma once

// The parts of which a decoder's layer is made.

#include "layers/pass.h"

namespace mi::layers {

// On what config.json may ask for.
constexpr int kMaxLayers = 1024, kMaxHeads = 1024, kMaxExperts = 1024, kMaxWidth = 1 << 20, kMaxVocab = 1 << 22;

// The stream as a part reads it: through a norm, if there is one.
struct Input {
  std::optional<ops::Norm> norm = std::nullopt;
  // For the matrices that take it.
  weights::Usage usage = {};
};

// Where a layer is being built.
struct Site {
  weights::Loader& loader;
  ops::CacheShape& cache;
  int index, hidden;
  float eps;
  // Or else RMS norms.
  bool layer_norms = false;
  // Of its modules, unless that is "model.layers.", its index and a dot.
  std::optional<std::string> prefix = std::nullopt;

  // Names are those of modules within the layer.
  std::string path(const std::string& name) const;
  ops::Norm norm(const std::string& name, int size = 0) const;
  Input input(const std::string& norm_name, int size = 0) const {
    return {norm(norm_name, size), {.fed_by = {path(norm_name)}}};
  }
  // An RMS norm without gains.
  ops::Norm bare_norm(int size) const { return {loader.keep(mx::ones({size})), eps}; }
  // Adds a part to the recurrent state, and returns its index.
  int add_state(size_t floats) const;
};

// The part of a layer in which tokens affect each other, and the projection that follows it.
struct Mixer {
  std::function<mx::array(Pass&, const mx::array&)> mix;
  ops::Linear output;
  // Multiply-adds for each position before a token.
  double work_per_position = 0;
  // Whether it keeps anything of the tokens for later ones.
  bool writes = true;
  // Unless it is empty: keeps what it would of rows that are already normalised, once the results are evaluated.
  std::function<std::vector<mx::array>(const Pass&, const mx::array&)> store = {};
  // An earlier layer whose keys and values, or whose choice of positions, it needs.
  std::optional<int> reads_layer = std::nullopt;
};

// A function of each token alone, which adds its result to the residual if it is given one.
using Feed = std::function<mx::array(const Pass&, const mx::array& x, const std::optional<mx::array>& residual)>;

// From the stream to the stream.
using Stage = std::function<mx::array(const Pass&, const mx::array& x)>;

// x + after(feed(x))
Stage residual(Feed feed, std::optional<ops::Norm> after = std::nullopt);

struct Layer {
  Mixer mixer;
  std::optional<ops::Norm> after_mixer;
  std::vector<Stage> stages;

  // All that follows `mixer.mix`.
  mx::array finish(const Pass& pass, const mx::array& x, const mx::array& mixed) const;
  mx::array operator()(Pass& pass, const mx::array& x) const { return finish(pass, x, mixer.mix(pass, x)); }
};

}  // namespace mi::layers

#pragma once

#include <random>

#include "models/model.h"

namespace mi::decode {

struct DenoiserOptions {
  int steps = 48;
  // The logits' temperature falls from the first to the second over the steps.
  float hottest = 0.8f, coolest = 0.4f;
  // Multiplies that for the draws alone. 0 takes the best token.
  float temperature = 1;
  // Unless it is absent, a position keeps for good a draw that is this likely.
  std::optional<float> confidence = {};
  // Otherwise each step keeps the surest positions whose entropies, but for the largest, add up to this.
  float entropy_bound = 0.1f;
  // It ends early once the best tokens have stayed for this many steps, and the mean entropy is below that.
  int stable_steps = 1;
  float final_entropy = 0.005f;
  uint64_t seed = 0;
};

// Turns canvases of random tokens into text, one after another.
class Denoiser {
 public:
  enum class Outcome { going, settled, not_finite };

  Denoiser(const models::LanguageModel& model, const DenoiserOptions& options);

  // With a new canvas.
  void restart();
  // What the model is to be given next.
  const std::vector<uint32_t>& canvas() const { return canvas_; }
  const std::optional<mx::array>& expected() const { return expected_; }
  // Takes the model's [canvas, vocab] logits, and waits for the device.
  Outcome step(const mx::array& logits);
  // The text, once it has settled.
  const std::vector<uint32_t>& best() const { return best_; }

 private:
  struct Prediction {
    uint32_t best, drawn;
    float entropy, chance;
  };

  // Also appends the positions' mean embeddings.
  void predict(const mx::array& scaled, std::vector<Prediction>& predictions, std::vector<mx::array>& expected);
  mx::array mean_embeddings(const mx::array& probabilities, const mx::array& used) const;
  void keep_by_entropy(std::span<const Prediction> predictions);
  void keep_by_confidence(std::span<const Prediction> predictions);
  uint32_t noise() { return uint32_t(noise_() % uint64_t(vocab_)); }

  const models::LanguageModel& model_;
  const DenoiserOptions options_;
  const int vocab_;
  // The first makes random tokens, and the second the draws.
  std::mt19937_64 noise_, draws_;
  std::vector<uint32_t> canvas_, best_;
  std::vector<bool> kept_;
  std::optional<mx::array> expected_;
  int steps_left_ = 0, stable_ = 0;
};

}  // namespace mi::decode

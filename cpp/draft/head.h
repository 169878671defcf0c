#pragma once

// Networks that guess from a model's hidden states. Their keys and values are further layers of the model's own cache,
// written in each of its steps, so that whatever forks, saves or rewinds that cache does so for them too.

#include "draft/level.h"
#include "models/decoder.h"

namespace mi::draft {

// The end of a sequence: `length` tokens have run, and `token` follows them.
struct Tip {
  ops::KvStore* store;
  int length;
  uint32_t token;
};

// A step of the model.
struct Seen {
  const models::Batch& batch;
  mx::array embedded;
  std::vector<mx::array> tapped;
  // Of the wanted tokens, before the last norm.
  mx::array hidden;
};

class Head {
 public:
  // Each call gives the next depth, once the last has been evaluated.
  using Levels = std::function<Level()>;

  virtual ~Head() = default;
  // Keeps what it needs of a step, once the results are evaluated.
  virtual std::vector<mx::array> follow(const Seen& step) const = 0;
  virtual Levels guess(std::vector<Tip> tips) const = 0;

  // The layers whose outputs it reads for every token.
  std::vector<int> taps;
  // As in Drafter.
  int max_depth = kMaxDepth, room = 0;
};

// What a head is built from. The model outlives it.
struct HeadOrder {
  Json config;
  weights::Loader& loader;
  const models::Decoder& model;
  // The model's, to which the head adds its layers.
  ops::CacheShape& cache;
  int context_length;

  // For its next layer, whose modules start so.
  layers::Site site(const std::string& prefix, int hidden, float eps) const;
  // Throws INVALID_MODEL unless the drafter's config has the model's value under this key.
  void require_same(const Json& own, const char* key, int value) const;
};

// In mtp.cpp. `prefix` is that of their tensors.
std::unique_ptr<Head> build_qwen3_5_mtp(const HeadOrder& order, const std::string& prefix);
std::unique_ptr<Head> build_glm_mtp(const HeadOrder& order, const std::string& prefix);
// In assistant.cpp.
std::unique_ptr<Head> build_gemma4_assistant(const HeadOrder& order);
// In block.cpp: DFlash, DFlash 2 and DSpark.
std::unique_ptr<Head> build_block_drafter(const HeadOrder& order);

// The model's last output before each tip, as [tips, hidden].
mx::array trails_before(const models::Decoder& model, std::span<const Tip> tips);
mx::array tokens_of(std::span<const Tip> tips);

// The model, with the head following each step. `cache` is that of the two.
std::unique_ptr<models::LanguageModel> with_head(std::unique_ptr<models::LanguageModel> model,
                                                 std::shared_ptr<const Head> head, ops::CacheShape cache);
std::unique_ptr<Drafter> head_drafter(std::shared_ptr<const Head> head, const models::LanguageModel& model);

}  // namespace mi::draft

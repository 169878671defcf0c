#pragma once

#include <deque>

#include "engine/listener.h"
#include "models/encoder.h"
#include "ops/budget.h"

namespace mi::engine {

struct Texts {
  // One after another.
  std::vector<uint32_t> tokens, lengths;
  // For each, how many of its tokens are of type 0.
  std::vector<uint32_t> first_lengths;
  // How many tokens at the start of each a mean leaves out.
  int skipped = 0;
};

// The result is [texts, outputs].
using TextsListener = Listener<Nothing, std::vector<float>>;

// A layer that follows the pooling.
struct DenseModule {
  ops::Linear linear;
  bool tanh;
};

// A loaded encoder and its calls, whether they embed or rerank. A batch takes a text from each call in turn, so a short
// call never waits for a long one. Call it on the engine thread only.
class Embedder : public std::enable_shared_from_this<Embedder> {
 public:
  Embedder(const ops::Backend& backend, std::unique_ptr<models::Encoder> encoder, std::vector<DenseModule> dense,
           std::shared_ptr<ops::Budget> budget);

  // A longer text is a batch of its own.
  static int batch_tokens(const ops::Backend& backend);
  static size_t work_bytes(const ops::Backend& backend, const models::EncoderShape& shape, int tokens);

  int outputs() const { return dense_.empty() ? shape_.outputs : dense_.back().linear.weight->outputs(); }
  void submit(Texts texts, std::shared_ptr<TextsListener> listener);
  // Fails all work with DISPOSED, and frees the model. Safe to repeat.
  void dispose();

 private:
  struct Call {
    Texts texts;
    // Null once it has ended.
    std::shared_ptr<TextsListener> listener;
    std::vector<float> results = {};
    // What batches have taken so far.
    size_t next_text = 0, next_token = 0;

    void fail(const Error& error);
  };
  struct Batch {
    // For each text.
    std::vector<std::shared_ptr<Call>> calls;
    std::vector<int> skipped;
    std::optional<models::TextBatch> input;
    ops::Budget::Charge charge;
    std::optional<mx::array> x;
    int layer = 0;
  };

  void wake();
  void turn();
  void fill_batch();
  void advance();
  void deliver(const mx::array& rows);

  const ops::Backend backend_;
  std::unique_ptr<models::Encoder> encoder_;
  const models::EncoderShape shape_;
  std::vector<DenseModule> dense_;
  std::shared_ptr<ops::Budget> budget_;
  std::deque<std::shared_ptr<Call>> waiting_;
  Batch batch_;
  bool turn_posted_ = false;
};

}  // namespace mi::engine

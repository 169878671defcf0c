#pragma once

#include "engine/listener.h"
#include "engine/request.h"
#include "tensor/node.h"

namespace mi::engine {

// A sequence that outlives its requests. The cache holds a prefix of `tokens`; whatever a failed step discarded is
// computed again by the next.
struct Session {
  std::vector<uint32_t> tokens;
  std::optional<cache::KvCache> cache;
};

struct ForwardSpec {
  std::shared_ptr<Session> session;
  // How many of the session's tokens to keep. The caller holds the length, so that a call that it has given up on adds
  // nothing, even if it ran to its end.
  int keep;
  // Not empty.
  std::vector<uint32_t> tokens;
  bool all_logits;
};

// The result is float32: [vocab], or [tokens, vocab] with `all_logits`.
using ForwardListener = Listener<Nothing, tensor::Tensor>;

// Appends tokens to a session. The session's earlier calls must have ended or been cancelled.
class Forward : public Request {
 public:
  Forward(ForwardSpec spec, std::shared_ptr<ForwardListener> listener)
      : spec_(std::move(spec)), listener_(std::move(listener)) {}

  void start(const models::LanguageModel& model) override;
  cache::KvCache& cache() override { return *spec_.session->cache; }
  int ready_tokens() const override { return length() - queued_; }
  bool decoding() const override { return false; }
  mx::array tokens(int count) const override;
  int logits_wanted(int count) const override;
  Readback advance(int count, const std::optional<mx::array>& logits) override;
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override { listener_->failed(error); }
  int length() const { return spec_.keep + int(spec_.tokens.size()); }
  int first_wanted() const { return spec_.all_logits ? spec_.keep : length() - 1; }
  void accept(const mx::array& logits, const mx::array& normalisers);

  ForwardSpec spec_;
  std::shared_ptr<ForwardListener> listener_;
  const ops::Backend* backend_ = nullptr;
  std::optional<mx::array> result_;
  int queued_ = 0;
  size_t filled_ = 0;
};

}  // namespace mi::engine

#pragma once

#include "engine/listener.h"
#include "engine/request.h"
#include "tensor/node.h"

namespace mi::engine {

// A sequence that outlives its requests.
using Session = cache::Sequence;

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

  void start(const Setting& setting) override;
  cache::KvCache& cache() override { return *spec_.session->cache; }
  int ready_tokens() const override { return length() - queued(); }
  bool decoding() const override { return false; }
  mx::array tokens(int count) const override;
  int logits_wanted(int count) const override;
  Readback advance(int count, const std::optional<mx::array>& logits) override;
  cache::Sequence* sequence() override { return spec_.session.get(); }
  int reusable() const override { return first_wanted(); }
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override;
  int length() const { return spec_.keep + int(spec_.tokens.size()); }
  int first_wanted() const { return spec_.all_logits ? spec_.keep : length() - 1; }
  int queued() const { return spec_.session->cache->length(); }
  // The logits are those of the tokens up to `until`.
  void accept(const mx::array& logits, const mx::array& normalisers, int until);

  ForwardSpec spec_;
  std::shared_ptr<ForwardListener> listener_;
  const Setting* setting_ = nullptr;
  ops::Budget::Charge charge_;
  std::optional<mx::array> result_;
  bool widened_ = false;
};

}  // namespace mi::engine

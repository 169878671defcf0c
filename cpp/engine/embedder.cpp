#include "engine/embedder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/request.h"
#include "engine/thread.h"
#include "ops/primitive.h"

namespace mi::engine {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

Embedder::Embedder(const ops::Backend& backend, std::unique_ptr<models::Encoder> encoder,
                   std::vector<DenseModule> dense, std::shared_ptr<ops::Budget> budget)
    : backend_(backend),
      encoder_(std::move(encoder)),
      shape_(encoder_->shape()),
      dense_(std::move(dense)),
      budget_(std::move(budget)) {}

int Embedder::batch_tokens(const ops::Backend& backend) {
  return backend.is_gpu() ? 4096 : 2 * backend.max_step_tokens();
}

size_t Embedder::work_bytes(const ops::Backend& backend, const models::EncoderShape& shape, int tokens) {
  return 2 * tokens * shape.values_per_token * mx::size_of(backend.dtype);
}

void Embedder::Call::fail(const Error& error) {
  if (listener) std::exchange(listener, nullptr)->failed(error);
}

void Embedder::submit(Texts texts, std::shared_ptr<TextsListener> listener) {
  try {
    if (!encoder_) throw disposal();
    require_in_vocabulary(texts.tokens, shape_.vocab_size);
    const auto fits = [&](uint32_t length) { return length >= 1 && length <= uint32_t(shape_.max_tokens); };
    if (!std::ranges::all_of(texts.lengths, fits) || texts.first_lengths.size() != texts.lengths.size() ||
        std::accumulate(texts.lengths.begin(), texts.lengths.end(), size_t(0)) != texts.tokens.size()) {
      throw Error(Code::invalid_argument, "Each text must have from 1 to ", shape_.max_tokens, " tokens.");
    }
  } catch (...) {
    return listener->failed(Error::current());
  }
  if (texts.lengths.empty()) return listener->done({});
  waiting_.push_back(std::make_shared<Call>(Call{std::move(texts), std::move(listener)}));
  wake();
}

// Calls that were posted meanwhile go first, and so join the batch.
void Embedder::wake() {
  if (!std::exchange(turn_posted_, true)) post([self = shared_from_this()] { self->turn(); });
}

void Embedder::dispose() {
  if (!encoder_) return;
  ops::drain(backend_);
  for (const auto& call : batch_.calls) call->fail(disposal());
  for (const auto& call : std::exchange(waiting_, {})) call->fail(disposal());
  batch_ = {};
  encoder_.reset();
  dense_.clear();
  budget_.reset();
  mx::clear_cache();
}

void Embedder::fill_batch() {
  std::vector<uint32_t> tokens, types, wanted;
  std::vector<int> lengths;
  while (!waiting_.empty()) {
    const std::shared_ptr<Call> call = waiting_.front();
    if (call->listener && call->listener->cancelled()) call->fail(cancellation());
    const size_t length = call->texts.lengths[call->next_text];
    if (call->listener && !tokens.empty() && tokens.size() + length > size_t(batch_tokens(backend_))) break;
    waiting_.pop_front();
    if (!call->listener) continue;

    wanted.push_back(uint32_t(tokens.size() + (shape_.pooling == models::Pooling::last ? length - 1 : 0)));
    const auto own = std::span(call->texts.tokens).subspan(call->next_token, length);
    tokens.insert(tokens.end(), own.begin(), own.end());
    for (size_t i = 0; i < length; ++i) types.push_back(i >= call->texts.first_lengths[call->next_text]);
    lengths.push_back(int(length));
    batch_.calls.push_back(call);
    batch_.skipped.push_back(call->texts.skipped);
    call->next_token += length;
    if (++call->next_text < call->texts.lengths.size()) waiting_.push_back(call);
  }
  if (tokens.empty()) return;
  if (const int beyond = int(tokens.size()) - batch_tokens(backend_); beyond > 0) {
    const size_t bytes = work_bytes(backend_, shape_, beyond);
    budget_->require([&] { return bytes; }, join("A text of ", tokens.size(), " tokens"));
    batch_.charge = budget_->charge(bytes);
  }
  batch_.input.emplace(
      models::TextBatch{{backend_, lengths},
                        ops::array_of(tokens),
                        ops::array_of(types),
                        shape_.pooling == models::Pooling::mean ? std::nullopt : std::optional(ops::array_of(wanted))});
  batch_.x = encoder_->embed(*batch_.input);
  // Or the first layer would be lazy.
  if (!backend_.plain) batch_.x->eval();
}

void Embedder::advance() {
  const auto started = Clock::now();
  while (batch_.layer < shape_.layers) {
    if (Clock::now() - started > kSlice) return;
    batch_.x = encoder_->layer(batch_.layer++, *batch_.x, *batch_.input);
    backend_.end_layer(*batch_.x);
  }
  const mx::array hidden = encoder_->finish(*batch_.x);
  mx::array rows = encoder_->head(batch_.input->wanted ? hidden : batch_.input->texts.means(hidden, batch_.skipped));
  for (const auto& [linear, tanh] : dense_) {
    rows = ops::project(backend_, rows, {linear})[0];
    if (tanh) rows = mx::tanh(rows);
  }
  rows = mx::contiguous(mx::astype(rows, mx::float32));
  rows.eval();
  deliver(rows);
}

void Embedder::deliver(const mx::array& rows) {
  const size_t width = outputs();
  for (size_t i = 0; i < batch_.calls.size(); ++i) {
    Call& call = *batch_.calls[i];
    const std::span row(rows.data<float>() + i * width, width);
    if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) call.fail(non_finite_logits());
    if (!call.listener) continue;
    call.results.insert(call.results.end(), row.begin(), row.end());
    if (call.results.size() == call.texts.lengths.size() * width)
      std::exchange(call.listener, nullptr)->done(std::move(call.results));
  }
}

void Embedder::turn() {
  turn_posted_ = false;
  if (!encoder_) return;
  const auto started = Clock::now();
  try {
    backend_.activate();
    const ops::Eagerly eagerly;
    if (batch_.calls.empty()) fill_batch();
    const auto gone = [](const auto& call) { return !call->listener || call->listener->cancelled(); };
    if (std::ranges::all_of(batch_.calls, gone)) throw cancellation();
    advance();
  } catch (...) {
    const Error error = Error::current();
    ops::drain(backend_);
    for (const auto& call : batch_.calls) call->fail(error);
    batch_.layer = shape_.layers;
  }
  if (batch_.layer == shape_.layers) batch_ = {};
  if (batch_.calls.empty() && waiting_.empty()) return;
  turn_posted_ = true;
  post_after_others(Clock::now() - started, [self = shared_from_this()] { self->turn(); });
}

}  // namespace mi::engine

#include "engine/window_jobs.h"

#include <cmath>

#include "speech/alignment.h"

namespace mi::engine {
namespace {

std::vector<float> floats_of(const mx::array& x) { return {x.data<float>(), x.data<float>() + x.size()}; }

bool all_finite(const std::vector<float>& values) {
  return std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); });
}

// For each row of logits, the probability of its token.
mx::array probabilities_of(const ops::Backend& backend, const mx::array& logits, std::span<const uint32_t> tokens) {
  const mx::array own = mx::take_along_axis(logits, mx::expand_dims(ops::array_of(tokens), 1), 1);
  return mx::exp(mx::flatten(own) - ops::log_sum_exp(backend, logits));
}

class Weighing : public WindowRequest<std::vector<float>> {
 public:
  Weighing(const WindowPrompt& prompt, std::vector<uint32_t> candidates, std::shared_ptr<Reports> listener)
      : WindowRequest(prompt, int(prompt.tokens.size()) - 1, std::move(listener)), candidates_(std::move(candidates)) {}

  void start(const Setting& setting) override {
    WindowRequest::start(setting);
    require(!candidates_.empty());
    require_in_vocabulary(candidates_, shape().vocab_size);
  }

 private:
  Readback use(const mx::array& logits, int) override {
    const mx::array chances = mx::softmax(mx::take(logits, ops::array_of(candidates_)));
    return {{chances},
            [=, this] { all_finite(floats_of(chances)) ? finish(floats_of(chances)) : fail(non_finite_logits()); }};
  }

  std::vector<uint32_t> candidates_;
};

class Decoding : public WindowRequest<Decoded> {
 public:
  Decoding(WindowPrompt prompt, DecodingSpec spec, std::shared_ptr<Reports> listener)
      : WindowRequest(std::move(prompt), spec.start_index, std::move(listener)), spec_(std::move(spec)) {}

  void start(const Setting& setting) override {
    WindowRequest::start(setting);
    const auto& [vocabulary, max_tokens, temperature, width, seed] = spec_.search;
    const int vocab = shape().vocab_size;
    require_in_vocabulary(vocabulary.suppress, vocab);
    require(vocabulary.end < vocabulary.first_timestamp && vocabulary.first_timestamp < uint32_t(vocab) &&
            spec_.no_speech_token < uint32_t(vocab) && width >= 1 && width <= vocab && max_tokens >= 1 &&
            max_tokens - 1 <= shape().max_positions - prompt_length());
    search_.emplace(backend(), spec_.search, prompt_length(), vocab);
  }

  bool decoding() const override { return prompt_queued(); }
  mx::array tokens(int count) const override { return decoding() ? *last_ : WindowRequest::tokens(count); }
  int logits_wanted(int count) const override { return decoding() ? count : WindowRequest::logits_wanted(count); }

  int ready_tokens() const override {
    if (!decoding()) return WindowRequest::ready_tokens();
    return steps_ < spec_.search.max_tokens ? spec_.search.width : 0;
  }

  void describe(models::Batch& batch) override {
    if (!decoding()) return WindowRequest::describe(batch);
    batch.segments.back().mask = search_->mask();
    batch.sources.push_back({&memory(), std::vector<uint32_t>(spec_.search.width, prompt_length() + steps_ - 1)});
  }

  Readback advance(int count, const std::optional<mx::array>& logits) override {
    return decoding() ? search(*logits) : WindowRequest::advance(count, logits);
  }

 private:
  Readback use(const mx::array& logits, int first) override {
    Readback readback = prompt_queued() ? search(ops::rows_of(logits, logits.shape(0) - 1, 1)) : Readback{{}, [] {}};
    if (first == spec_.start_index) {
      no_speech_ = probabilities_of(backend(), ops::rows_of(logits, 0, 1), {&spec_.no_speech_token, 1});
      readback.arrays.push_back(*no_speech_);
    }
    return readback;
  }

  Readback search(const mx::array& logits) {
    const speech::Search::Step step = search_->advance(logits);
    last_ = step.tokens;
    ++steps_;
    return {step.arrays(), [this, step] {
              if (!search_->record(step)) return fail(non_finite_logits());
              if (search_->done()) finish({search_->best(), *no_speech_->data<float>()});
            }};
  }

  DecodingSpec spec_;
  std::optional<speech::Search> search_;
  std::optional<mx::array> last_, no_speech_;
  int steps_ = 0;
};

class Aligning : public WindowRequest<Alignment> {
 public:
  Aligning(WindowPrompt prompt, AlignmentSpec spec, std::shared_ptr<Reports> listener)
      : WindowRequest(std::move(prompt), spec.start_index, std::move(listener)), spec_(std::move(spec)) {}

  void start(const Setting& setting) override {
    WindowRequest::start(setting);
    require(text_length() >= 0 && spec_.positions >= 1 && !spec_.heads.empty());
    for (const auto [layer, head] : spec_.heads) {
      require(layer >= 0 && layer < kv().layers && head >= 0 && head < kv().heads);
    }
    for (int i = 1; i <= text_length(); ++i) require(prompt()[spec_.start_index + i] < prompt().back());
  }

  void describe(models::Batch& batch) override {
    WindowRequest::describe(batch);
    batch.sources.back().queries = &queries_;
  }

 private:
  int text_length() const { return prompt_length() - spec_.start_index - 2; }

  Readback use(const mx::array& logits, int first) override {
    std::vector<mx::array> arrays;
    // A token's probability is that among the text tokens, which are the ids below the end token.
    if (const int count = std::min(logits.shape(0), prompt_length() - 2 - first); count > 0) {
      const mx::array text = mx::slice(logits, {0, 0}, {count, int(prompt().back())});
      arrays.push_back(probabilities_.emplace_back(
          probabilities_of(backend(), text, std::span(prompt()).subspan(first + 1, count))));
    } else {
      // The step must evaluate something that fills the cache.
      arrays.push_back(logits);
    }
    if (!prompt_queued()) return {arrays, [] {}};

    const int layers = kv().layers, dim = kv().dim;
    std::vector<mx::array> heads;
    for (const auto [layer, head] : spec_.heads) {
      std::vector<mx::array> parts;
      for (size_t i = layer; i < queries_.size(); i += layers) {
        parts.push_back(mx::slice(queries_[i], {0, head * dim}, {queries_[i].shape(0), (head + 1) * dim}));
      }
      heads.push_back(mx::contiguous(mx::astype(mx::concatenate(std::move(parts), 0), mx::float32)));
    }
    arrays.insert(arrays.end(), heads.begin(), heads.end());
    return {arrays, [this, heads] { align(heads); }};
  }

  void align(const std::vector<mx::array>& queries) {
    std::vector<float> probabilities;
    for (const mx::array& part : probabilities_) {
      probabilities.insert(probabilities.end(), part.data<float>(), part.data<float>() + part.size());
    }
    if (!all_finite(probabilities)) return fail(non_finite_logits());
    const int dim = kv().dim;
    speech::Aligner aligner(backend().host, prompt_length(), std::min(spec_.positions, memory().length()));
    for (size_t i = 0; i < queries.size(); ++i) {
      aligner.add(queries[i].data<float>(), dim, memory().keys(spec_.heads[i].layer, spec_.heads[i].head).data(), dim);
    }
    finish({aligner.starts(spec_.start_index, prompt_length() - 1), std::move(probabilities)});
  }

  AlignmentSpec spec_;
  // For each step, for each layer.
  std::vector<mx::array> queries_;
  std::vector<mx::array> probabilities_;
};

}  // namespace

std::shared_ptr<Request> weigh_tokens(WindowPrompt prompt, std::vector<uint32_t> candidates,
                                      std::shared_ptr<Listener<Nothing, std::vector<float>>> listener) {
  return std::make_shared<Weighing>(prompt, std::move(candidates), std::move(listener));
}

std::shared_ptr<Request> decode_window(WindowPrompt prompt, DecodingSpec spec,
                                       std::shared_ptr<Listener<Nothing, Decoded>> listener) {
  return std::make_shared<Decoding>(std::move(prompt), std::move(spec), std::move(listener));
}

std::shared_ptr<Request> align_window(WindowPrompt prompt, AlignmentSpec spec,
                                      std::shared_ptr<Listener<Nothing, Alignment>> listener) {
  return std::make_shared<Aligning>(std::move(prompt), std::move(spec), std::move(listener));
}

}  // namespace mi::engine

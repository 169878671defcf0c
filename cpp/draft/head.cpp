#include "draft/head.h"

#include "base/error.h"

namespace mi::draft {
namespace {

class HeadedModel : public models::LanguageModel {
 public:
  HeadedModel(std::unique_ptr<LanguageModel> model, std::shared_ptr<const Head> head, ops::CacheShape cache)
      : model_(std::move(model)), head_(std::move(head)), shape_(model_->shape()) {
    shape_.cache = std::move(cache);
    // The taps outlive their layers, and are then joined.
    shape_.values_per_token += 2 * head_->taps.size() * model_->decoder()->hidden;
  }

  const ops::Backend& backend() const override { return model_->backend(); }
  models::ModelShape shape() const override { return shape_; }
  mx::array embed(const mx::array& tokens) const override { return model_->embed(tokens); }
  mx::array logits(const mx::array& hidden) const override { return model_->logits(hidden); }

  mx::array forward(mx::array x, const models::Batch& given) const override {
    models::Taps taps{head_->taps};
    models::Batch batch = given;
    batch.taps = &taps;
    const mx::array hidden = model_->forward(x, batch);
    return mx::depends({hidden}, head_->follow({given, x, std::move(taps.outputs), hidden}))[0];
  }

 private:
  const std::unique_ptr<LanguageModel> model_;
  const std::shared_ptr<const Head> head_;
  models::ModelShape shape_;
};

class HeadDrafter : public Drafter {
 public:
  HeadDrafter(std::shared_ptr<const Head> head, const models::LanguageModel& model)
      : head_(std::move(head)), backend_(model.backend()), vocab_(model.shape().vocab_size) {}

  int max_depth() const override { return head_->max_depth; }
  int room() const override { return head_->room; }

  Deepen begin(std::vector<Subject> subjects, bool) override {
    std::vector<Tip> tips;
    for (const Subject& subject : subjects) {
      auto& [tokens, cache, adapter, marks] = *subject.sequence;
      const int length = int(tokens.size()) - 1, count = length + room() - cache->length();
      // One that writes nothing looks out from the last token that ran, whose window must still be there.
      if (room() ? cache->needs(count) > cache->plan()->budget->available() : cache->floor() >= length) return {};
      if (room()) cache->reserve(count);
      tips.push_back({&cache->store(), length, tokens.back()});
    }
    return [this, subjects = std::move(subjects), next = head_->guess(std::move(tips)), depth = 0]() mutable {
      add_level(backend_, next(), subjects, depth++, false, vocab_);
    };
  }

 private:
  const std::shared_ptr<const Head> head_;
  const ops::Backend backend_;
  const int vocab_;
};

}  // namespace

layers::Site HeadOrder::site(const std::string& prefix, int hidden, float eps) const {
  cache.layers.push_back({1, 0, 0});
  return {loader, cache, int(cache.layers.size()) - 1, hidden, eps, false, prefix};
}

void HeadOrder::require_same(const Json& own, const char* key, int value) const {
  if (const int found = own[key].size_or(value, layers::kMaxVocab); found != value) {
    throw Error(Code::invalid_model, "The drafter was made for a model whose ", key, " is ", found,
                ", but this model's is ", value, ". Use the drafter that was made for it.");
  }
}

mx::array trails_before(const models::Decoder& model, std::span<const Tip> tips) {
  std::vector<mx::array> rows;
  for (const auto& [store, length, token] : tips) {
    const int row = store->trail ? length - 1 - store->trail->first : -1;
    // One that starts from part of another's cache has none, which only makes one key a poor one.
    rows.push_back(row >= 0 && row < store->trail->rows.shape(0) ? ops::rows_of(store->trail->rows, row, 1)
                                                                 : mx::zeros({1, model.hidden}, model.backend.dtype));
  }
  return mx::concatenate(std::move(rows), 0);
}

mx::array tokens_of(std::span<const Tip> tips) {
  std::vector<uint32_t> tokens;
  for (const Tip& tip : tips) tokens.push_back(tip.token);
  return ops::array_of(tokens);
}

std::unique_ptr<models::LanguageModel> with_head(std::unique_ptr<models::LanguageModel> model,
                                                 std::shared_ptr<const Head> head, ops::CacheShape cache) {
  return std::make_unique<HeadedModel>(std::move(model), std::move(head), std::move(cache));
}

std::unique_ptr<Drafter> head_drafter(std::shared_ptr<const Head> head, const models::LanguageModel& model) {
  return std::make_unique<HeadDrafter>(std::move(head), model);
}

}  // namespace mi::draft

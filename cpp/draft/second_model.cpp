#include "draft/second_model.h"

#include <list>

#include "cache/prefix_cache.h"
#include "draft/level.h"

namespace mi::draft {
namespace {

// So few tokens run with the first level of guesses.
constexpr int kRoutineLag = 2 * kMaxDepth;
// Caches of replies that have ended, from which the next turns of their chats start.
constexpr size_t kKeptCaches = 4;

// The drafter's own run of a reply. Its tokens end in guesses.
struct Shadow : cache::Sequence {
  // A recurrent state as it was before them.
  std::optional<ops::States> settled;

  // Leaves what it has in common with a reply, short of that one's last token.
  void follow(const cache::Sequence& reply) {
    const int common = cache::common_length(tokens, std::span(reply.tokens).first(reply.tokens.size() - 1));
    if (settled) cache->store().states() = *std::exchange(settled, std::nullopt);
    cache->rewind(common);
    tokens.resize(cache->length());
  }
};

class SecondModel : public Drafter {
 public:
  SecondModel(std::unique_ptr<models::LanguageModel> model, std::shared_ptr<const ops::KvPlan> plan, int vocab)
      : model_(std::move(model)), plan_(std::move(plan)), vocab_(vocab), own_vocab_(model_->shape().vocab_size) {}

  int lag(const Subject& subject) override {
    const int behind = left(subject);
    return behind > kRoutineLag ? behind - 1 : 0;
  }

  int catch_up(const Subject& subject) override {
    const int count = std::min(lag(subject), model_->backend().max_step_tokens());
    if (!count || !reserve(subject, count)) return 0;
    const ops::Segment segment = shadow_of(subject).cache->extend(count);
    mx::eval(run({segment}, take(subject, count)));
    return count;
  }

  Deepen begin(std::vector<Subject> subjects, bool tree) override {
    for (const Subject& subject : subjects) {
      if (!reserve(subject, left(subject) + kMaxDepth)) return {};
    }
    return [this, subjects = std::move(subjects), tree, depth = 0]() mutable { deepen(subjects, depth++, tree); };
  }

  bool release() override {
    const auto holder = std::ranges::find_if(shadows_, [](const auto& shadow) { return shadow->cache->length(); });
    if (holder == shadows_.end()) return false;
    **holder = {{{}, cache::KvCache(plan_)}, {}};
    return true;
  }

 private:
  Shadow& shadow_of(const Subject& subject) {
    if (!*subject.notes) *subject.notes = new_shadow(*subject.sequence);
    return *static_cast<Shadow*>(subject.notes->get());
  }

  std::shared_ptr<Shadow> new_shadow(const cache::Sequence& reply) {
    const auto shadow = std::make_shared<Shadow>(Shadow{{{}, cache::KvCache(plan_)}, {}});
    for (const auto& other : shadows_) {
      Shadow fork = *other;
      fork.follow(reply);
      if (fork.tokens.size() > shadow->tokens.size()) *shadow = std::move(fork);
    }
    const auto has_ended = [](const auto& other) { return other.use_count() == 1; };
    while (size_t(std::ranges::count_if(shadows_, has_ended)) > kKeptCaches)
      shadows_.erase(std::ranges::find_if(shadows_, has_ended));
    return shadows_.emplace_back(shadow);
  }

  // Tokens of the reply that have not run here.
  int left(const Subject& subject) {
    Shadow& shadow = shadow_of(subject);
    shadow.follow(*subject.sequence);
    return int(subject.sequence->tokens.size()) - shadow.cache->length();
  }

  bool reserve(const Subject& subject, int count) {
    cache::KvCache& cache = *shadow_of(subject).cache;
    if (cache.needs(count) + 2 * plan_->state_bytes() > plan_->budget->available()) return false;
    cache.reserve(count);
    return true;
  }

  std::vector<uint32_t> take(const Subject& subject, int count) {
    std::vector<uint32_t>& own = shadow_of(subject).tokens;
    const auto next = subject.sequence->tokens.begin() + own.size();
    own.insert(own.end(), next, next + count);
    return {next, next + count};
  }

  // The last hidden state of each segment.
  mx::array run(std::vector<ops::Segment> segments, std::vector<uint32_t> ids) const {
    models::Batch batch{std::move(segments), {}};
    for (uint32_t end = 0; const ops::Segment& segment : batch.segments)
      batch.wanted.push_back((end += segment.count) - 1);
    // The larger model's vocabulary may be padded further.
    for (uint32_t& id : ids) id = id < uint32_t(own_vocab_) ? id : 0;
    batch.tokens = ops::array_of(ids);
    return model_->forward(model_->embed(*batch.tokens), batch);
  }

  void deepen(std::span<const Subject> subjects, int depth, bool tree) {
    std::vector<ops::Segment> segments;
    std::vector<uint32_t> ids;
    for (const Subject& subject : subjects) {
      Shadow& shadow = shadow_of(subject);
      if (depth) {
        const int tip = subject.draft->tip();
        ids.push_back(shadow.tokens.emplace_back(tip < 0 ? 0 : subject.draft->guesses[tip].token));
      } else {
        const std::vector<uint32_t> rest = take(subject, int(subject.sequence->tokens.size() - shadow.tokens.size()));
        ids.insert(ids.end(), rest.begin(), rest.end());
      }
      if (depth == 1 && plan_->is_recurrent()) shadow.settled = shadow.cache->store().states();
      segments.push_back(shadow.cache->extend_reserved(int(shadow.tokens.size()) - shadow.cache->length()));
    }
    const mx::array logits = model_->logits(run(std::move(segments), std::move(ids)));
    add_level(model_->backend(), Level::best_of(model_->backend(), logits), subjects, depth, tree, vocab_);
  }

  const std::unique_ptr<models::LanguageModel> model_;
  const std::shared_ptr<const ops::KvPlan> plan_;
  const int vocab_, own_vocab_;
  // Oldest first.
  std::list<std::shared_ptr<Shadow>> shadows_;
};

}  // namespace

std::unique_ptr<Drafter> second_model_drafter(std::unique_ptr<models::LanguageModel> model,
                                              std::shared_ptr<const ops::KvPlan> plan, int vocab) {
  return std::make_unique<SecondModel>(std::move(model), std::move(plan), vocab);
}

}  // namespace mi::draft

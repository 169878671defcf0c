#include "engine/media_prompt.h"

#include <limits>
#include <numeric>

namespace mi::engine {

MediaPrompt::MediaPrompt(MediaStore& store, Request& request, const models::LanguageModel& model)
    : store_(store),
      budget_(request.cache().plan()->budget),
      prompt_length_(int(request.sequence()->tokens.size())),
      usual_step_(model.backend().max_step_tokens()),
      longest_step_(usual_step_) {
  if (request.adapter && request.adapter->changes_encoder) {
    throw Error(Code::unsupported, "The adapter also changes the model's encoder of pictures or sound, which is not ",
                "supported. Use it with text alone, or merge it into the model.");
  }
  int end = 0, shift = 0;
  for (const auto& item : request.media) {
    const std::shared_ptr<MediaEncoder> encoder = store.encoder_of(item->kind);
    const media::Layout layout = encoder->built.encoder->measure(*item);
    if (item->length != layout.length) {
      throw Error(Code::invalid_argument, "The prompt has ", item->length, " tokens for a picture or sound of which ",
                  "the encoder makes ", layout.length, ". Use the processor's config that came with these weights.");
    }
    if (item->start < end || item->start >= prompt_length_ - item->length) {
      throw Error(Code::invalid_argument,
                  "Pictures and sounds must come in order within the prompt, and some text must follow the last.");
    }
    end = item->end();
    const int before = shift;
    if (layout.columns) shift += std::max(layout.columns, layout.length / layout.columns) - layout.length;
    if (layout.lookahead != media::Lookahead::none) longest_step_ = std::max(longest_step_, layout.length);
    parts_.push_back({item, encoder, layout, item->content().then(encoder->fingerprint), before, shift});
    request.sequence()->marks.push_back({item->start, item->length, parts_.back().content});
  }
  step_bytes_ = 2 * (longest_step_ - usual_step_) * model.shape().values_per_token * mx::size_of(model.backend().dtype);
}

size_t MediaPrompt::next(int position) const {
  for (size_t i = 0; i < parts_.size() && parts_[i].item->start < position + usual_step_; ++i) {
    if (parts_[i].item->end() > position && !(parts_[i].encoded && parts_[i].encoded->features)) return i;
  }
  return parts_.size();
}

size_t MediaPrompt::prepare(int position) {
  if (position >= parts_.back().item->end()) return release(), 0;
  for (Part& part : parts_) {
    if (part.item->end() <= position) part.encoded = nullptr;
  }
  for (size_t i; (i = next(position)) < parts_.size() && !parts_[i].encoded;) {
    Part& part = parts_[i];
    if (step_bytes_ && !step_charge_.use_count()) return step_bytes_;
    part.encoded = store_.find(part.content);
    if (!part.encoded) return part.encoder->needs() + part.layout.work_bytes + part.layout.feature_bytes;
  }
  return 0;
}

void MediaPrompt::open_next(int position) {
  if (step_bytes_ && !step_charge_.use_count()) return void(step_charge_ = budget_->charge(step_bytes_));
  Part& part = parts_[next(position)];
  part.encoded = store_.open(part.content, part.encoder, part.item, part.layout);
}

std::shared_ptr<Encoded> MediaPrompt::pending(int position) const {
  const size_t i = next(position);
  return i < parts_.size() ? parts_[i].encoded : nullptr;
}

void MediaPrompt::release() {
  for (Part& part : parts_) part.encoded = nullptr;
  step_charge_ = nullptr;
}

int MediaPrompt::ready_tokens(int position) const {
  if (position >= parts_.back().item->end()) return std::numeric_limits<int>::max();
  return next(position) < parts_.size() ? 0 : usual_step_;
}

int MediaPrompt::fit(int position, int count) const {
  for (const Part& part : parts_) {
    const int start = part.item->start, end = part.item->end();
    if (part.layout.lookahead == media::Lookahead::none || end <= position || start >= position + count) continue;
    if (position + count < end) return (start > position ? start : end) - position;
    // The guesses of a draft may need a mask, so they wait for a later step.
    count = std::min(count, prompt_length_ - position);
  }
  return count;
}

// Of the part's tokens from `from` up to `to`.
void MediaPrompt::place(const Part& part, int from, int to, ops::Segment& segment) const {
  const int start = part.item->start, corner = start + part.shift_before, columns = part.layout.columns;
  if (columns) {
    if (segment.points.empty()) segment.points = ops::points_of({&segment, 1});
    for (int at = from; at < to; ++at)
      segment.points[at - segment.position] = {corner, corner + (at - start) / columns,
                                               corner + (at - start) % columns};
    for (int token = to - segment.position; token < segment.count; ++token)
      segment.points[token].fill(segment.depth_of(token) - segment.shift + part.shift_after);
  }
  if (part.layout.lookahead == media::Lookahead::none) return;
  if (segment.horizons.empty()) {
    segment.horizons.resize(segment.count);
    std::iota(segment.horizons.begin(), segment.horizons.end(), segment.position);
  }
  std::fill_n(segment.horizons.begin() + (from - segment.position), to - from, to - 1);
  segment.windowed_horizons = part.layout.lookahead == media::Lookahead::windowed_layers;
}

void MediaPrompt::describe(ops::Segment& segment, int first, std::vector<models::Insert>& inserts) const {
  for (const Part& part : parts_) {
    const int from = std::max(part.item->start, segment.position), to = std::min(part.item->end(), segment.end());
    if (part.item->end() <= segment.position) segment.shift = part.shift_after;
    if (from >= to) continue;
    place(part, from, to, segment);
    models::Insert& insert = inserts.emplace_back(models::Insert{first + from - segment.position, {}});
    for (const mx::array& all : *part.encoded->features)
      insert.features.push_back(ops::rows_of(all, from - part.item->start, to - from));
  }
}

}  // namespace mi::engine

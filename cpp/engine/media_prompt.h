#pragma once

#include "engine/media_store.h"
#include "engine/request.h"

namespace mi::engine {

// The pictures and sounds in a request's prompt. It holds features only for the tokens that are about to run, and gets
// them again if the request has to start over. `position` is always the length of the request's cache.
class MediaPrompt {
 public:
  // Checks the items, and marks them in the sequence of the request, which has started.
  MediaPrompt(MediaStore& store, Request& request, const models::LanguageModel& model);

  // Lets go of what has run, and takes what has been made for others. Returns the bytes that `open_next` would take, or
  // 0 if there is nothing to open.
  size_t prepare(int position);
  void open_next(int position);
  // What has to be encoded before the next step, if it has been opened.
  std::shared_ptr<Encoded> pending(int position) const;
  void release();

  // The most tokens that a step may take. It waits for a whole step's features, since a longer step is a faster one.
  int ready_tokens(int position) const;
  // A picture whose tokens see ahead cannot be cut off by the end of a step. So a step may grow, up to the second.
  int fit(int position, int count) const;
  int longest_step() const { return longest_step_; }

  // For one of the request's segments, which starts at that token of the batch.
  void describe(ops::Segment& segment, int first, std::vector<models::Insert>& inserts) const;

 private:
  struct Part {
    std::shared_ptr<const media::Item> item;
    std::shared_ptr<MediaEncoder> encoder;
    media::Layout layout;
    Digest content;
    // As in ops::Segment, for the tokens before it and for those after it.
    int shift_before, shift_after;
    std::shared_ptr<Encoded> encoded = nullptr;
  };

  // The first without features that the next step could reach, or else the number of parts.
  size_t next(int position) const;
  void place(const Part& part, int from, int to, ops::Segment& segment) const;

  MediaStore& store_;
  const std::shared_ptr<ops::Budget> budget_;
  const int prompt_length_, usual_step_;
  int longest_step_;
  std::vector<Part> parts_;
  // For the activations of a step that is longer than usual, while any part is held.
  size_t step_bytes_ = 0;
  ops::Budget::Charge step_charge_;
};

}  // namespace mi::engine

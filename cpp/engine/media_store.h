#pragma once

#include <list>

#include "base/error.h"
#include "media/source.h"
#include "ops/budget.h"

namespace mi::engine {

// An encoder that a request has asked for. It takes memory once an item has to go through it, and then stays.
struct MediaEncoder {
  // Without its loader, once that has read everything.
  media::Source::Built built;
  // Zero unless the features' results may go to disk.
  Digest fingerprint;
  ops::Budget::Charge charge = nullptr;
  // Why it could not be read. The next request starts afresh.
  std::optional<Error> fault = {};

  // What its weights have yet to take.
  size_t needs() const { return charge.use_count() || fault ? 0 : built.loader->weight_bytes(); }
};

// An item's features, or the making of them. Requests with the same item share it.
struct Encoded {
  Digest content;
  std::shared_ptr<MediaEncoder> encoder;
  size_t bytes;
  ops::Budget::Charge charge;
  // Until there are features.
  ops::Budget::Charge work_charge;
  std::shared_ptr<const media::Item> item;
  media::Encoding encoding = {};
  std::optional<media::Features> features = {};
  std::optional<Error> fault = {};
};

// A model's encoders of pictures and sound, and what they have made.
class MediaStore {
 public:
  // If it `keeps` features, they outlast their requests until they are evicted. If it `fingerprints`, their digests
  // tell one checkpoint's encoder from another's.
  MediaStore(std::vector<media::Source> sources, std::shared_ptr<ops::Budget> budget, bool keeps, bool fingerprints)
      : sources_(std::move(sources)), budget_(std::move(budget)), keeps_(keeps), fingerprints_(fingerprints) {}

  // Throws UNSUPPORTED if there is none, and whatever is wrong with its weights.
  std::shared_ptr<MediaEncoder> encoder_of(media::Kind kind);

  // Null unless some request holds it, or it has been kept.
  std::shared_ptr<Encoded> find(const Digest& content);
  // Charges the budget, which must have room for the layout and for what the encoder `needs`.
  std::shared_ptr<Encoded> open(const Digest& content, std::shared_ptr<MediaEncoder> encoder,
                                std::shared_ptr<const media::Item> item, const media::Layout& layout);
  // One slice of the encoder's loading, or of the encoding. An error is that of every request that waits for it.
  void advance(const std::shared_ptr<Encoded>& encoded);

  // Drops the features that were used longest ago. Returns false if none are kept.
  bool evict();
  size_t kept_bytes() const { return kept_bytes_; }
  size_t encoded_count() const { return encoded_count_; }

 private:
  void load_slice(MediaEncoder& encoder) const;

  const std::vector<media::Source> sources_;
  const std::shared_ptr<ops::Budget> budget_;
  const bool keeps_, fingerprints_;
  std::map<media::Kind, std::shared_ptr<MediaEncoder>> encoders_;
  std::map<Digest, std::weak_ptr<Encoded>> known_;
  // Most recently used first.
  std::list<std::shared_ptr<Encoded>> kept_;
  size_t kept_bytes_ = 0, encoded_count_ = 0;
};

}  // namespace mi::engine

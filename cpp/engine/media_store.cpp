#include "engine/media_store.h"

namespace mi::engine {
namespace {

// Finding one walks them all.
constexpr size_t kMaxKept = 4096;

}  // namespace

std::shared_ptr<MediaEncoder> MediaStore::encoder_of(media::Kind kind) {
  std::shared_ptr<MediaEncoder>& encoder = encoders_[kind];
  if (encoder && !encoder->fault) return encoder;
  const auto source = std::ranges::find(sources_, kind, &media::Source::kind);
  if (source == sources_.end()) {
    throw Error(Code::unsupported, "This checkpoint has no encoder for ",
                kind == media::Kind::picture ? "pictures" : "sound", ". Use one that has, or leave that part out.");
  }
  return encoder = std::make_shared<MediaEncoder>(
             MediaEncoder{source->build(), fingerprints_ ? source->fingerprint() : Digest()});
}

std::shared_ptr<Encoded> MediaStore::find(const Digest& content) {
  const auto known = known_.find(content);
  const std::shared_ptr<Encoded> encoded = known == known_.end() ? nullptr : known->second.lock();
  if (!encoded || encoded->fault || encoded->encoder->fault) return nullptr;
  if (const auto kept = std::ranges::find(kept_, encoded); kept != kept_.end())
    kept_.splice(kept_.begin(), kept_, kept);
  return encoded;
}

std::shared_ptr<Encoded> MediaStore::open(const Digest& content, std::shared_ptr<MediaEncoder> encoder,
                                          std::shared_ptr<const media::Item> item, const media::Layout& layout) {
  if (const size_t bytes = encoder->needs()) {
    encoder->built.loader->allocate();
    encoder->charge = budget_->charge(bytes);
  }
  const auto encoded = std::make_shared<Encoded>(Encoded{content, std::move(encoder), layout.feature_bytes,
                                                         budget_->charge(layout.feature_bytes),
                                                         budget_->charge(layout.work_bytes), std::move(item)});
  std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
  known_[content] = encoded;
  return encoded;
}

void MediaStore::load_slice(MediaEncoder& encoder) const {
  try {
    if (!encoder.built.loader->read_slice()) encoder.built.loader.reset();
  } catch (...) {
    encoder = {{}, {}, nullptr, Error::current()};
    throw;
  }
}

void MediaStore::advance(const std::shared_ptr<Encoded>& encoded) {
  MediaEncoder& encoder = *encoded->encoder;
  if (encoded->fault || encoder.fault) throw encoded->fault ? *encoded->fault : *encoder.fault;
  if (encoder.built.loader) return load_slice(encoder);
  try {
    if (!encoded->encoding) encoded->encoding = encoder.built.encoder->begin(*encoded->item);
    encoded->features = encoded->encoding();
  } catch (...) {
    encoded->fault = Error::current();
    throw;
  }
  if (!encoded->features) return;
  encoded->encoding = nullptr;
  encoded->item = nullptr;
  encoded->work_charge = nullptr;
  ++encoded_count_;
  if (!keeps_) return;
  kept_.push_front(encoded);
  kept_bytes_ += encoded->bytes;
  if (kept_.size() > kMaxKept) evict();
}

bool MediaStore::evict() {
  if (kept_.empty()) return false;
  kept_bytes_ -= kept_.back()->bytes;
  kept_.pop_back();
  return true;
}

}  // namespace mi::engine

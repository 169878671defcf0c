#pragma once

#include "media/encoder.h"

namespace mi::media {

// An encoder that is still in its checkpoint's files.
class Source {
 public:
  // An encoder, and what is to read its weights.
  struct Built {
    std::unique_ptr<weights::Loader> loader;
    std::unique_ptr<Encoder> encoder;
  };

  // Those for which the checkpoint has a config and weights. `model` has built its language model, of that `hidden`
  // size. If it was asked to `quantize`, their floats get 8 bits: with fewer they would be hardly faster.
  static std::vector<Source> find(const Folder& folder, const Json& config, const weights::Loader& model, int hidden,
                                  bool quantize);

  Kind kind() const { return kind_; }
  // From the headers and the vectors. Throws INVALID_MODEL or UNSUPPORTED.
  Built build() const;
  // Tells these weights from others without reading them all: from the start, middle and end of each tensor.
  Digest fingerprint() const;

 private:
  using Builder = std::unique_ptr<Encoder> (*)(const Order&);

  Source(Kind kind, Builder builder, const ops::Backend& backend) : kind_(kind), builder_(builder), backend_(backend) {}

  Kind kind_;
  Builder builder_;
  ops::Backend backend_;
  Json config_;
  weights::StoredTensors tensors_;
  int hidden_ = 0;
  bool quantize_ = false;
};

}  // namespace mi::media

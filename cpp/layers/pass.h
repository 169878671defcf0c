#pragma once

#include "ops/texts.h"
#include "weights/adapter.h"

namespace mi::layers {

// Some rows of a batch that run under an adapter.
struct Adapted {
  const weights::Adapter* adapter;
  int first, count;
};

class PartialSums;

// One batch on its way through the layers. They take their products from here, which adds each row's adapter.
class Pass {
 public:
  Pass(const ops::Backend& where, std::vector<ops::Segment> segments, std::vector<Adapted> adapted)
      : backend(where), attention(std::in_place, where, std::move(segments)), adapted_(std::move(adapted)) {}
  Pass(const ops::Backend& where, const ops::PackedTexts& whole) : backend(where), texts(&whole) {}

  // As in ops/linear.h. A norm and a residual may be absent.
  std::vector<mx::array> project(const mx::array& x, const std::optional<ops::Norm>& norm,
                                 const std::vector<ops::Linear>& layers) const;
  mx::array project_through(const mx::array& x, const std::optional<ops::Norm>& norm,
                            const std::vector<ops::Linear>& layers, ops::Activation activation) const;
  mx::array project_add(const mx::array& x, const ops::Linear& layer, const std::optional<mx::array>& residual) const;
  mx::array normalise(const mx::array& x, const std::optional<ops::Norm>& norm) const {
    return norm ? ops::normalise(backend, x, *norm) : x;
  }

  // From now on the batch is these rows, which are in order and the last of their segments. No cache may be written.
  void narrow(std::span<const uint32_t> rows);

  const ops::Backend& backend;
  // It is of sequences with caches, or else of whole texts.
  std::optional<ops::BatchAttention> attention;
  const ops::PackedTexts* texts = nullptr;
  // [tokens, any]: what the model makes of the tokens for later layers.
  std::optional<mx::array> extra;
  // That of the last layer to make one.
  std::optional<ops::Selection> selection;
  // If the layers were built for a tensor split.
  PartialSums* sums = nullptr;

 private:
  std::vector<ops::Linear> adapt(const mx::array& x, const ops::Norm* norm,
                                 const std::vector<ops::Linear>& layers) const;

  std::vector<Adapted> adapted_;
};

}  // namespace mi::layers

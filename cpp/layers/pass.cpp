#include "layers/pass.h"

namespace mi::layers {

std::vector<ops::Linear> Pass::adapt(const mx::array& x, const ops::Norm* norm,
                                     const std::vector<ops::Linear>& layers) const {
  std::vector<ops::Change> changes;
  for (const auto& [adapter, first, count] : adapted_) {
    for (size_t i = 0; i < layers.size(); ++i) {
      const auto found = adapter->changes.find(layers[i].weight.get());
      if (found != adapter->changes.end()) changes.push_back({found->second, i, first, count});
    }
  }
  return ops::adapt(backend, x, norm, layers, std::move(changes));
}

std::vector<mx::array> Pass::project(const mx::array& x, const std::optional<ops::Norm>& norm,
                                     const std::vector<ops::Linear>& layers) const {
  return norm ? ops::norm_project(backend, x, *norm, adapt(x, &*norm, layers))
              : ops::project(backend, x, adapt(x, nullptr, layers));
}

mx::array Pass::project_through(const mx::array& x, const std::optional<ops::Norm>& norm,
                                const std::vector<ops::Linear>& layers, ops::Activation activation) const {
  const ops::Norm* own = norm ? &*norm : nullptr;
  return ops::project_through(backend, x, own, adapt(x, own, layers), activation);
}

mx::array Pass::project_add(const mx::array& x, const ops::Linear& layer,
                            const std::optional<mx::array>& residual) const {
  return residual ? ops::project_add(backend, x, adapt(x, nullptr, {layer})[0], *residual) : project(x, {}, {layer})[0];
}

void Pass::narrow(std::span<const uint32_t> rows) {
  const auto place_of = [&](int row) { return int(std::ranges::lower_bound(rows, uint32_t(row)) - rows.begin()); };
  std::vector<Adapted> adapted;
  for (const auto& [adapter, first, count] : adapted_) {
    if (const int kept = place_of(first + count) - place_of(first)) adapted.push_back({adapter, place_of(first), kept});
  }
  adapted_ = std::move(adapted);
  std::vector<ops::Segment> segments;
  int first = 0;
  for (const ops::Segment& segment : attention->segments()) {
    if (const int kept = place_of(first + segment.count) - place_of(first)) segments.push_back(segment.last(kept));
    first += segment.count;
  }
  attention.emplace(backend, std::move(segments));
  if (extra) extra = mx::take(*extra, ops::array_of(rows), 0);
}

}  // namespace mi::layers

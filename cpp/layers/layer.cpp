#include "layers/layer.h"

#include "base/error.h"
#include "layers/partial_sums.h"

namespace mi::layers {

std::string Site::path(const std::string& name) const {
  return prefix ? *prefix + name : join("model.layers.", index, '.', name);
}

ops::Norm Site::norm(const std::string& name, int size) const {
  if (!size) size = hidden;
  return layer_norms ? loader.layer_norm(path(name), size, eps) : loader.rms_norm(path(name), size, eps);
}

int Site::add_state(size_t floats) const {
  cache.states.push_back(floats);
  return int(cache.states.size()) - 1;
}

Stage residual(Feed feed, std::optional<ops::Norm> after) {
  return [feed = std::move(feed), after = std::move(after)](const Pass& pass, const mx::array& x) {
    return after ? ops::add_normalised(pass.backend, feed(pass, x, std::nullopt), *after, x) : feed(pass, x, x);
  };
}

mx::array Layer::finish(const Pass& pass, const mx::array& input, const mx::array& mixed) const {
  const auto added = after_mixer ? std::nullopt : std::optional(input);
  mx::array x = pass.sums ? pass.sums->total(pass.project_add(mixed, mixer.output, std::nullopt), added)
                          : pass.project_add(mixed, mixer.output, added);
  if (after_mixer) x = ops::add_normalised(pass.backend, x, *after_mixer, input);
  for (const Stage& stage : stages) x = stage(pass, x);
  return x;
}

}  // namespace mi::layers

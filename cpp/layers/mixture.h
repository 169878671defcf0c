#pragma once

#include "layers/mlp.h"
#include "ops/mixture.h"

namespace mi::layers {

// x + the experts that a router picks for norm(x), each a gated MLP.
class Mixture {
 public:
  // It reads Granite's names: as transformers stores them, with gate and up in one tensor, or as mlx-lm does.
  Mixture(weights::Loader& loader, const std::string& path, const std::string& norm_path, const MlpConfig& c)
      : norm_(loader.rms_norm(norm_path, c.hidden, c.eps)),
        router_{loader.matrix(path + ".router.layer", c.experts, c.hidden, {.exact = true})} {
    const auto stack = [&](const char* name, int outputs, int inputs, const weights::Usage& usage) {
      return loader.stack(path + name, c.experts, outputs, inputs, usage);
    };
    const weights::Usage normed{.fed_by = {norm_path}};
    if (loader.has(path + ".input_linear.weight")) {
      const auto both = stack(".input_linear", 2 * c.intermediate, c.hidden, normed);
      experts_ = {{both, c.intermediate, 0, 2},
                  {both, c.intermediate, 1, 2},
                  {stack(".output_linear", c.hidden, c.intermediate, {}), c.hidden},
                  c.chosen};
    } else {
      experts_ = {{stack(".switch_mlp.gate_proj", c.intermediate, c.hidden, normed), c.intermediate},
                  {stack(".switch_mlp.up_proj", c.intermediate, c.hidden, normed), c.intermediate},
                  {stack(".switch_mlp.down_proj", c.hidden, c.intermediate, {}), c.hidden},
                  c.chosen};
    }
  }

  mx::array operator()(const ops::Backend& backend, const mx::array& x) const {
    const mx::array normed = ops::normalise(backend, x, norm_);
    return ops::mix_add(backend, normed, ops::project(backend, normed, {router_})[0], experts_, x);
  }

  // Of the experts that one token does not read.
  size_t idle_bytes() const {
    const size_t all = (experts_.gate.whole->bytes() + experts_.up.whole->bytes()) / experts_.gate.stride +
                       experts_.down.whole->bytes();
    return all - all / router_.weight->outputs() * experts_.chosen;
  }

 private:
  ops::Norm norm_;
  ops::Linear router_;
  ops::Experts experts_{};
};

}  // namespace mi::layers

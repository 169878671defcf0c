#pragma once

#include "weights/loader.h"

namespace mi::layers {

struct MlpConfig {
  int hidden, intermediate;
  float eps;
  bool bias;
  // In a mixture: how many such MLPs there are, and how many a token takes.
  int experts = 0, chosen = 0;
};

// x + down(silu(gate(norm(x))) * up(norm(x)))
class GatedMlp {
 public:
  GatedMlp(weights::Loader& loader, const std::string& path, const std::string& norm_path, const MlpConfig& c)
      : norm_(loader.rms_norm(norm_path, c.hidden, c.eps)),
        gate_(loader.linear(path + ".gate_proj", c.intermediate, c.hidden, c.bias, {.fed_by = {norm_path}})),
        up_(loader.linear(path + ".up_proj", c.intermediate, c.hidden, c.bias, {.fed_by = {norm_path}})),
        down_(loader.linear(path + ".down_proj", c.hidden, c.intermediate, c.bias,
                            {.fed_by = {path + ".gate_proj", path + ".up_proj"}})) {}

  mx::array operator()(const ops::Backend& backend, const mx::array& x) const {
    return ops::project_add(backend, ops::norm_swiglu(backend, x, norm_, gate_, up_), down_, x);
  }

 private:
  ops::Norm norm_;
  ops::Linear gate_, up_, down_;
};

}  // namespace mi::layers

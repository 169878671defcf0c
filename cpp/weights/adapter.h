#pragma once

#include "ops/budget.h"
#include "ops/low_rank.h"
#include "weights/loader.h"

namespace mi::weights {

// A LoRA adapter for one model.
struct Adapter {
  // By the model's matrix that each changes. There are none once it has been disposed of.
  std::map<const ops::Matrix*, ops::LowRank> changes;
  // Of its weights and settings.
  Digest digest;
  ops::Budget::Charge charge;
  // It also holds changes to an encoder of pictures or sound, which are not applied.
  bool changes_encoder = false;
};

// An adapter in PEFT's layout or mlx-lm's, checked whole against a model's layers before any of it is read.
class AdapterLoad {
 public:
  AdapterLoad(const ops::Backend& backend, const Targets& targets, const Folder& folder);

  // Once the loader has read everything.
  Adapter finish();

  Loader loader;

 private:
  AdapterLoad(const ops::Backend& backend, const Targets& targets, const Folder& folder, const StoredTensors& tensors);

  Adapter adapter_;
};

}  // namespace mi::weights

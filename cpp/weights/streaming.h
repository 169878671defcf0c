#pragma once

#include "weights/expert_store.h"
#include "weights/loader.h"
#include "weights/tensor_writer.h"

namespace mi::weights {

struct ExpertOptions {
  // 0 keeps them all in memory.
  size_t cache_bytes = 0;
  // Pairs of a layer and an expert.
  std::vector<std::pair<int, int>> pins = {};
  // For the files of experts that are quantized while loading.
  std::string folder = "";
  // Read past the system's cache, even if it has room for them.
  bool direct = false;
};

// Takes a model's experts out of its load, and sets up the store that reads them later. The calls come in this order.
class Streaming {
 public:
  Streaming(Loader& loader, ExpertOptions options);

  // Once the model is built. Refuses options that do not suit it.
  void plan();
  size_t cache_bytes() const { return slots_ * slot_bytes_; }
  bool holds_all() const { return slots_ == experts_; }
  // Stands for the experts' bytes, which a load does not read.
  Digest digest() const;

  // Has the loader quantize any experts that need it into a file, unless it is there already. `name` tells this model
  // and its precision from others, and `version` this state of it from earlier ones.
  void prepare(const Digest& name, const Digest& version);
  // Once the loader is done.
  std::shared_ptr<const ExpertStats> finish();

 private:
  struct Layer {
    int index;
    cpu::Routing routing;
    std::vector<Transfer> transfers;
  };

  ExpertStore::Layer describe(const Layer& layer) const;
  bool open_quantized();

  Loader& loader_;
  ExpertOptions options_;
  std::vector<Layer> layers_;
  size_t experts_ = 0, slots_ = 0, slot_bytes_ = 0;
  std::string path_, version_;
  std::shared_ptr<TensorWriter> writer_;
  StoredTensors quantized_;
  // The model's layers hold it too.
  std::shared_ptr<std::optional<ExpertStore>> store_ = std::make_shared<std::optional<ExpertStore>>();
};

}  // namespace mi::weights

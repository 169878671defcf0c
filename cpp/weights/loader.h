#pragma once

#include <deque>
#include <set>

#include "ops/linear.h"
#include "weights/checkpoint.h"
#include "weights/quantization.h"
#include "weights/transfer.h"

namespace mi::weights {

// What a matrix is for, which matters only when it is quantized while loading.
struct Usage {
  // Its errors cost far more than its size would suggest, so it keeps more bits.
  bool sensitive = false;
  // The paths of the norm or the earlier matrices whose outputs, multiplied together, are its input.
  std::vector<std::string> fed_by = {};
  // It is too small to be worth any error.
  bool exact = false;
  // As in cpu::Format.
  int coarse_span = 0;
};

// Hands a model its weights by module path, such as "model.layers.0.mlp.up_proj". While the model is built, each is
// only checked against its expected shape; so a wrong checkpoint is refused before anything large is allocated or read.
class Loader {
 public:
  // `quantize` without bits leaves the weights as stored. A GPU computes a float32 checkpoint in `widest`.
  Loader(const ops::Backend& backend, const Json& config, StoredTensors tensors, Precision quantize,
         mx::Dtype widest = mx::float32);

  // With the checkpoint's float type, if the device computes in that.
  const ops::Backend& backend() const { return backend_; }

  // From now on, "model." stands for whatever comes before this name in the checkpoint, and other paths lie beside
  // "lm_head".
  void find_prefixes(std::string_view embeddings);
  bool has(const std::string& name) const { return tensors_.contains(stored_path(name)); }

  std::shared_ptr<const ops::Matrix> matrix(const std::string& path, int outputs, int inputs, const Usage& usage = {});
  ops::Linear linear(const std::string& path, int outputs, int inputs, bool bias, const Usage& usage = {});
  // `count` layers that are stored as one, each below the last.
  std::vector<ops::Linear> fused_linears(const std::string& path, int count, int outputs, int inputs, bool bias,
                                         const Usage& usage);
  // `count` matrices that are stored as one tensor of three axes, as one matrix of `count * outputs` rows.
  std::shared_ptr<const ops::Matrix> stack(const std::string& path, int count, int outputs, int inputs,
                                           const Usage& usage);
  // Its weights have the given shape, of which all but the first axis become the inputs. They are never quantized.
  ops::Linear convolution(const std::string& path, const mx::Shape& shape);
  ops::Norm rms_norm(const std::string& path, int size, float eps);
  ops::Norm layer_norm(const std::string& path, int size, float eps, bool shift = true);
  // These two read a tensor at once, by its whole name. There are no integers if it is absent.
  mx::array array(const std::string& name, const mx::Shape& shape);
  std::vector<int> integers(const std::string& name);
  // Says that the model has no use for the rest of this module or tensor, if it is there.
  void ignore(const std::string& path);

  // These two follow once the model is built.
  void refuse_unused() const;
  void allocate();
  // Reads some more of the weights, for a few tens of milliseconds. Returns whether any are left.
  bool read_slice();

  size_t bytes_read() const { return bytes_read_; }
  size_t bytes_to_read() const { return bytes_to_read_; }
  // In memory.
  size_t weight_bytes() const { return weight_bytes_; }
  // That of the most bytes of the matrices, until the reading starts.
  ops::Format main_format() const;
  // Of every stored byte that the model uses, once all have been read.
  const Digest& digest() const { return digest_; }

 private:
  std::string stored_path(const std::string& path) const;
  // A null `dtype` accepts any float type.
  const StoredTensor& take(const std::string& name, const mx::Shape& shape, std::optional<mx::Dtype> dtype = {},
                           const std::string& detail = "");
  // A matrix as it is stored. `rows` is its shape without the last axis.
  struct Stored {
    ops::Format format;
    std::vector<StoredTensor> parts;
  };
  Stored take_matrix(const std::string& path, const mx::Shape& rows, int inputs);
  std::shared_ptr<const ops::Matrix> place(const std::string& path, Stored stored, int outputs, int inputs,
                                           const Usage& usage);
  void enqueue(const std::string& path, Transfer transfer);
  Energies energies_of(const std::string& path, int size);

  ops::Backend backend_;
  StoredTensors tensors_;
  StoredPrecisions precisions_;
  Precision quantize_;
  // What stands in the checkpoint where we say "model.", and before "lm_head".
  std::string body_prefix_ = "model.", head_prefix_;
  std::set<std::string> used_;
  std::deque<Transfer> transfers_;
  // By path, until the reading starts.
  std::map<std::string, size_t> transfer_of_;
  Digest digest_;
  size_t bytes_read_ = 0, bytes_to_read_ = 0, weight_bytes_ = 0;
};

}  // namespace mi::weights

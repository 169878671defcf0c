#pragma once

#include <deque>

#include "ops/mixture.h"
#include "weights/checkpoint.h"
#include "weights/cut.h"
#include "weights/formats.h"
#include "weights/transfer.h"

namespace mi::weights {

// What a matrix is for.
struct Usage {
  // Its errors cost far more than its size would suggest, so it keeps more bits if it is quantized while loading.
  bool sensitive = false;
  // The paths of the norm or the earlier matrices whose outputs, multiplied together, are its input.
  std::vector<std::string> fed_by = {};
  // It is too small to be worth any error.
  bool exact = false;
  // As in cpu::Format.
  int coarse_span = 0;
  // Likewise, if it is quantized to 8 bits while loading, for kernels that gain by it.
  bool uniform = false;
  // How much of it one token reads.
  double share = 1;
};

// Of the matrices so far: what one token multiplies and makes, and the bytes that it does not read.
struct Tally {
  double products = 0, outputs = 0, idle_bytes = 0;
  // Of all routed experts, and the most that a token picks in one layer.
  size_t expert_bytes = 0, chosen_bytes = 0;
};

// A linear layer that an adapter may change: some rows of a module that has `outputs` in all.
struct Target {
  const ops::Matrix* matrix;
  int outputs;
  RowMap source_of;
};
// By the module's path.
using Targets = std::multimap<std::string, Target>;

// Whether the tensor belongs to a part that reads images or sound; and whether to that, or to one that drafts tokens.
bool is_in_encoder(const std::string& name);
bool is_in_tower(const std::string& name);

// Hands a model its weights by module path, such as "model.layers.0.mlp.up_proj". While the model is built, each is
// only checked against its expected shape; so a wrong checkpoint is refused before anything large is allocated or read.
class Loader {
 public:
  // One of the layers that a module holds.
  struct Part {
    // What `fed_by` calls it.
    std::string path;
    int outputs;
    // By default its rows follow those of the part before it.
    RowMap source_of = {};
    bool sensitive = false;
    // Of its rows, if not all are wanted.
    std::optional<Cut> cut = std::nullopt;
  };

  // `quantize` without bits leaves the weights as stored. A GPU computes a float32 checkpoint in `widest`.
  Loader(const ops::Backend& backend, const Json& config, StoredTensors tensors, Precision quantize,
         mx::Dtype widest = mx::float32);

  // With the checkpoint's float type, if the device computes in that.
  const ops::Backend& backend() const { return backend_; }

  // Before any weight: they are to work with those of a model that computes in this type.
  void compute_in(mx::Dtype dtype) { backend_ = backend_.for_weights(dtype); }
  // Before any weight: floats are to be quantized so, even if others are stored quantized.
  void quantize_floats(Precision precision) { quantize_ = precision; }
  bool quantizes() const { return quantize_.bits > 0; }
  // From now on, "model." stands for whatever comes before this name in the checkpoint, and other paths lie beside
  // "lm_head". One that starts with a slash is still the checkpoint's own name.
  void find_prefixes(std::string_view embeddings);
  // From now on, the checkpoint is known to hold each RMS norm's gains less one.
  void offset_gains() { gain_offset_ = 1; }
  bool offsets_gains() const { return gain_offset_ != 0; }
  bool has(const std::string& name) const { return tensors_.has(stored_path(name)); }
  bool has_matrix(const std::string& path) const { return weights::has_matrix(tensors_, stored_path(path)); }
  bool has_floats(const std::string& path) const { return has_float_matrix(tensors_, stored_path(path)); }
  const mx::Shape& shape_of(const std::string& name) const { return tensors_.at(stored_path(name)).shape; }

  std::shared_ptr<const ops::Matrix> matrix(const std::string& path, int outputs, int inputs, const Usage& usage = {});
  ops::Linear linear(const std::string& path, int outputs, int inputs, bool bias, const Usage& usage = {});
  std::vector<ops::Linear> linears(const std::string& path, std::vector<Part> parts, int inputs, bool bias,
                                   const Usage& usage);
  // The two halves of `matrix`, for rows that must be rearranged on the way. `rows` is the shape without the last axis.
  StoredMatrix stored(const std::string& path, const mx::Shape& rows, int inputs);
  std::shared_ptr<const ops::Matrix> place(const std::string& path, StoredMatrix stored, const Usage& usage);
  // A stack of `count` matrices.
  ops::Stack stack(const std::string& path, const StoredMatrix& stored, int count, const Usage& usage);
  // A layer's routed experts, from the stacks of their gate_proj, up_proj and down_proj under `path`.
  ops::Experts experts(const std::string& path, int layer, const cpu::Routing& routing,
                       const std::array<StoredMatrix, 3>& stacks, const Usage& usage);
  // Its weights have the given shape, of which all but the first axis become the inputs. They are never quantized.
  ops::Linear convolution(const std::string& path, const mx::Shape& shape, bool bias = true);
  ops::Norm rms_norm(const std::string& path, int size, float eps);
  ops::Norm layer_norm(const std::string& path, int size, float eps, bool shift = true);
  // These read a tensor at once, by its whole name: in the type of the activations, in float32, or as integers, of
  // which there are none if it is absent.
  mx::array array(const std::string& name, const mx::Shape& shape) { return keep(floats(name, shape)); }
  mx::array floats(const std::string& name, const mx::Shape& shape);
  std::vector<int> integers(const std::string& name);
  // Says that mlx-lm holds what `floats` read of one tensor as these others.
  void restate(const std::string& name, const std::map<std::string, mx::array>& others);
  // Makes weights of floats that the model has worked out.
  mx::array keep(const mx::array& values) const { return ops::to_device(backend_, values); }
  // Says that the model has no use for the rest of this module or tensor, if it is there.
  void ignore(const std::string& path) { tensors_.ignore(stored_path(path)); }
  // Likewise for all that `is_in_tower`.
  void ignore_towers();
  const StoredTensor* first_unused() const { return tensors_.first_unused(); }

  // Before any weight: the layers are to take one of some equal parts of their heads and columns.
  void read_only(Shard shard) { shard_ = shard; }
  const Shard& shard() const { return shard_; }
  // In loader_shares.cpp. Some rows or some columns of a matrix, and of a layer. Both throw Indivisible.
  StoredMatrix part_of(const std::string& path, const StoredMatrix& stored, const Cut& outputs, const Cut& inputs,
                       const Usage& usage = {}) const;
  ops::Linear linear_part(const std::string& path, const Cut& outputs, const Cut& inputs, bool bias,
                          const Usage& usage = {});
  // As `keep`, for a bias on what the ranks add up: all but the first get zeros.
  mx::array once(const mx::array& bias) const;
  // Once the model is built: drops the marked ones of `transfers`, and counts so many bytes less.
  void leave_out(const std::vector<bool>& unwanted, size_t bytes);

  // If it is set, it takes over each layer's experts, and the loader does not read them.
  std::function<ops::ExpertSource(int layer, const cpu::Routing& routing, std::vector<Transfer> transfers)> stream;
  // Those still to be made, in order.
  std::deque<Transfer>& transfers() { return transfers_; }
  void add(Transfer transfer);
  const StoredTensors& tensors() const { return tensors_.all(); }
  // What `floats` has read, as it is stored, and by its stored name.
  const std::map<std::string, mx::array>& vectors() const { return vectors_; }

  // Takes over the reading of another model, which is built.
  void adopt(Loader&& other);
  // These two follow once the model is built.
  void refuse_unused() const;
  void allocate();
  // Reads some more of the weights, for a few tens of milliseconds. Returns whether any are left.
  bool read_slice();

  const Tally& tally() const { return tally_; }
  const Targets& targets() const { return targets_; }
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
  Energies energies_of(const std::string& path, int size);
  Transfer plan(Origin origin, StoredMatrix stored, const Usage& usage);
  Transfer plan_stack(const std::string& path, const StoredMatrix& stored, int count, const Usage& usage);
  std::shared_ptr<const ops::Matrix> place(const std::string& path, Transfer transfer);

  ops::Backend backend_;
  Tensors tensors_;
  StoredPrecisions precisions_;
  Precision quantize_;
  // What stands in the checkpoint where we say "model.", and before "lm_head".
  std::string body_prefix_ = "model.", head_prefix_;
  float gain_offset_ = 0;
  Shard shard_;
  std::deque<Transfer> transfers_;
  // By path, until the reading starts.
  std::map<std::string, size_t> transfer_of_;
  std::map<std::string, mx::array> vectors_;
  bool any_trellis_ = false;
  Tally tally_;
  Targets targets_;
  Digest digest_;
  size_t bytes_read_ = 0, bytes_to_read_ = 0, weight_bytes_ = 0;
};

}  // namespace mi::weights

#include "weights/loader.h"

#include <numeric>

#include "base/error.h"

namespace mi::weights {
namespace {

constexpr size_t kSliceBytes = 32 << 20;
constexpr const char* kLeaveOut = " Leave out the option quantize, or load the unquantized checkpoint.";
constexpr int kMaxRows = 1 << 25;

// That of the largest float tensor: a weight, or a quantized weight's scales.
mx::Dtype float_type(const StoredTensors& tensors, mx::Dtype widest) {
  const StoredTensor* largest = nullptr;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.dtype && ops::real_of(*tensor.dtype) && (!largest || tensor.bytes > largest->bytes)) largest = &tensor;
  }
  return largest && largest->dtype != mx::float32 ? *largest->dtype : widest;
}

double count_of(const mx::Shape& shape) { return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()); }

// llama.cpp's converter stores the two halves of each query and key head in turns.
RowMap untangle(int head) {
  return [head](int row) { return row / head * head + row % head % (head / 2) * 2 + row % head / (head / 2); };
}

mx::array pick(const mx::array& values, int count, const RowMap& source_of) {
  std::vector<int> places(count);
  for (int i = 0; i < count; ++i) places[i] = source_of(i);
  return mx::take(values, mx::array(places.begin(), {count}), 0);
}

}  // namespace

bool is_in_encoder(const std::string& name) {
  constexpr const char* kModules[] = {".vision_tower.",    ".vision_model.",          ".visual.",
                                      ".vision_embedder.", ".embed_vision.",          ".audio_tower.",
                                      ".embed_audio.",     ".multi_modal_projector.", ".connector."};
  return std::ranges::any_of(kModules,
                             [whole = '.' + name](const char* module) { return whole.find(module) != whole.npos; });
}

bool is_in_tower(const std::string& name) {
  return is_in_encoder(name) || name.starts_with("mtp.") || name.find(".mtp.") != name.npos;
}

Loader::Loader(const ops::Backend& backend, const Json& config, StoredTensors tensors, Precision quantize,
               mx::Dtype widest)
    : backend_(backend.for_weights(float_type(tensors, widest))),
      tensors_(std::move(tensors)),
      precisions_(config),
      quantize_(quantize) {
  if (const Precision stored = precisions_.standard(); stored.bits && quantize.bits) {
    if (quantize.bits != stored.bits || quantize.mode != stored.mode ||
        (quantize.group && quantize.group != stored.group)) {
      throw Error(Code::invalid_argument, "The checkpoint is already quantized, to ", stored.bits,
                  " bits in groups of ", stored.group, " (", name_of(stored.mode), ").", kLeaveOut);
    }
    quantize_ = {};
  }
  if (quantize.bits && has_gguf_blocks(tensors_))
    throw Error(Code::invalid_argument, "The GGUF file is already quantized.", kLeaveOut);
}

void Loader::find_prefixes(std::string_view embeddings) {
  // The shortest, since a layer that drafts tokens may have such tensors too.
  const auto find_prefix = [&](std::string_view ending, std::string& prefix) {
    size_t shortest = -1;
    for (const auto& [name, tensor] : tensors_.all()) {
      if (!name.ends_with(ending) || name.size() >= shortest) continue;
      shortest = name.size();
      prefix = name.substr(0, name.size() - ending.size());
    }
  };
  find_prefix(embeddings, body_prefix_);
  find_prefix("lm_head.weight", head_prefix_);
}

std::string Loader::stored_path(const std::string& path) const {
  constexpr std::string_view body = "model.";
  if (path.starts_with('/')) return path.substr(1);
  return path.starts_with(body) ? body_prefix_ + path.substr(body.size()) : head_prefix_ + path;
}

mx::array Loader::floats(const std::string& name, const mx::Shape& shape) {
  const StoredTensor& tensor = tensors_.take(stored_path(name), shape);
  const mx::array stored = tensor.read();
  vectors_.emplace(tensor.name, stored);
  digest_ = digest_.then(tensor.dtype_name).then(stored.data<void>(), stored.nbytes());
  weight_bytes_ += stored.size() * mx::size_of(backend_.dtype);
  mx::array values = mx::reshape(mx::astype(stored, mx::float32), shape);
  if (tensor.interleaved) values = pick(values, shape[0], untangle(tensor.interleaved));
  values.eval();
  return values;
}

void Loader::restate(const std::string& name, const std::map<std::string, mx::array>& others) {
  const mx::Dtype dtype = vectors_.extract(stored_path(name)).mapped().dtype();
  for (const auto& [other, values] : others)
    vectors_.emplace(stored_path(other), mx::contiguous(mx::astype(values, dtype))).first->second.eval();
}

std::vector<int> Loader::integers(const std::string& name) {
  if (!tensors_.has(name)) return {};
  StoredTensor tensor = tensors_.at(name);
  if (tensor.dtype_name == "I64" && tensor.bytes == sizeof(int64_t) * count_of(tensor.shape)) tensor.dtype = mx::int64;
  if (!tensor.dtype || tensor.bytes > kSliceBytes) return {};
  tensors_.ignore(name);
  if (tensor.column_major) std::reverse(tensor.shape.begin(), tensor.shape.end());
  const mx::array stored = tensor.column_major ? mx::transpose(tensor.read()) : tensor.read();
  mx::array values = mx::contiguous(mx::astype(stored, mx::int32));
  values.eval();
  return {values.data<int>(), values.data<int>() + values.size()};
}

Energies Loader::energies_of(const std::string& path, int size) {
  if (const auto found = transfer_of_.find(path); found != transfer_of_.end())
    return transfers_[found->second].energies();
  const mx::array stored = tensors_.take(stored_path(path) + ".weight", {size}).read();
  const auto gains = std::make_shared<std::vector<float>>(size);
  backend_.host.kernels->widen(*ops::real_of(stored.dtype()), stored.data<void>(), size, gains->data());
  for (float& gain : *gains) gain = (gain + gain_offset_) * (gain + gain_offset_);
  return gains;
}

StoredMatrix Loader::stored(const std::string& path, const mx::Shape& rows, int inputs) {
  const std::string module = stored_path(path), name = weights_name(tensors_, module);
  if (count_of(rows) > kMaxRows) throw Error(Code::unsupported, module, " has more than ", kMaxRows, " rows.");
  const StoredMatrix matrix = take_matrix(tensors_, precisions_, module, path, rows, inputs);
  const int head = tensors_.has(name) ? tensors_.at(name).interleaved : 0;
  return head ? matrix.pick(matrix.outputs, untangle(head)) : matrix;
}

Transfer Loader::plan(Origin origin, StoredMatrix stored, const Usage& usage) {
  const int outputs = stored.outputs, inputs = stored.inputs;
  stored.format.coarse_span = usage.coarse_span;
  // No ring may cross from one matrix of a stack to the next.
  const int column = origin.rows.size() == 1 ? outputs : 1;
  const Precision target =
      stored.format.bits || usage.exact ? Precision() : precision_for(quantize_, column, inputs, usage.sensitive);
  stored.format.uniform = usage.uniform && target.bits == 8 && target.mode == cpu::Coding::affine &&
                          inputs <= cpu::kMaxUniformDepth && !backend_.plain && backend_.host.kernels->takes_coarse;
  const auto matrix =
      std::make_shared<ops::Matrix>(backend_, outputs, inputs, stored.format, target.bits, target.group, target.mode);
  std::vector<Energies> sources;
  for (size_t i = 0; target.bits && i < usage.fed_by.size(); ++i)
    sources.push_back(energies_of(usage.fed_by[i], inputs));
  any_trellis_ |= cpu::is_trellis(target.mode);
  tally_.products += usage.share * outputs * inputs;
  tally_.outputs += usage.share * outputs;
  tally_.idle_bytes += (1 - usage.share) * double(matrix->bytes());
  return {matrix, std::move(stored), std::move(sources), std::move(origin)};
}

Transfer Loader::plan_stack(const std::string& path, const StoredMatrix& stored, int count, const Usage& usage) {
  const int rows = stored.outputs / count, padded = round_up(rows, cpu::kPanel);
  const auto place_of = [=](int row) { return row % padded < rows ? row / padded * rows + row % padded : -1; };
  return plan({stored_path(path), {count, rows}, place_of}, stored.padded(rows), usage);
}

void Loader::add(Transfer transfer) {
  bytes_to_read_ += transfer.stored().bytes(transfer.stored().outputs);
  transfers_.push_back(std::move(transfer));
}

std::shared_ptr<const ops::Matrix> Loader::place(const std::string& path, Transfer transfer) {
  weight_bytes_ += transfer.matrix().bytes();
  transfer_of_[path] = transfers_.size();
  add(std::move(transfer));
  return transfers_.back().shared_matrix();
}

std::shared_ptr<const ops::Matrix> Loader::place(const std::string& path, StoredMatrix stored, const Usage& usage) {
  Origin origin{stored_path(path), {stored.outputs}};
  return place(path, plan(std::move(origin), std::move(stored), usage));
}

ops::Stack Loader::stack(const std::string& path, const StoredMatrix& stored, int count, const Usage& usage) {
  return {place(path, plan_stack(path, stored, count, usage)), stored.outputs / count};
}

ops::Experts Loader::experts(const std::string& path, int layer, const cpu::Routing& routing,
                             const std::array<StoredMatrix, 3>& stacks, const Usage& usage) {
  constexpr const char* kNames[] = {"gate_proj", "up_proj", "down_proj"};
  std::vector<Transfer> own;
  std::vector<ops::Stack> made;
  size_t bytes = 0;
  for (size_t i = 0; i < stacks.size(); ++i) {
    Usage use = i < 2 ? usage : Usage();
    use.share = double(routing.chosen) / routing.experts;
    own.push_back(plan_stack(path + kNames[i], stacks[i], routing.experts, use));
    made.push_back({own[i].shared_matrix(), stacks[i].outputs / routing.experts});
    bytes += own[i].matrix().bytes();
    if (!stream) place(path + kNames[i], own[i]);
  }
  tally_.expert_bytes += bytes;
  tally_.chosen_bytes = std::max(tally_.chosen_bytes, bytes / routing.experts * routing.chosen);
  return {made[0], made[1], made[2], stream ? stream(layer, routing, std::move(own)) : nullptr};
}

std::shared_ptr<const ops::Matrix> Loader::matrix(const std::string& path, int outputs, int inputs,
                                                  const Usage& usage) {
  return place(path, stored(path, {outputs}, inputs), usage);
}

ops::Linear Loader::linear(const std::string& path, int outputs, int inputs, bool bias, const Usage& usage) {
  ops::Linear layer{matrix(path, outputs, inputs, usage)};
  if (bias) layer.bias = array(path + ".bias", {outputs});
  targets_.insert({path, {layer.weight.get(), outputs, std::identity()}});
  return layer;
}

std::vector<ops::Linear> Loader::linears(const std::string& path, std::vector<Part> parts, int inputs, bool bias,
                                         const Usage& usage) {
  int outputs = 0;
  for (Part& part : parts) {
    if (!part.source_of) part.source_of = rows_in_runs(outputs, part.outputs, 0);
    outputs += part.outputs;
  }
  const StoredMatrix whole = stored(path, {outputs}, inputs);
  const auto biases = bias ? std::optional(floats(path + ".bias", {outputs})) : std::nullopt;
  std::vector<ops::Linear> layers;
  for (const Part& part : parts) {
    Usage own = usage;
    own.sensitive |= part.sensitive;
    const Origin origin{stored_path(path), {outputs}, part.source_of};
    const Cut cut = part.cut.value_or(part.outputs);
    const StoredMatrix rows = part_of(path, whole.pick(part.outputs, part.source_of), cut, inputs, own);
    layers.push_back({place(part.path, plan(origin, rows, own))});
    if (bias) layers.back().bias = keep(cut.of(pick(*biases, part.outputs, part.source_of)));
    targets_.insert({path, {layers.back().weight.get(), outputs, part.source_of}});
  }
  return layers;
}

ops::Linear Loader::convolution(const std::string& path, const mx::Shape& shape, bool bias) {
  const StoredTensor& weights = tensors_.take(stored_path(path) + ".weight", shape);
  const auto matrix =
      StoredMatrix::of({.real = *ops::real_of(*weights.dtype)}, shape[0], int(count_of(shape) / shape[0]), {weights});
  return {place(path, matrix, {.exact = true}), bias ? std::optional(array(path + ".bias", {shape[0]})) : std::nullopt};
}

ops::Norm Loader::rms_norm(const std::string& path, int size, float eps) {
  const mx::array stored = floats(path + ".weight", {size});
  return {keep(gain_offset_ ? stored + gain_offset_ : stored), eps};
}

ops::Norm Loader::layer_norm(const std::string& path, int size, float eps, bool shift) {
  // The first BERTs kept TensorFlow's names.
  if (has(path + ".gamma")) return {array(path + ".gamma", {size}), eps, array(path + ".beta", {size})};
  const mx::array gain = array(path + ".weight", {size});
  return {gain, eps, shift ? array(path + ".bias", {size}) : ops::to_device(backend_, mx::zeros({size}))};
}

void Loader::ignore_towers() {
  for (const auto& [name, tensor] : tensors_.all()) {
    if (is_in_tower(name)) tensors_.ignore(name);
  }
}

void Loader::adopt(Loader&& other) {
  for (Transfer& transfer : other.transfers_) add(std::move(transfer));
  weight_bytes_ += other.weight_bytes_;
  digest_ = digest_.then(other.digest_);
}

void Loader::refuse_unused() const {
  if (quantize_.mode == ops::Coding::trellis && !any_trellis_) {
    throw Error(Code::unsupported,
                "A trellis needs matrices with a side that is a multiple of 256, and this model has ",
                "none. Quantize it in the mode \"affine\".");
  }
  if (const StoredTensor* unused = tensors_.first_unused()) {
    throw Error(Code::invalid_model, unused->file->path(), " holds the tensor ", unused->name,
                ", for which the model in config.json has no place.", kMismatch);
  }
}

ops::Format Loader::main_format() const {
  std::map<int, size_t> bytes_by_width;
  for (const Transfer& transfer : transfers_)
    bytes_by_width[transfer.matrix().format().bits] += transfer.matrix().bytes();
  const auto share = [&](const Transfer& transfer) { return bytes_by_width[transfer.matrix().format().bits]; };
  return std::ranges::max_element(transfers_, {}, share)->matrix().format();
}

void Loader::allocate() {
  backend_.require_memory(weight_bytes_, "This model",
                          "Pass quantize: 4, dispose of other models, or use a smaller one.");
  std::vector<ops::Matrix*> matrices;
  for (const Transfer& transfer : transfers_) {
    if (!transfer.sink) matrices.push_back(&transfer.matrix());
  }
  ops::Matrix::place(matrices);
}

bool Loader::read_slice() {
  for (size_t spent = 0; !transfers_.empty() && spent < kSliceBytes;) {
    const size_t moved = transfers_.front().advance(backend_, kSliceBytes - spent, digest_);
    bytes_read_ += moved;
    spent += moved * transfers_.front().effort();
    if (transfers_.front().done()) transfers_.pop_front();
  }
  return !transfers_.empty();
}

}  // namespace mi::weights

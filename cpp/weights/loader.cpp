#include "weights/loader.h"

#include <climits>
#include <numeric>

#include "base/error.h"

namespace mi::weights {
namespace {

constexpr size_t kSliceBytes = 32 << 20;
constexpr const char* kMismatch = " The weights and config.json do not belong together: download the model again.";

// That of the largest float tensor: a weight, or a quantized weight's scales.
mx::Dtype float_type(const StoredTensors& tensors, mx::Dtype widest) {
  const StoredTensor* largest = nullptr;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.dtype && ops::real_of(*tensor.dtype) && (!largest || tensor.bytes > largest->bytes)) largest = &tensor;
  }
  return largest && largest->dtype != mx::float32 ? *largest->dtype : widest;
}

double count_of(const mx::Shape& shape) { return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()); }

}  // namespace

Loader::Loader(const ops::Backend& backend, const Json& config, StoredTensors tensors, Precision quantize,
               mx::Dtype widest)
    : backend_(backend.for_weights(float_type(tensors, widest))),
      tensors_(std::move(tensors)),
      precisions_(config),
      quantize_(quantize) {
  if (const Precision stored = precisions_.standard(); stored.bits && quantize.bits) {
    if (quantize.bits != stored.bits || (quantize.group && quantize.group != stored.group)) {
      throw Error(Code::invalid_argument, "The checkpoint is already quantized, to ", stored.bits,
                  " bits in groups of ", stored.group,
                  ". Leave out the option quantize, or load the unquantized checkpoint.");
    }
    quantize_ = {};
  }
}

void Loader::find_prefixes(std::string_view embeddings) {
  for (const auto& [name, tensor] : tensors_) {
    const auto find_prefix = [&, &full = name](std::string_view ending, std::string& prefix) {
      if (full.ends_with(ending)) prefix = full.substr(0, full.size() - ending.size());
    };
    find_prefix(embeddings, body_prefix_);
    find_prefix("lm_head.weight", head_prefix_);
  }
}

std::string Loader::stored_path(const std::string& path) const {
  constexpr std::string_view body = "model.";
  return path.starts_with(body) ? body_prefix_ + path.substr(body.size()) : head_prefix_ + path;
}

const StoredTensor& Loader::take(const std::string& name, const mx::Shape& shape, std::optional<mx::Dtype> dtype,
                                 const std::string& detail) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end())
    throw Error(Code::invalid_model, "The checkpoint lacks the tensor ", name, ".", kMismatch);
  const StoredTensor& tensor = found->second;
  if (!tensor.dtype || (dtype ? *tensor.dtype != *dtype : !ops::real_of(*tensor.dtype))) {
    throw Error(Code::invalid_model, "In ", tensor.file->path(), ", the tensor ", name, " has the type ",
                tensor.dtype_name,
                ". Weights must be F32, F16 or BF16, or U32 with scales and biases of one such type.");
  }
  if (tensor.shape != shape) {
    throw Error(Code::invalid_model, "In ", tensor.file->path(), ", the tensor ", name, " has the shape ",
                describe(tensor.shape), ", but config.json calls for ", describe(shape), detail, ".", kMismatch);
  }
  if (tensor.column_major) {
    throw Error(Code::unsupported, "In ", tensor.file->path(), ", the tensor ", name,
                " is stored by columns. Save the weights as safetensors.");
  }
  used_.insert(name);
  return tensor;
}

mx::array Loader::array(const std::string& name, const mx::Shape& shape) {
  const StoredTensor& tensor = take(stored_path(name), shape);
  const mx::array stored = tensor.read();
  digest_ = digest_.then(tensor.dtype_name).then(stored.data<void>(), stored.nbytes());
  mx::array values = ops::to_device(backend_, stored);
  weight_bytes_ += values.nbytes();
  return values;
}

std::vector<int> Loader::integers(const std::string& name) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) return {};
  StoredTensor tensor = found->second;
  if (tensor.dtype_name == "I64" && tensor.bytes == sizeof(int64_t) * count_of(tensor.shape)) tensor.dtype = mx::int64;
  if (!tensor.dtype || tensor.bytes > kSliceBytes) return {};
  used_.insert(name);
  if (tensor.column_major) std::reverse(tensor.shape.begin(), tensor.shape.end());
  const mx::array stored = tensor.column_major ? mx::transpose(tensor.read()) : tensor.read();
  mx::array values = mx::contiguous(mx::astype(stored, mx::int32));
  values.eval();
  return {values.data<int>(), values.data<int>() + values.size()};
}

Energies Loader::energies_of(const std::string& path, int size) {
  if (const auto found = transfer_of_.find(path); found != transfer_of_.end())
    return transfers_[found->second].energies();
  const mx::array stored = take(stored_path(path) + ".weight", {size}).read();
  const auto gains = std::make_shared<std::vector<float>>(size);
  backend_.host.kernels->widen(*ops::real_of(stored.dtype()), stored.data<void>(), size, gains->data());
  for (float& gain : *gains) gain *= gain;
  return gains;
}

Loader::Stored Loader::take_matrix(const std::string& path, const mx::Shape& rows, int inputs) {
  const std::string module = stored_path(path);
  const auto shape = [&](int columns) {
    mx::Shape whole = rows;
    whole.push_back(columns);
    return whole;
  };
  if (!tensors_.contains(module + ".scales")) {
    const StoredTensor& weights = take(module + ".weight", shape(inputs));
    return {{.real = *ops::real_of(*weights.dtype)}, {weights}};
  }
  const auto [bits, group] = precisions_.of(module, path);
  const std::string detail = join(" (", inputs, " inputs at ", bits, " bits in groups of ", group, ")");
  if (inputs % group) throw Error(Code::invalid_model, module, " has no whole groups", detail, ".", kMismatch);
  const StoredTensor& codes = take(module + ".weight", shape(inputs / 32 * bits), mx::uint32, detail);
  const StoredTensor& scales = take(module + ".scales", shape(inputs / group), {}, detail);
  return {{bits, group, *ops::real_of(*scales.dtype)},
          {codes, scales, take(module + ".biases", shape(inputs / group), scales.dtype, detail)}};
}

std::shared_ptr<const ops::Matrix> Loader::place(const std::string& path, Stored stored, int outputs, int inputs,
                                                 const Usage& usage) {
  stored.format.coarse_span = usage.coarse_span;
  const Precision target =
      stored.format.bits || usage.exact ? Precision() : precision_for(quantize_, inputs, usage.sensitive);
  const auto matrix =
      std::make_shared<ops::Matrix>(backend_, outputs, inputs, stored.format, target.bits, target.group);
  std::vector<Energies> sources;
  for (size_t i = 0; target.bits && i < usage.fed_by.size(); ++i)
    sources.push_back(energies_of(usage.fed_by[i], inputs));
  enqueue(path, {matrix, stored.format, std::move(stored.parts), std::move(sources)});
  return matrix;
}

std::shared_ptr<const ops::Matrix> Loader::matrix(const std::string& path, int outputs, int inputs,
                                                  const Usage& usage) {
  return place(path, take_matrix(path, {outputs}, inputs), outputs, inputs, usage);
}

std::shared_ptr<const ops::Matrix> Loader::stack(const std::string& path, int count, int outputs, int inputs,
                                                 const Usage& usage) {
  Stored stored = take_matrix(path, {count, outputs}, inputs);
  if (int64_t(count) * outputs > INT_MAX / 2) throw Error(Code::unsupported, stored_path(path), " has too many rows.");
  return place(path, std::move(stored), count * outputs, inputs, usage);
}

std::vector<ops::Linear> Loader::fused_linears(const std::string& path, int count, int outputs, int inputs, bool bias,
                                               const Usage& usage) {
  const Stored whole = take_matrix(path, {count * outputs}, inputs);
  const auto biases = bias ? mx::split(array(path + ".bias", {count * outputs}), count) : std::vector<mx::array>();
  mx::eval(biases);
  std::vector<ops::Linear> layers;
  for (int i = 0; i < count; ++i) {
    Stored own = whole;
    for (StoredTensor& part : own.parts) part.offset += i * (part.bytes /= count);
    layers.push_back(
        {place(path, std::move(own), outputs, inputs, usage), bias ? std::optional(biases[i]) : std::nullopt});
  }
  return layers;
}

void Loader::enqueue(const std::string& path, Transfer transfer) {
  transfer_of_[path] = transfers_.size();
  bytes_to_read_ += transfer.stored_bytes();
  weight_bytes_ += transfer.matrix().bytes();
  transfers_.push_back(std::move(transfer));
}

ops::Linear Loader::linear(const std::string& path, int outputs, int inputs, bool bias, const Usage& usage) {
  ops::Linear layer{matrix(path, outputs, inputs, usage)};
  if (bias) layer.bias = array(path + ".bias", {outputs});
  return layer;
}

ops::Linear Loader::convolution(const std::string& path, const mx::Shape& shape) {
  const StoredTensor& weights = take(stored_path(path) + ".weight", shape);
  const ops::Format stored{.real = *ops::real_of(*weights.dtype)};
  const auto matrix = std::make_shared<ops::Matrix>(backend_, shape[0], int(count_of(shape) / shape[0]), stored);
  enqueue(path, {matrix, stored, {weights}, {}});
  return {matrix, array(path + ".bias", {shape[0]})};
}

ops::Norm Loader::rms_norm(const std::string& path, int size, float eps) {
  return {array(path + ".weight", {size}), eps};
}

ops::Norm Loader::layer_norm(const std::string& path, int size, float eps, bool shift) {
  // The first BERTs kept TensorFlow's names.
  if (has(path + ".gamma")) return {array(path + ".gamma", {size}), eps, array(path + ".beta", {size})};
  const mx::array gain = array(path + ".weight", {size});
  return {gain, eps, shift ? array(path + ".bias", {size}) : ops::to_device(backend_, mx::zeros({size}))};
}

void Loader::ignore(const std::string& path) {
  const std::string module = stored_path(path);
  for (const auto& [name, tensor] : tensors_) {
    if (name == module || name.starts_with(module + '.')) used_.insert(name);
  }
}

void Loader::refuse_unused() const {
  for (const auto& [name, tensor] : tensors_) {
    // Older versions of transformers saved RoPE's frequencies, which follow from the config.
    if (used_.contains(name) || name.ends_with("rotary_emb.inv_freq")) continue;
    throw Error(Code::invalid_model, tensor.file->path(), " holds the tensor ", name,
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
  for (const Transfer& transfer : transfers_) matrices.push_back(&transfer.matrix());
  ops::Matrix::place(matrices);
}

bool Loader::read_slice() {
  const size_t goal = bytes_read_ + kSliceBytes;
  while (!transfers_.empty() && bytes_read_ < goal) {
    bytes_read_ += transfers_.front().advance(backend_.host, goal - bytes_read_, digest_);
    if (transfers_.front().done()) transfers_.pop_front();
  }
  return !transfers_.empty();
}

}  // namespace mi::weights

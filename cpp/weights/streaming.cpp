#include "weights/streaming.h"

#include <filesystem>

#include "base/error.h"
#include "base/machine.h"
#include "weights/matrix_writer.h"

namespace mi::weights {
namespace {

bool is_quantized(const Transfer& transfer) { return transfer.matrix().format().bits != transfer.stored().format.bits; }

}  // namespace

Streaming::Streaming(Loader& loader, ExpertOptions options) : loader_(loader), options_(std::move(options)) {
  loader.stream = [this](int index, const cpu::Routing& routing, std::vector<Transfer> transfers) {
    layers_.push_back({index, routing, std::move(transfers)});
    return [store = store_, layer = int(layers_.size()) - 1](std::span<const int> wanted, const ops::ExpertUse& use) {
      (*store)->supply(layer, wanted, use);
    };
  };
}

// Until the file of quantized experts is open, those have only their formats and shapes.
ExpertStore::Layer Streaming::describe(const Layer& layer) const {
  ExpertStore::Layer described{layer.routing.experts, {}};
  for (const Transfer& transfer : layer.transfers) {
    const ops::Matrix& matrix = transfer.matrix();
    std::vector<StoredTensor> parts;
    for (const char* part : kPartNames) {
      const auto found = quantized_.find(version_ + transfer.origin.module + part);
      if (found != quantized_.end()) parts.push_back(found->second);
    }
    described.stacks.push_back(is_quantized(transfer)
                                   ? StoredMatrix::of(matrix.format(), matrix.outputs(), matrix.inputs(), parts)
                                   : transfer.stored());
  }
  return described;
}

void Streaming::plan() {
  if (layers_.empty())
    throw Error(Code::invalid_argument, "This model is not a mixture of experts. Leave out the option experts.");
  for (auto& [index, expert] : options_.pins) {
    const auto layer = std::ranges::find(layers_, index, &Layer::index);
    if (layer == layers_.end() || expert >= layer->routing.experts) {
      throw Error(Code::invalid_argument, "experts.pin names expert ", expert, " of layer ", index,
                  ", which this model lacks. Its layers ", layers_.front().index, " to ", layers_.back().index,
                  " have up to ", layers_.front().routing.experts, " experts, counted from 0.");
    }
    index = int(layer - layers_.begin());
  }
  for (const Layer& layer : layers_) {
    experts_ += layer.routing.experts;
    slot_bytes_ = std::max(slot_bytes_, ExpertStore::slot_bytes(loader_.backend(), describe(layer)));
  }
  const size_t pinned = std::set(options_.pins.begin(), options_.pins.end()).size();
  const size_t chosen = layers_.front().routing.chosen, least = std::min(experts_, chosen + pinned);
  slots_ = std::min(experts_, options_.cache_bytes / slot_bytes_);
  if (slots_ < least) {
    throw Error(Code::invalid_argument, "experts.cacheBytes is ", options_.cache_bytes, ", but a token picks ", chosen,
                " experts of ", slot_bytes_, " bytes in each layer",
                pinned ? join(", and ", pinned, " are pinned") : "", ". Allow at least ", least * slot_bytes_,
                " bytes.");
  }
}

Digest Streaming::digest() const {
  Digest all;
  for (const auto& [name, tensor] : loader_.tensors()) all = all.then(name).then(tensor.file->stamp());
  return all;
}

bool Streaming::open_quantized() {
  try {
    quantized_ = open_safetensors(path_);
  } catch (const Error&) {
    return false;
  }
  for (const Layer& layer : layers_) {
    for (const StoredMatrix& stack : describe(layer).stacks) {
      if (stack.bytes(1) != cpu::row_bytes(stack.inputs, stack.format)) return false;
    }
  }
  return true;
}

void Streaming::prepare(const Digest& name, const Digest& version) {
  std::vector<Transfer> wanted;
  for (const Layer& layer : layers_) std::ranges::copy_if(layer.transfers, std::back_inserter(wanted), is_quantized);
  path_ = join(options_.folder, '/', name.hex(), ".safetensors");
  version_ = version.then(digest()).hex() + '.';
  if (wanted.empty() || open_quantized()) return;

  quantized_.clear();
  writer_ = std::make_shared<TensorWriter>();
  for (Transfer& transfer : wanted) {
    const ops::Matrix& matrix = transfer.matrix();
    transfer.sink =
        write_module(writer_, *loader_.backend().host.kernels, {version_ + transfer.origin.module, {matrix.outputs()}},
                     matrix.inputs(), matrix.format());
    loader_.add(std::move(transfer));
  }
  // If this fails, opening the file says why.
  std::error_code ignored;
  std::filesystem::create_directories(options_.folder, ignored);
  NewFile::remove_abandoned(path_);
  writer_->open(path_);
}

std::shared_ptr<const ExpertStats> Streaming::finish() {
  if (writer_) {
    writer_->commit();
    if (!open_quantized())
      throw Error(Code::io_failed, path_, " was replaced as it was being written. Load the model again.");
  }
  std::vector<ExpertStore::Layer> layers;
  size_t stored_bytes = 0;
  for (const Layer& layer : layers_) {
    for (const StoredMatrix& stack : layers.emplace_back(describe(layer)).stacks)
      stored_bytes += stack.bytes(stack.outputs);
  }
  // The system's cache is a second level if it can hold most of the experts. If not, it only costs time.
  const size_t held = loader_.backend().device_name() == "cuda" ? 0 : loader_.weight_bytes() + cache_bytes();
  const bool cached = !options_.direct && (holds_all() || held + stored_bytes / 2 <= machine_memory());
  for (const StoredTensors* tensors : {&loader_.tensors(), &std::as_const(quantized_)}) {
    for (const auto& [name, tensor] : *tensors) tensor.file->watch(cached);
  }
  const auto stats = std::make_shared<ExpertStats>();
  store_->emplace(loader_.backend(), std::move(layers), slots_, options_.pins, stats);
  return stats;
}

}  // namespace mi::weights

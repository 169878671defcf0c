#include "tensor/node.h"

#include <mlx/primitives.h>

#include <cstring>
#include <unordered_set>

#include "ops/primitive.h"

namespace mi::tensor {
namespace {

void require_memory(const ops::Backend& backend, size_t bytes) {
  backend.require_memory(bytes, "Computing this tensor", "Dispose of other tensors, or work on smaller pieces.");
}

}  // namespace

const mx::Shape& Tensor::shape() const { return node->types_[index].first; }
mx::Dtype Tensor::dtype() const { return node->types_[index].second; }
const mx::array& Tensor::value() const { return node->values_[index]; }

Node::Node(Operation operation, std::vector<Tensor> inputs) : inputs_(std::move(inputs)) {
  std::vector<mx::array> stand_ins;
  for (const Tensor& input : inputs_) stand_ins.push_back(mx::array(input.shape(), input.dtype(), nullptr, {}));
  for (const mx::array& result : operation.apply(stand_ins, mx::Stream(0, mx::Device::cpu))) {
    types_.emplace_back(result.shape(), result.dtype());
  }
  build_ = [this, operation = std::move(operation)](const ops::Backend& backend) {
    std::vector<mx::array> values;
    for (const Tensor& input : inputs_) values.push_back(input.value());
    operation.check_values(values);
    return operation.apply(values, mx::default_stream(backend.device));
  };
}

Node::Node(mx::Shape shape, mx::Dtype dtype, std::vector<uint8_t> bytes) : types_{{shape, dtype}} {
  build_ = [shape, dtype, bytes = std::move(bytes)](const ops::Backend& backend) {
    require_memory(backend, bytes.size());
    mx::array host = ops::allocate(shape, mx::issubdtype(dtype, mx::floating) ? mx::float32 : dtype);
    if (host.nbytes() != bytes.size()) throw std::logic_error("a tensor's values do not match its shape");
    if (!bytes.empty()) std::memcpy(host.data<void>(), bytes.data(), bytes.size());
    return std::vector{mx::astype(host, dtype)};
  };
}

Node::Node(mx::array value) : types_{{value.shape(), value.dtype()}}, values_{std::move(value)} {}

void Node::compute(const ops::Backend& backend) {
  std::vector<mx::array> values = build_(backend);
  evaluate_within_memory(backend, values);
  values_ = std::move(values);
  build_ = nullptr;
  inputs_.clear();
}

void evaluate_within_memory(const ops::Backend& backend, const std::vector<mx::array>& arrays) {
  size_t bytes = 0;
  std::unordered_set<uintptr_t> seen;
  for (std::vector<mx::array> pending = arrays; !pending.empty();) {
    const mx::array next = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(next.id()).second) continue;
    // An op may copy an input that is not laid out in rows.
    if (next.status() != mx::array::Status::unscheduled) {
      bytes += next.flags().row_contiguous ? 0 : next.nbytes();
      continue;
    }
    bytes += next.nbytes();
    pending.insert(pending.end(), next.inputs().begin(), next.inputs().end());
  }
  require_memory(backend, bytes);
  mx::eval(arrays);
}

}  // namespace mi::tensor

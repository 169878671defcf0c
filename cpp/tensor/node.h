#pragma once

#include <functional>
#include <memory>

#include "ops/backend.h"
#include "tensor/operations.h"

namespace mi::tensor {

class Node;

// One of a node's results.
struct Tensor {
  std::shared_ptr<Node> node;
  size_t index = 0;

  const mx::Shape& shape() const;
  mx::Dtype dtype() const;
  // Once the node has been computed.
  const mx::array& value() const;
};

// A step in a lazy computation. Any thread may make one and read its shapes: MLX infers them from stand-ins that hold
// no data. Only the engine thread computes it or destroys it.
class Node {
 public:
  Node(Operation operation, std::vector<Tensor> inputs);
  // `bytes` holds float32 if `dtype` is any float type.
  Node(mx::Shape shape, mx::Dtype dtype, std::vector<uint8_t> bytes);
  // Already evaluated.
  explicit Node(mx::array value);

  size_t results() const { return types_.size(); }
  bool computed() const { return !values_.empty(); }
  // Empty once it has been computed.
  const std::vector<Tensor>& inputs() const { return inputs_; }
  // Its inputs must have been. If this throws, the node is unchanged.
  void compute(const ops::Backend& backend);

 private:
  friend struct Tensor;

  std::vector<std::pair<mx::Shape, mx::Dtype>> types_;
  std::function<std::vector<mx::array>(const ops::Backend&)> build_;
  std::vector<Tensor> inputs_;
  std::vector<mx::array> values_;
};

// Evaluates arrays whose inputs are evaluated. MLX does not survive a failed allocation, so this first adds up what
// they need, and throws OUT_OF_MEMORY if that is too much.
void evaluate_within_memory(const ops::Backend& backend, const std::vector<mx::array>& arrays);

}  // namespace mi::tensor

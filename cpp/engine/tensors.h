#pragma once

// Tensor's work on the engine thread. Each is callable from any thread.

#include <map>

#include "engine/listener.h"
#include "tensor/node.h"

namespace mi::engine {

using NamedTensors = std::map<std::string, tensor::Tensor>;

// A tensor's values in rows, with half-precision floats widened. `owner` keeps them alive.
struct HostValues {
  std::shared_ptr<void> owner;
  const uint8_t* data;
  size_t bytes;
};

tensor::Tensor tensor_of(mx::array evaluated);

void read_tensor(tensor::Tensor tensor, std::shared_ptr<Listener<Nothing, HostValues>> listener);
void load_tensors(std::string path, std::shared_ptr<Listener<Nothing, NamedTensors>> listener);
void save_tensors(std::string path, NamedTensors tensors, std::shared_ptr<Listener<Nothing, Nothing>> listener);

}  // namespace mi::engine

#include "engine/tensors.h"

#include "engine/thread.h"
#include "weights/tensor_writer.h"

namespace mi::engine {
namespace {

// Calls `slice` once a turn of the engine, until it returns the result.
template <class Result, class Slice>
void in_slices(std::shared_ptr<Listener<Nothing, Result>> listener, std::shared_ptr<Slice> slice) {
  post([listener = std::move(listener), slice = std::move(slice)] {
    try {
      if (listener->cancelled()) throw cancellation();
      const auto backend = ops::Backend::choose(ops::DeviceChoice::automatic, 0);
      backend.activate();
      std::optional<Result> result = (*slice)(backend);
      result ? listener->done(std::move(*result)) : in_slices(listener, slice);
    } catch (...) {
      listener->failed(Error::current());
    }
  });
}

template <class Result, class Slice>
void run(std::shared_ptr<Listener<Nothing, Result>> listener, Slice slice) {
  in_slices(std::move(listener), std::make_shared<Slice>(std::move(slice)));
}

// Computes one more of the nodes on the stack, or of those that they need. Returns false if none was left.
bool compute_next(const ops::Backend& backend, std::vector<tensor::Tensor>& stack) {
  while (!stack.empty()) {
    const std::shared_ptr<tensor::Node> node = stack.back().node;
    const size_t height = stack.size();
    for (const tensor::Tensor& input : node->inputs()) {
      if (!input.node->computed()) stack.push_back(input);
    }
    if (stack.size() > height) continue;
    stack.pop_back();
    if (node->computed()) continue;
    node->compute(backend);
    return true;
  }
  return false;
}

mx::array in_rows(const ops::Backend& backend, const mx::array& value, mx::Dtype dtype) {
  const mx::array rows = mx::contiguous(mx::astype(value, dtype));
  tensor::evaluate_within_memory(backend, {rows});
  return rows;
}

}  // namespace

tensor::Tensor tensor_of(mx::array evaluated) { return {make_owned<tensor::Node>(std::move(evaluated))}; }

void read_tensor(tensor::Tensor tensor, std::shared_ptr<Listener<Nothing, HostValues>> listener) {
  run(listener,
      [tensor, stack = std::vector{tensor}](const ops::Backend& backend) mutable -> std::optional<HostValues> {
        if (compute_next(backend, stack)) return std::nullopt;
        const mx::Dtype dtype = mx::issubdtype(tensor.dtype(), mx::floating) ? mx::float32 : tensor.dtype();
        const auto rows = make_owned<mx::array>(in_rows(backend, tensor.value(), dtype));
        return HostValues{rows, rows->size() ? rows->data<uint8_t>() : nullptr, rows->nbytes()};
      });
}

void load_tensors(std::string path, std::shared_ptr<Listener<Nothing, NamedTensors>> listener) {
  run(listener,
      [path, stored = std::optional<weights::StoredTensors>(),
       loaded = NamedTensors()](const ops::Backend& backend) mutable -> std::optional<NamedTensors> {
        if (!stored) stored = weights::open_safetensors(path);
        if (stored->empty()) return std::move(loaded);
        const weights::StoredTensor next = std::move(stored->extract(stored->begin()).mapped());
        if (!next.dtype) {
          throw Error(Code::unsupported, "In ", path, ", the tensor ", next.name, " has the type ", next.dtype_name,
                      ". Save it as F32, F16, BF16, I32, U32, U8 or BOOL.");
        }
        backend.require_memory(next.bytes, "Loading " + next.name, "Dispose of other tensors and models.");
        loaded.emplace(next.name, tensor_of(next.read()));
        return std::nullopt;
      });
}

void save_tensors(std::string path, NamedTensors tensors, std::shared_ptr<Listener<Nothing, Nothing>> listener) {
  std::vector<tensor::Tensor> stack;
  for (const auto& [name, tensor] : tensors) stack.push_back(tensor);
  run(listener, [path, tensors, stack](const ops::Backend& backend) mutable -> std::optional<Nothing> {
    if (compute_next(backend, stack)) return std::nullopt;
    std::map<std::string, mx::array> arrays;
    for (const auto& [name, tensor] : tensors) arrays.emplace(name, in_rows(backend, tensor.value(), tensor.dtype()));
    weights::write_safetensors(path, arrays);
    return Nothing{};
  });
}

}  // namespace mi::engine

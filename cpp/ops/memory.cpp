#include "ops/memory.h"

#include "base/error.h"
#include "cpu/attention.h"
#include "ops/primitive.h"

namespace mi::ops {

size_t Memory::bytes_of(const Backend& backend, KvShape shape, int length) {
  if (!backend.plain) return shape.bytes() * ceil_div(length, cpu::kPage);
  return size_t(2) * shape.layers * shape.heads * shape.dim * length * mx::size_of(backend.dtype);
}

Memory::Memory(const Backend& backend, Budget& budget, KvShape shape, int length)
    : backend_(backend), shape_(shape), length_(length), written_(shape.layers) {
  const size_t bytes = bytes_of(backend, shape, length);
  budget.require([&] { return bytes; }, "Another window of audio");
  charge_ = budget.charge(bytes);
  if (!backend.plain) block_ = std::make_shared<Block>(bytes);
}

std::vector<uint8_t*> Memory::pages() const {
  std::vector<uint8_t*> pages(ceil_div(length_, cpu::kPage));
  for (size_t i = 0; i < pages.size(); ++i) pages[i] = block_->data() + i * shape_.bytes();
  return pages;
}

std::vector<mx::array> Memory::write(int layer, const mx::array& k, const mx::array& v) {
  if (backend_.plain) {
    return written_[layer] = {mx::contiguous(split_heads(k, shape_.dim)), mx::contiguous(split_heads(v, shape_.dim))};
  }
  return written_[layer] = run_on_cpu(
             "WriteMemory", {k, v}, {{1}}, mx::float32,
             [context = backend_.host, held = block_, sequence = cpu::Sequence{0, length_, 0, pages()}, shape = shape_,
              layer](const Buffers& buffers) {
               cpu::run_attention(context,
                                  {shape, layer, shape.heads, {&sequence, 1}, nullptr, buffers.in(0), buffers.in(1)});
             });
}

std::vector<float> Memory::keys(int layer, int head) const {
  if (backend_.plain) {
    mx::array keys = mx::contiguous(mx::astype(mx::take(written_[layer][0], head, 1), mx::float32));
    keys.eval();
    return {keys.data<float>(), keys.data<float>() + keys.size()};
  }
  std::vector<float> keys(size_t(length_) * shape_.dim);
  const std::vector<uint8_t*> all = pages();
  const cpu::HeadLayout layout = shape_.layout();
  for (int position = 0; position < length_; ++position) {
    cpu::read_key(*backend_.host.kernels, layout,
                  all[position / cpu::kPage] + (layer * shape_.heads + head) * layout.bytes, position % cpu::kPage,
                  &keys[size_t(position) * shape_.dim]);
  }
  return keys;
}

mx::array Memory::attend(std::span<const Reader> readers, int layer, const mx::array& q, float scale) {
  const Backend& backend = readers.front().memory->backend_;
  const KvShape shape = readers.front().memory->shape_;
  int first = 0;
  if (backend.plain) {
    std::vector<mx::array> parts;
    for (const auto [memory, count] : readers) {
      const mx::array own = split_heads(rows_of(q, std::exchange(first, first + count), count), shape.dim);
      const auto& stored = memory->written_[layer];
      parts.push_back(merge_heads(mx::fast::scaled_dot_product_attention(own, stored[0], stored[1], scale)));
    }
    return mx::concatenate(std::move(parts), 0);
  }

  std::vector<mx::array> inputs{q};
  std::vector<cpu::Sequence> sequences;
  std::vector<std::shared_ptr<Block>> held;
  for (const auto [memory, count] : readers) {
    inputs.push_back(memory->written_[layer][0]);
    sequences.push_back({std::exchange(first, first + count), count, memory->length_, memory->pages()});
    held.push_back(memory->block_);
  }
  return run_on_cpu("ReadMemory", std::move(inputs), {q.shape()}, mx::float32,
                    [context = backend.host, held = std::move(held), sequences = std::move(sequences), shape, layer,
                     scale](const Buffers& buffers) {
                      cpu::run_attention(context, {shape, layer, shape.heads, sequences, buffers.in(0), nullptr,
                                                   nullptr, scale, buffers.out()});
                    })[0];
}

}  // namespace mi::ops

#include "ops/slab.h"

#include <cstring>

#include "ops/primitive.h"

namespace mi::ops {
namespace {

// MLX updates an array in place only if nothing else holds its buffer, and a step that is still running does. So the
// buffer moves to a new array. That is safe because the next step runs later on the same stream, keeps the buffer alive
// for longer, and writes only positions that the earlier one does not read.
mx::array sole_owner(const mx::array& cache) {
  if (cache.status() == mx::array::Status::unscheduled || !cache.flags().row_contiguous || cache.offset()) return cache;
  return mx::array(std::move(*cache.data_shared_ptr()), cache.shape(), cache.dtype());
}

// Where nothing else would be added, MLX's joins and updates return a view. A slab's buffers must be its own.
mx::array own_copy(const mx::array& x) { return mx::contiguous(x + mx::array(0, x.dtype())); }

}  // namespace

mx::array positions_of(const mx::array& x, int at, int count) {
  return mx::slice(x, {0, 0, at, 0}, {1, x.shape(1), at + count, x.shape(3)});
}

Slab::Slab(const KvPlan& plan, int group, int capacity, Piece start)
    : shape_(plan.groups[group]),
      kernels_(*plan.backend.host.kernels),
      capacity_(capacity),
      page_bytes_(plan.page_bytes(group)),
      charge_(plan.budget->charge(bytes())) {
  if (!plan.backend.plain) {
    block_ = std::make_shared<Block>(bytes());
    if (start.count) std::memcpy(page(0), start.slab->page(start.at), page_bytes_ * (start.count / cpu::kPage));
    return;
  }
  const std::vector<KvPart> parts = parts_of(shape_);
  for (size_t i = 0; i < shape_.layers * parts.size(); ++i) {
    const auto [width, dtype] = parts[i % parts.size()];
    mx::array array = mx::zeros({1, shape_.heads, capacity - start.count, width}, dtype);
    if (start.count) {
      const mx::array kept = positions_of(start.slab->arrays_[i], start.at, start.count);
      array = start.count == capacity ? own_copy(kept) : mx::concatenate({kept, array}, 2);
    }
    arrays_.push_back(array);
  }
  // Now, before the source is written again, and so that the memory counts as taken.
  mx::eval(arrays_);
}

void Slab::write(int layer, int part, int at, const mx::array& update) {
  mx::array& array = arrays_[layer * (arrays_.size() / shape_.layers) + part];
  const mx::Shape end{1, shape_.heads, at + update.shape(2), array.shape(3)};
  array = update.shape(2) == capacity_ ? own_copy(mx::astype(update, array.dtype()))
                                       : mx::slice_update(sole_owner(array), update, mx::Shape{0, 0, at, 0}, end);
}

mx::array Slab::read(int layer, int part, int at, int count) const {
  return positions_of(arrays_[layer * (arrays_.size() / shape_.layers) + part], at, count);
}

void Slab::save_page(int at, int valid, uint8_t* out) const {
  if (block_) {
    std::memcpy(out, page(at), page_bytes_);
    const cpu::HeadLayout layout = shape_.layout();
    float zeros[cpu::kMaxHeadDim] = {};
    for (uint8_t* head = out; head < out + page_bytes_; head += layout.bytes) {
      for (int slot = valid; slot < cpu::kPage; ++slot) cpu::write_position(kernels_, layout, zeros, zeros, slot, head);
    }
    return;
  }
  std::vector<mx::array> parts;
  for (const mx::array& array : arrays_) {
    parts.push_back(
        mx::contiguous(mx::pad(positions_of(array, at, valid), {{0, 0}, {0, 0}, {0, cpu::kPage - valid}, {0, 0}})));
  }
  mx::eval(parts);
  for (const mx::array& part : parts)
    std::memcpy(std::exchange(out, out + part.nbytes()), part.data<void>(), part.nbytes());
}

void Slab::load_page(int at, const uint8_t* bytes) {
  if (block_) return void(std::memcpy(page(at), bytes, page_bytes_));
  const int parts = int(arrays_.size()) / shape_.layers;
  for (int i = 0; i < int(arrays_.size()); ++i) {
    mx::array part = allocate({1, shape_.heads, cpu::kPage, arrays_[i].shape(3)}, arrays_[i].dtype());
    std::memcpy(part.data<void>(), std::exchange(bytes, bytes + part.nbytes()), part.nbytes());
    write(i / parts, i % parts, at, part);
  }
  mx::eval(arrays_);
}

}  // namespace mi::ops

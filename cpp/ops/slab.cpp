#include "ops/slab.h"

#include <cstring>

#include "ops/primitive.h"

namespace mi::ops {

Slab::Slab(const KvPlan& plan, int group, int capacity, Piece start, Block::Use use)
    : shape_(plan.groups[group]),
      kernels_(*plan.backend.host.kernels),
      capacity_(capacity),
      page_bytes_(plan.page_bytes(group)),
      charge_(plan.budget->charge(bytes())) {
  if (!plan.backend.plain) {
    block_ = std::make_shared<Block>(bytes(), use);
    if (start.count) std::memcpy(page(0), start.slab->page(start.at), page_bytes_ * (start.count / cpu::kPage));
    return;
  }
  arena_ = plan.arena_with(group, capacity / cpu::kPage, is_page());
  arena_->lend(start_, capacity / cpu::kPage);
  if (!start.count) return;
  try {
    arena_->copy(*start.slab->arena_, {start.slab->start_ + start.at, start.count}, {start_, start.count});
  } catch (...) {
    arena_->take_back(start_, capacity / cpu::kPage);
    throw;
  }
}

Slab::~Slab() {
  if (arena_) arena_->take_back(start_, capacity_ / cpu::kPage);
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
  std::vector<mx::array> parts = arena_->read_all({start_ + at, valid});
  for (mx::array& part : parts) part = mx::contiguous(mx::pad(part, {{0, 0}, {0, 0}, {0, cpu::kPage - valid}, {0, 0}}));
  mx::eval(parts);
  for (const mx::array& part : parts)
    std::memcpy(std::exchange(out, out + part.nbytes()), part.data<void>(), part.nbytes());
}

void Slab::load_page(int at, const uint8_t* bytes) {
  if (block_) return void(std::memcpy(page(at), bytes, page_bytes_));
  std::vector<mx::array> parts;
  for (int layer = 0; layer < shape_.layers; ++layer) {
    for (const auto [width, dtype] : parts_of(shape_)) {
      mx::array& part = parts.emplace_back(allocate({1, shape_.heads, cpu::kPage, width}, dtype));
      std::memcpy(part.data<void>(), std::exchange(bytes, bytes + part.nbytes()), part.nbytes());
    }
  }
  arena_->write_all({start_ + at, cpu::kPage}, parts);
}

}  // namespace mi::ops

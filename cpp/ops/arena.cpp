#include "ops/arena.h"

namespace mi::ops {
namespace {

using cpu::kPage;

// Pages that `trim` moves at a time, since each needs as much memory again on its way.
constexpr int kMovedAtOnce = 16;

// MLX updates an array in place only if nothing else holds its buffer, and a step that is still running does. So the
// buffer moves to a new array. That is safe because the next step runs later on the same stream, keeps the buffer alive
// for longer, and writes only positions that the earlier one does not read.
mx::array sole_owner(const mx::array& cache) {
  if (cache.status() == mx::array::Status::unscheduled || !cache.flags().row_contiguous || cache.offset()) return cache;
  return mx::array(std::move(*cache.data_shared_ptr()), cache.shape(), cache.dtype());
}

// Where nothing else would be added, MLX's joins and updates return a view.
mx::array own_copy(const mx::array& x) { return mx::contiguous(x + mx::array(0, x.dtype())); }

}  // namespace

mx::array positions_of(const mx::array& x, int at, int count) {
  return mx::slice(x, {0, 0, at, 0}, {1, x.shape(1), at + count, x.shape(3)});
}

void Places::append(int first, int count) {
  if (runs_.empty() || runs_.back().first + runs_.back().second != first) runs_.emplace_back(first, 0);
  runs_.back().second += count;
  count_ += count;
}

const mx::array& Places::listed() const {
  if (listed_) return *listed_;
  std::vector<uint32_t> all;
  for (const auto& [first, count] : runs_) {
    for (int i = 0; i < count; ++i) all.push_back(first + i);
  }
  return listed_.emplace(all.begin(), mx::Shape{count_}, mx::uint32);
}

const mx::array& Places::by_head(int sequences, int heads, int capacity) const {
  const std::array key{sequences, heads, capacity};
  if (const auto found = by_head_.find(key); found != by_head_.end()) return found->second;
  const mx::array starts = mx::arange(0.0, double(heads) * capacity, capacity, mx::uint32);
  return by_head_.emplace(key, mx::reshape(listed(), {sequences, 1, -1}) + mx::expand_dims(starts, 1)).first->second;
}

Arena::Arena(const Backend& backend, const KvShape& shape, size_t page_bytes)
    : device_(backend.device), shape_(shape), parts_(parts_of(shape)), page_bytes_(page_bytes) {}

// A failure on the way leaves some layers with more room than is counted, which does no harm.
void Arena::resize(int count) {
  const mx::StreamContext on_device(device_);
  const int kept = std::min(count, pages());
  owners_.resize(kept);
  free_.erase(free_.lower_bound(kept), free_.end());
  if (!kept) arrays_.clear();
  for (size_t at = 0; at < shape_.layers * parts_.size(); at += parts_.size()) {
    std::vector<mx::array> layer;
    for (const auto [width, dtype] : parts_) {
      const mx::array added = mx::zeros({1, shape_.heads, (count - kept) * kPage, width}, dtype);
      const mx::array old = kept ? positions_of(arrays_[at + layer.size()], 0, kept * kPage) : added;
      layer.push_back(!kept ? added : count == kept ? own_copy(old) : mx::concatenate({old, added}, 2));
    }
    // Waiting lets go of each old layer before the next is copied.
    if (kept) mx::eval(layer);
    if (!kept) arrays_.resize(at + layer.size(), layer[0]);
    std::ranges::copy(layer, arrays_.begin() + at);
  }
  // Now, so that the memory counts as taken.
  if (!kept) mx::eval(arrays_);
  owners_.resize(count);
  for (int page = kept; page < count; ++page) free_.insert(page);
}

void Arena::lend(int& start, int count) {
  start = *free_.begin() * kPage;
  for (int i = 0; i < count; ++i) owners_[free_.extract(free_.begin()).value()] = &start;
}

void Arena::take_back(int start, int count) {
  for (int page = start / kPage; page < start / kPage + count; ++page) {
    owners_[page] = nullptr;
    free_.insert(page);
  }
}

void Arena::trim() {
  const mx::StreamContext on_device(device_);
  const int used = pages() - free_pages();
  for (int page = used; page < pages();) {
    std::vector<int> moved;
    Places from, to;
    for (auto hole = free_.begin(); page < pages() && moved.size() < kMovedAtOnce; ++page) {
      if (!owners_[page]) continue;
      from.append(moved.emplace_back(page) * kPage, kPage);
      to.append(*hole++ * kPage, kPage);
    }
    if (!moved.empty()) copy(*this, from, to);
    for (const int old : moved) {
      lend(*owners_[old], 1);
      take_back(old * kPage, 1);
    }
  }
  resize(used);
}

void Arena::write(int layer, int part, const Places& places, const mx::array& update) {
  mx::array& array = arrays_[layer * parts_.size() + part];
  const int count = places.count(), width = array.shape(3);
  if (!places.is_one_run()) {
    const mx::array each = mx::reshape(mx::transpose(update, {2, 0, 1, 3}), {count, 1, shape_.heads, 1, width});
    array = mx::scatter(sole_owner(array), places.listed(), each, 2);
  } else if (count == array.shape(2)) {
    array = own_copy(mx::astype(update, array.dtype()));
  } else {
    array = mx::slice_update(sole_owner(array), update, mx::Shape{0, 0, places.first(), 0},
                             {1, shape_.heads, places.first() + count, width});
  }
}

mx::array Arena::read(int layer, int part, const Places& places, int sequences) const {
  const mx::array& array = arrays(layer)[part];
  if (sequences == 1 && places.is_one_run()) return positions_of(array, places.first(), places.count());
  // Whole rows of a matrix are the fastest to gather, and attention reads them as they come.
  return mx::take(mx::flatten(array, 0, 2), places.by_head(sequences, shape_.heads, array.shape(2)), 0);
}

std::vector<mx::array> Arena::read_all(const Places& places) const {
  std::vector<mx::array> copies;
  for (int i = 0, parts = int(parts_.size()); i < int(arrays_.size()); ++i)
    copies.push_back(own_copy(read(i / parts, i % parts, places)));
  // Now, before the source is written again.
  mx::async_eval(copies);
  return copies;
}

void Arena::write_all(const Places& places, const std::vector<mx::array>& updates) {
  for (int i = 0, parts = int(parts_.size()); i < int(arrays_.size()); ++i)
    write(i / parts, i % parts, places, updates[i]);
  mx::async_eval(arrays_);
}

void Arena::copy(const Arena& source, const Places& from, const Places& to) {
  // A view of our own arrays would keep them from being written in place.
  if (&source == this) return write_all(to, read_all(from));
  std::vector<mx::array> views;
  for (int i = 0, parts = int(parts_.size()); i < int(arrays_.size()); ++i)
    views.push_back(source.read(i / parts, i % parts, from));
  write_all(to, views);
}

}  // namespace mi::ops

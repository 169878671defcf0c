#include "ops/kv_store.h"

#include "base/error.h"

namespace mi::ops {
namespace {

// MLX's CUDA attention reuses its prepared kernels for caches that are a multiple of this.
constexpr int kArrayStep = 256;

// MLX updates an array in place only if nothing else holds its buffer, and a step that is still running does. So the
// buffer moves to a new array. That is safe because the next step runs later on the same stream, keeps the buffer alive
// for longer, and writes only positions that the earlier one does not read.
mx::array sole_owner(const mx::array& cache) {
  if (cache.status() == mx::array::Status::unscheduled || !cache.flags().row_contiguous || cache.offset()) return cache;
  return mx::array(std::move(*cache.data_shared_ptr()), cache.shape(), cache.dtype());
}

}  // namespace

size_t KvStore::bytes_per_token(const Backend& backend, KvShape shape) {
  if (!backend.plain) return shape.bytes() / cpu::kPage;
  return size_t(2) * shape.layers * shape.heads * shape.dim * mx::size_of(backend.cache_dtype());
}

void KvStore::reserve(int positions) {
  if (positions <= capacity_) return;
  // Growing an array copies it, so it grows by a quarter at least.
  const int capacity = backend_.plain ? round_up(std::max(positions, capacity_ + capacity_ / 4), kArrayStep)
                                      : round_up(positions, cpu::kPage);
  backend_.require_memory((backend_.plain ? capacity : capacity - capacity_) * bytes_per_token(backend_, shape_),
                          join("Growing the cache to ", positions, " tokens"),
                          "Use a shorter prompt, fewer calls at once, or a smaller model.");
  if (backend_.plain) {
    std::vector<mx::array> grown;
    for (int i = 0; i < 2 * shape_.layers; ++i) {
      const mx::array added = mx::zeros({1, shape_.heads, capacity - capacity_, shape_.dim}, backend_.cache_dtype());
      grown.push_back(arrays_.empty() ? added : mx::concatenate({arrays_[i], added}, 2));
    }
    arrays_ = std::move(grown);
  } else {
    while (int(pages_.size()) * cpu::kPage < capacity) pages_.push_back(std::make_shared<Block>(shape_.bytes()));
  }
  capacity_ = capacity;
}

mx::array KvStore::write(int part, int position, const mx::array& update) {
  const mx::Shape end{1, shape_.heads, position + update.shape(2), shape_.dim};
  arrays_[part] = mx::slice_update(sole_owner(arrays_[part]), update, {0, 0, position, 0}, end);
  return mx::slice(arrays_[part], {0, 0, 0, 0}, end);
}

void KvStore::release() {
  pages_.clear();
  arrays_.clear();
  capacity_ = 0;
}

}  // namespace mi::ops

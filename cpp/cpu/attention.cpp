#include "cpu/attention.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/block.h"
#include "cpu/pool.h"

namespace mi::cpu {
namespace {

// Queries that use a page while it is in the first-level cache.
constexpr int kTileRows = 8 * kRowBlock;
// A sequence with so few new tokens has too few queries to share out, so its pages are shared out instead.
constexpr int kMaxSplitTokens = 4;
// Below this many rows of a head, waking other threads costs more than preparing or merging them.
constexpr size_t kMinParallelRows = 128;

// The queries that read one key-value head of one sequence are its rows: row = token * group + query head in group.
struct Tile {
  const Sequence* sequence;
  int head, first_row, rows;
  size_t partials;  // If its pages are shared out, where their results go: [page][row].
};

struct Job {
  int tile;
  int page;  // -1 for all of them.
};

class AttentionRun {
 public:
  AttentionRun(const Context& context, const Attention& attention)
      : kernels_(*context.kernels),
        threads_(context.threads),
        in_(attention),
        dim_(attention.shape.dim),
        padded_(attention.shape.padded()),
        stride_(padded_ + kPartialExtra),
        group_(attention.query_heads / attention.shape.heads),
        layout_(attention.shape.layout()) {}

  void run() {
    thread_local Block queries, partials;
    const size_t tokens = in_.sequences.back().first + in_.sequences.back().count;
    if (in_.queries) queries_ = queries.reserve<float>(tokens * in_.query_heads * padded_);
    const size_t split_rows = in_.queries ? plan() : 0;
    partials_ = partials.reserve<float>(split_rows * stride_);

    const int heads = in_.shape.heads;
    const auto prepare = [&](int job) {
      if (in_.queries) prepare_queries(in_.sequences[job / heads], job % heads);
      if (in_.keys) write(in_.sequences[job / heads], job % heads);
    };
    // Each head is one job, and no other sequence reads what it writes.
    if (in_.sequences.size() == 1 && split_.empty() && int(tiles_.size()) == heads) {
      return parallel_for(threads_, heads, [&](int job) {
        prepare(job);
        finish(tiles_[job], false);
      });
    }
    parallel_for(threads_for(tokens * in_.query_heads), int(in_.sequences.size()) * heads, prepare);
    parallel_for(threads_, int(jobs_.size()), [&](int index) {
      const auto [tile, page] = jobs_[index];
      if (page < 0) return finish(tiles_[tile], false);
      const Job& next = jobs_[std::min<size_t>(index + 1, jobs_.size() - 1)];
      attend(tiles_[tile], page, keys_of(tiles_[next.tile], std::max(next.page, first_page_of(tiles_[next.tile]))),
             partials_of(tiles_[tile], page));
    });
    parallel_for(threads_for(split_rows), int(split_.size()), [&](int index) { finish(tiles_[split_[index]], true); });
  }

 private:
  int threads_for(size_t rows) const { return rows < kMinParallelRows ? 1 : threads_; }
  int own_position(const Tile& tile, int row) const {
    return tile.sequence->position + (in_.keys || in_.causal ? (tile.first_row + row) / group_ : -1);
  }
  // The last that the row sees.
  int position_of(const Tile& tile, int row) const {
    const Sequence& sequence = *tile.sequence;
    if (sequence.both_ways) return sequence.position + sequence.count - 1;
    return sequence.horizons.empty() ? own_position(tile, row) : sequence.horizons[(tile.first_row + row) / group_];
  }
  int query_head_of(const Tile& tile, int row) const { return tile.head * group_ + (tile.first_row + row) % group_; }
  int oldest_of(const Tile& tile, int row) const {
    return in_.shape.oldest_seen(tile.sequence->both_ways ? tile.sequence->position : own_position(tile, row));
  }
  int first_page_of(const Tile& tile) const { return oldest_of(tile, 0) / kPage; }
  int pages_of(const Tile& tile) const { return position_of(tile, tile.rows - 1) / kPage + 1; }
  float* partials_of(const Tile& tile, int page) const {
    return partials_ + (tile.partials + size_t(page - first_page_of(tile)) * tile.rows) * stride_;
  }
  uint8_t* page_of(const Sequence& sequence, int head, int page) const {
    return sequence.pages[page] + (size_t(in_.layer) * in_.shape.heads + head) * layout_.bytes;
  }
  const uint8_t* keys_of(const Tile& tile, int page) const { return page_of(*tile.sequence, tile.head, page); }
  float* queries_of(const Sequence& sequence, int head) const {
    return queries_ + (size_t(sequence.first) * in_.query_heads + size_t(head) * sequence.count * group_) * padded_;
  }

  // Returns how many partial results the shared-out pages need.
  size_t plan() {
    size_t split_rows = 0;
    for (const Sequence& sequence : in_.sequences) {
      const int begin = int(tiles_.size()), rows = sequence.count * group_;
      const bool split = sequence.count <= kMaxSplitTokens && sequence.position >= kPage && rows <= kTileRows;
      for (int head = 0; head < in_.shape.heads; ++head) {
        for (int row = 0; row < rows; row += kTileRows) {
          tiles_.push_back({&sequence, head, row, std::min(kTileRows, rows - row), split_rows});
          if (!split) continue;
          split_.push_back(int(tiles_.size()) - 1);
          split_rows += size_t(rows) * (pages_of(tiles_.back()) - first_page_of(tiles_.back()));
        }
      }
      // Heads are adjacent within a page, so this order reads memory in long stretches.
      for (int page = split ? first_page_of(tiles_.back()) : -1; page < (split ? pages_of(tiles_.back()) : 0); ++page) {
        for (int tile = begin; tile < int(tiles_.size()); ++tile) jobs_.push_back({tile, page});
      }
    }
    return split_rows;
  }

  void normalise(const float* from, const float* gain, float* to) const {
    gain ? kernels_.rms_norm(from, gain, in_.eps, dim_, to) : void(std::copy_n(from, dim_, to));
    if (dim_ < padded_) std::fill(to + dim_, to + padded_, 0.0f);
  }

  void norm_and_rotate(const float* from, const float* gain, size_t token, float* to) const {
    normalise(from, gain, to);
    in_.rotation.apply(kernels_, token, to);
  }

  // One head's rows lie far apart, which the processor's own prefetching does not follow.
  void prefetch_ahead(const float* head, int heads) const {
    for (int d = 0; d <= dim_; d += 16) __builtin_prefetch(head + 4 * heads * dim_ + d);
  }

  void prepare_queries(const Sequence& sequence, int head) const {
    float* query = queries_of(sequence, head);
    for (size_t token = sequence.first; token < size_t(sequence.first + sequence.count); ++token) {
      const float* from = in_.queries + (token * in_.shape.heads + head) * group_ * dim_;
      prefetch_ahead(from, in_.query_heads);
      for (int member = 0; member < group_; ++member, query += padded_) {
        norm_and_rotate(from + member * dim_, in_.query_gain, token, query);
        for (int d = 0; d < dim_; ++d) query[d] *= in_.scale;
        if (layout_.integers) kernels_.encode_query(query, padded_);
      }
    }
  }

  void write(const Sequence& sequence, int head) const {
    float key[kMaxHeadDim], value[kMaxHeadDim];
    for (int i = 0; i < sequence.count; ++i) {
      const size_t token = sequence.first + i, at = (token * in_.shape.heads + head) * dim_;
      const int position = sequence.position + i;
      prefetch_ahead(in_.keys + at, in_.shape.heads);
      prefetch_ahead(in_.values + at, in_.shape.heads);
      norm_and_rotate(in_.keys + at, in_.key_gain, token, key);
      normalise(in_.values + at, in_.value_gain, value);
      write_position(kernels_, layout_, key, value, position % kPage, page_of(sequence, head, position / kPage));
    }
  }

  // Rows are in order of position, so those that reach a page are the last ones.
  int first_row_in(const Tile& tile, int page) const {
    const Sequence& sequence = *tile.sequence;
    if (sequence.both_ways) return 0;
    const int token = sequence.horizons.empty()
                          ? page * kPage - sequence.position
                          : int(std::ranges::lower_bound(sequence.horizons, page * kPage) - sequence.horizons.begin());
    return std::max(0, token * group_ - tile.first_row);
  }

  void attend(const Tile& tile, int page, const uint8_t* next, float* partials) const {
    const Sequence& sequence = *tile.sequence;
    const float* values = queries_of(sequence, tile.head) + size_t(tile.first_row) * padded_;
    const uint8_t* mask = in_.masks ? in_.masks[&sequence - in_.sequences.data()] : nullptr;
    for (int row = first_row_in(tile, page); row < tile.rows; row += kRowBlock) {
      Queries queries{values + row * padded_, std::min(kRowBlock, tile.rows - row), {}, {}, {}, {}, in_.cap};
      queries.skips_masked = sequence.branches && page == pages_of(tile) - 1;
      for (int r = 0; r < queries.rows; ++r) {
        const int position = position_of(tile, row + r);
        queries.visible[r] = std::min(kPage, position + 1 - page * kPage);
        queries.hidden[r] = std::clamp(oldest_of(tile, row + r) - page * kPage, 0, kPage);
        if (!mask) continue;
        queries.masks[r] =
            mask + size_t(position - sequence.position) * (sequence.position + sequence.count) + page * kPage;
      }
      const Page view{keys_of(tile, page), std::exchange(next, nullptr), &layout_};
      (layout_.integers ? kernels_.attend_codes : kernels_.attend)(queries, view, partials + row * stride_);
    }
  }

  // Merges the tile's pages, attending to each first unless that is `done`, and writes the result.
  void finish(const Tile& tile, bool done) const {
    thread_local Block scratch;
    float* totals = scratch.reserve<float>(2 * kTileRows * stride_);
    std::fill_n(totals, tile.rows * stride_, 0.0f);
    for (int row = 0; row < tile.rows; ++row) {
      float* summary = totals + row * stride_ + padded_;
      summary[0] = in_.sinks ? in_.sinks[query_head_of(tile, row)] : -std::numeric_limits<float>::infinity();
      summary[1] = in_.sinks ? 1 : 0;
    }

    for (int page = first_page_of(tile), pages = pages_of(tile); page < pages; ++page) {
      float* partials = done ? partials_of(tile, page) : totals + kTileRows * stride_;
      if (!done) attend(tile, page, keys_of(tile, std::min(page + 1, pages - 1)), partials);
      for (int row = first_row_in(tile, page); row < tile.rows; ++row) {
        kernels_.merge(totals + row * stride_, partials + row * stride_, padded_);
      }
    }

    for (int row = 0; row < tile.rows; ++row) {
      const size_t token = tile.sequence->first + (tile.first_row + row) / group_;
      float* out = in_.out + (token * in_.query_heads + query_head_of(tile, row)) * dim_;
      const float* total = totals + row * stride_;
      const float inverse = 1 / total[padded_ + 1];
      for (int d = 0; d < dim_; ++d) out[d] = total[d] * inverse;
      if (layout_.values.levels) unspread(out, dim_);
    }
  }

  const Kernels& kernels_;
  const int threads_;
  const Attention& in_;
  const int dim_, padded_, stride_, group_;
  const HeadLayout layout_;
  float* queries_ = nullptr;
  float* partials_ = nullptr;
  std::vector<Tile> tiles_;
  std::vector<int> split_;
  std::vector<Job> jobs_;
};

}  // namespace

void Rotation::apply(const Kernels& kernels, size_t token, float* head) const {
  if (!angles) return;
  if (interleaved) {
    float seconds[kMaxHeadDim / 2];
    for (int i = 0; i < pairs; ++i) {
      seconds[i] = head[2 * i + 1];
      head[i] = head[2 * i];
    }
    std::copy_n(seconds, pairs, head + pairs);
  }
  const float* cosines = angles + token * 2 * pairs;
  kernels.rotate(head, cosines, cosines + pairs, pairs);
}

void run_attention(const Context& context, const Attention& attention) { AttentionRun(context, attention).run(); }

}  // namespace mi::cpu

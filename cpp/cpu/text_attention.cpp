#include "cpu/text_attention.h"

#include <cstring>

#include "base/block.h"
#include "cpu/page.h"
#include "cpu/pool.h"

namespace mi::cpu {
namespace {

// One key-value head of one text. Its pages are the thread's own, so they are written and read in that thread's cache.
class HeadRun {
 public:
  HeadRun(const Kernels& kernels, const TextAttention& attention, const HeadLayout& layout, int text, int head)
      : kernels_(kernels),
        in_(attention),
        layout_(layout),
        first_(attention.starts[text]),
        length_(attention.starts[text + 1] - attention.starts[text]),
        head_(head) {}

  void run() {
    thread_local Block pages;
    const int count = ceil_div(length_, kPage);
    pages_ = pages.reserve<uint8_t>(count * layout_.bytes);
    // Positions past the text get no weight, which is then multiplied by their scales.
    if (layout_.integers) std::memset(pages_ + count * layout_.bytes - sizeof(PageScales), 0, sizeof(PageScales));
    float key[kMaxHeadDim], value[kMaxHeadDim];
    for (int position = 0; position < length_; ++position) {
      const size_t at = offset_of(position, in_.kv_heads, head_);
      prefetch(in_.keys + at, in_.kv_heads);
      prefetch(in_.values + at, in_.kv_heads);
      prepare(in_.keys + at, in_.key_gain, position, key);
      prepare(in_.values + at, nullptr, -1, value);
      write_position(kernels_, layout_, key, value, position % kPage, pages_ + position / kPage * layout_.bytes);
    }
    const int group = in_.heads / in_.kv_heads;
    for (int head = head_ * group; head < (head_ + 1) * group; ++head) {
      for (int position = 0; position < length_; position += kRowBlock) {
        attend(head, position, std::min(kRowBlock, length_ - position));
      }
    }
  }

 private:
  size_t offset_of(int position, int heads, int head) const {
    return (size_t(first_ + position) * heads + head) * in_.dim;
  }

  // One head's rows lie far apart, which the processor's own prefetching does not follow.
  void prefetch(const float* row, int heads) const {
    for (int d = 0; d <= in_.dim; d += 16) __builtin_prefetch(row + kRowBlock * heads * in_.dim + d);
  }

  // Normalises, rotates unless the position is negative, and pads.
  void prepare(const float* from, const float* gain, int position, float* to) const {
    gain ? kernels_.rms_norm(from, gain, in_.eps, in_.dim, to) : void(std::copy_n(from, in_.dim, to));
    if (in_.dim < layout_.padded) std::fill(to + in_.dim, to + layout_.padded, 0.0f);
    if (!in_.rotations || position < 0) return;
    const float* cosines = in_.rotations + size_t(position) * in_.dim;
    kernels_.rotate(to, cosines, cosines + in_.dim / 2, in_.dim / 2);
  }

  void attend(int head, int position, int rows) const {
    const int dim = in_.dim, padded = layout_.padded, stride = padded + kPartialExtra;
    alignas(64) float values[kRowBlock * kMaxHeadDim], results[2][kRowBlock * (kMaxHeadDim + kPartialExtra)];
    for (int r = 0; r < rows; ++r) {
      const size_t at = offset_of(position + r, in_.heads, head);
      prefetch(in_.queries + at, in_.heads);
      prefetch(in_.out + at, in_.heads);
      prepare(in_.queries + at, in_.query_gain, position + r, values + r * padded);
      for (int d = 0; d < dim; ++d) values[r * padded + d] *= in_.scale;
      if (layout_.integers) kernels_.encode_query(values + r * padded, padded);
    }

    const int first = in_.sight.first(position) / kPage * kPage, end = in_.sight.end(position + rows - 1, length_);
    for (int start = first; start < end; start += kPage) {
      Queries queries{values, rows, {}, {}, {}};
      for (int r = 0; r < rows; ++r) {
        queries.hidden[r] = std::clamp(in_.sight.first(position + r) - start, 0, kPage);
        queries.visible[r] = std::clamp(in_.sight.end(position + r, length_) - start, 0, kPage);
        if (in_.bias)
          queries.biases[r] = in_.bias + head * (2 * in_.bias_reach + 1) + in_.bias_reach + start - position - r;
      }
      (layout_.integers ? kernels_.attend_codes : kernels_.attend)(
          queries, {pages_ + start / kPage * layout_.bytes, nullptr, &layout_}, results[start > first]);
      for (int r = 0; start > first && r < rows; ++r) {
        kernels_.merge(results[0] + r * stride, results[1] + r * stride, padded);
      }
    }

    for (int r = 0; r < rows; ++r) {
      const float *total = results[0] + r * stride, inverse = 1 / total[padded + 1];
      float* out = in_.out + offset_of(position + r, in_.heads, head);
      for (int d = 0; d < dim; ++d) out[d] = total[d] * inverse;
    }
  }

  const Kernels& kernels_;
  const TextAttention& in_;
  const HeadLayout& layout_;
  const int first_, length_, head_;
  uint8_t* pages_ = nullptr;
};

}  // namespace

void run_text_attention(const Context& context, const TextAttention& attention) {
  const PageEncoding encoding = attention.in_integers ? PageEncoding::integer : PageEncoding::floats;
  const HeadLayout layout = PageShape{1, 1, attention.dim, encoding, Real::f32}.layout();
  parallel_for(context.threads, int(attention.starts.size() - 1) * attention.kv_heads, [&](int job) {
    HeadRun(*context.kernels, attention, layout, job / attention.kv_heads, job % attention.kv_heads).run();
  });
}

}  // namespace mi::cpu

#include "ops/texts.h"

#include <limits>

#include "cpu/pool.h"
#include "ops/primitive.h"

namespace mi::ops {
namespace {

// Stock attention takes this many queries at a time, with the keys that any of them sees. That bounds its scores and
// its mask, and is still few calls for many short texts.
constexpr int kQueryBlock = 512;

mx::array column_of(std::span<const int> values) {
  return mx::array(values.begin(), {int(values.size()), 1}, mx::int32);
}

}  // namespace

PackedTexts::PackedTexts(const Backend& backend, std::span<const int> lengths) : backend_(backend) {
  std::vector<int> starts{0};
  for (const int length : lengths) {
    starts.push_back(starts.back() + length);
    for (int position = 0; position < length; ++position) positions_.push_back(position);
  }
  starts_ = std::make_shared<std::vector<int>>(std::move(starts));
}

std::shared_ptr<const std::vector<float>> PackedTexts::rotations_of(const Rope* rope) const {
  auto& rotations = rotations_[rope];
  if (rotations || !rope) return rotations;
  rotations = std::make_shared<std::vector<float>>();
  rope->append_rotations(0, int(*std::max_element(positions_.begin(), positions_.end())) + 1, *rotations);
  return rotations;
}

mx::array PackedTexts::attend_plainly(const mx::array& q, const mx::array& k, const mx::array& v,
                                      const TextPattern& pattern) const {
  const int tokens = q.shape(0), dim = pattern.dim;
  const auto rotated = [&](const mx::array& x, const Norm* norm) {
    const mx::array heads = split_heads(x, dim, norm);
    // Scores depend only on how far apart two tokens are, so the positions can run on from one text to the next.
    return pattern.rope ? pattern.rope->rotate(heads, 0) : heads;
  };
  const mx::array queries = rotated(q, query_norm(pattern.norms));
  const mx::array keys = rotated(k, key_norm(pattern.norms)), values = split_heads(v, dim);

  std::vector<int> firsts, ends;
  for (size_t text = 0; text + 1 < starts().size(); ++text) {
    const int start = starts()[text], length = starts()[text + 1] - start;
    for (int position = 0; position < length; ++position) {
      firsts.push_back(start + pattern.sight.first(position));
      ends.push_back(start + pattern.sight.end(position, length));
    }
  }
  std::vector<mx::array> blocks;
  for (int row = 0; row < tokens; row += kQueryBlock) {
    const int count = std::min(kQueryBlock, tokens - row), first = firsts[row], end = ends[row + count - 1];
    const mx::array columns = mx::arange(first, end);
    const bool alike = firsts[row + count - 1] == first && !pattern.bias;
    const bool causal = alike && pattern.sight.causal;
    std::optional<mx::array> mask;
    if (!causal && !(alike && ends[row] == end)) {
      mask = columns >= column_of(std::span(firsts).subspan(row, count)) &&
             columns < column_of(std::span(ends).subspan(row, count));
    }
    if (pattern.bias) {
      const int reach = pattern.bias->shape(1) / 2;
      const mx::array distances = columns - mx::expand_dims(mx::arange(row, row + count), 1);
      const mx::array biases = mx::take(*pattern.bias, mx::where(*mask, distances + reach, mx::array(0)), 1);
      mask = mx::where(*mask, biases, mx::array(-std::numeric_limits<float>::infinity(), biases.dtype()));
    }
    blocks.push_back(merge_heads(mx::fast::scaled_dot_product_attention(
        positions_of(queries, row, count), positions_of(keys, first, end - first),
        positions_of(values, first, end - first), pattern.scale, -1, causal ? "causal" : "", mask)));
  }
  return mx::concatenate(std::move(blocks), 0);
}

mx::array PackedTexts::attend(const mx::array& q, const mx::array& k, const mx::array& v,
                              const TextPattern& pattern) const {
  if (backend_.plain) return attend_plainly(q, k, v, pattern);
  std::vector<mx::array> inputs{q, k, v};
  if (pattern.norms) inputs.insert(inputs.end(), {pattern.norms->queries.gain, pattern.norms->keys.gain});
  if (pattern.bias) inputs.push_back(*pattern.bias);
  return run_on_cpu(
      "TextAttention", std::move(inputs), {q.shape()}, mx::float32,
      [context = backend_.host, starts = starts_, rotations = rotations_of(pattern.rope), dim = pattern.dim,
       heads = q.shape(1) / pattern.dim, kv_heads = k.shape(1) / pattern.dim, scale = pattern.scale,
       sight = pattern.sight, normed = pattern.norms.has_value(), eps = pattern.norms ? pattern.norms->keys.eps : 0,
       reach = pattern.bias ? pattern.bias->shape(1) / 2 : -1, coarse = pattern.coarse](const Buffers& buffers) {
        cpu::run_text_attention(
            context, {heads, kv_heads, dim, *starts, buffers.in(0), buffers.in(1), buffers.in(2), buffers.out(), scale,
                      sight, normed ? buffers.in(3) : nullptr, normed ? buffers.in(4) : nullptr, eps,
                      rotations ? rotations->data() : nullptr,
                      reach >= 0 ? buffers.in(buffers.inputs.size() - 1) : nullptr, reach, coarse});
      })[0];
}

mx::array PackedTexts::means(const mx::array& x, const std::vector<int>& skipped) const {
  const int texts = int(skipped.size()), width = x.shape(1);
  std::vector<int> firsts;
  for (int text = 0; text < texts; ++text) firsts.push_back(starts()[text] + skipped[text]);
  if (backend_.plain) {
    const mx::array rows = mx::arange(x.shape(0));
    const mx::array counted = rows >= column_of(firsts) && rows < column_of(std::span(starts()).subspan(1));
    const mx::array weights = mx::astype(counted, mx::float32);
    const mx::array counts = mx::maximum(mx::sum(weights, 1, true), mx::array(1.0f));
    return mx::astype(mx::matmul(weights, mx::astype(x, mx::float32)) / counts, x.dtype());
  }
  return run_on_cpu("Means", {x}, {{texts, width}}, mx::float32,
                    [threads = backend_.host.threads, starts = starts_, firsts, width](const Buffers& buffers) {
                      cpu::parallel_for(threads, int(firsts.size()), [&](size_t text) {
                        float* mean = buffers.out() + text * width;
                        std::fill_n(mean, width, 0.0f);
                        const int first = firsts[text], end = (*starts)[text + 1];
                        for (int row = first; row < end; ++row) {
                          const float* values = buffers.in(0) + size_t(row) * width;
                          for (int i = 0; i < width; ++i) mean[i] += values[i];
                        }
                        for (int i = 0; i < width; ++i) mean[i] /= float(std::max(1, end - first));
                      });
                    })[0];
}

}  // namespace mi::ops

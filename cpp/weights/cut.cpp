#include "weights/cut.h"

#include <cstring>

namespace mi::weights {
namespace {

// Of each part of a stored row, up to this input.
std::array<size_t, StoredMatrix::kParts> bytes_before(int input, ops::Format format) {
  // A trellis has one scale for the whole row.
  return {cpu::weight_row_bytes(input, format), input ? cpu::scale_row_bytes(input, format) : 0,
          cpu::bias_row_bytes(input, format)};
}

// Some bytes of one part of a row, and where they go in the narrower row.
struct RowPiece {
  size_t part, from, to, bytes;
};

}  // namespace

int Cut::size() const {
  int count = 0;
  for (const Run& run : runs) count += run.count;
  return count;
}

Cut Cut::times(int width) const {
  Cut wide(whole * width, runs);
  for (Run& run : wide.runs) run = {run.first * width, run.count * width};
  return wide;
}

Cut Cut::then(const Cut& next) const {
  Cut both(whole + next.whole, runs);
  for (const Run& run : next.runs) both.runs.push_back({whole + run.first, run.count});
  return both;
}

mx::array Cut::of(const mx::array& values, int axis) const {
  if (is_whole()) return values;
  std::vector<int> places;
  for (const auto [first, count] : runs) {
    for (int i = 0; i < count; ++i) places.push_back(first + i);
  }
  mx::array own = mx::contiguous(mx::take(values, mx::array(places.begin(), {size()}), axis));
  own.eval();
  return own;
}

StoredMatrix Cut::rows_of(const StoredMatrix& matrix) const {
  if (is_whole()) return matrix;
  const auto read = [matrix, cut = *this, kept = size()](int first, int count, StoredMatrix::Places to) {
    for (const int end = first + count; first < end;) {
      int within = first % kept;
      auto run = cut.runs.begin();
      while (within >= run->count) within -= run++->count;
      const int rows = std::min(end - first, run->count - within);
      matrix.read(first / kept * cut.whole + run->first + within, rows, to);
      for (size_t part = 0; part < to.size(); ++part) to[part] += rows * matrix.row_bytes[part];
      first += rows;
    }
  };
  return {matrix.format, matrix.outputs / whole * size(), matrix.inputs, matrix.row_bytes, read};
}

StoredMatrix Cut::columns_of(const StoredMatrix& matrix) const {
  if (is_whole()) return matrix;
  const auto sizes = bytes_before(size(), matrix.format);
  std::vector<RowPiece> pieces;
  for (int done = 0; const auto [first, count] : runs) {
    const auto from = bytes_before(first, matrix.format), to = bytes_before(done, matrix.format),
               bytes = bytes_before(count, matrix.format);
    for (size_t part = 0; part < bytes.size() && bytes[part]; ++part) {
      const bool same = part == 1 && cpu::is_trellis(matrix.format.coding);
      pieces.push_back({part, same ? 0 : from[part], same ? 0 : to[part], bytes[part]});
    }
    done += count;
  }
  const auto read = [matrix, sizes, pieces](int first, int count, StoredMatrix::Places to) {
    std::vector<uint8_t> buffer;
    for (int row = 0; row < count; ++row) {
      const auto found = matrix.locate(first + row, 1);
      const cpu::Rows made = found ? cpu::Rows{} : matrix.rows(first + row, 1, buffer);
      const StoredMatrix::Places places{made.weights, made.scales, made.biases};
      for (const auto [part, from, at, bytes] : pieces) {
        uint8_t* out = to[part] + row * sizes[part] + at;
        if (found) {
          (*found)[part].file->read((*found)[part].offset + from, bytes, out);
        } else {
          std::memcpy(out, places[part] + from, bytes);
        }
      }
    }
  };
  return {matrix.format, matrix.outputs, size(), sizes, read};
}

Cut Shard::cut(int count, const char* what) const {
  if (count % size) throw Indivisible("its ", count, " ", what, " do not divide by ", size);
  return {count, {{count / size * rank, count / size}}};
}

}  // namespace mi::weights

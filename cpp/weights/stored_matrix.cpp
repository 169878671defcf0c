#include "weights/stored_matrix.h"

#include <cstring>
#include <mutex>

#include "base/error.h"

namespace mi::weights {
namespace {

using Places = StoredMatrix::Places;

Places skip(const StoredMatrix& matrix, Places places, size_t rows) {
  for (size_t part = 0; part < places.size(); ++part) places[part] += rows * matrix.row_bytes[part];
  return places;
}

// Calls visit(block, row in it, count, rows done) for the blocks of `size` rows that hold `count` rows from `first` on.
template <class Visit>
void each_block(int first, int count, int size, Visit visit) {
  for (int done = 0, own; done < count; done += own) {
    own = std::min(count - done, size - (first + done) % size);
    visit((first + done) / size, (first + done) % size, own, done);
  }
}

class Transposer {
 public:
  Transposer(const cpu::Kernels& kernels, StoredMatrix source, int rows, ops::Real real)
      : kernels_(kernels), source_(std::move(source)), rows_(rows), real_(real) {}

  void read(int block, int first, int count, uint8_t* to) {
    const auto columns = columns_of(block, count);
    kernels_.narrow(real_, columns->data() + size_t(first) * rows_, size_t(count) * rows_, to);
  }

 private:
  struct Held {
    std::shared_ptr<std::vector<float>> columns;
    int unread = 0;
  };

  // A block is let go once as many columns have been asked for as it has, or when too many are held.
  std::shared_ptr<std::vector<float>> columns_of(int block, int count) {
    const std::lock_guard lock(mutex_);
    if (held_.size() >= kMaxHeld && !held_.contains(block)) held_.erase(held_.begin());
    Held& held = held_[block];
    if (!held.columns) held = {decode(block), source_.inputs};
    const auto columns = held.columns;
    if ((held.unread -= count) <= 0) held_.erase(block);
    return columns;
  }

  std::shared_ptr<std::vector<float>> decode(int block) const {
    const size_t inputs = source_.inputs;
    const auto columns = std::make_shared<std::vector<float>>(inputs * rows_);
    std::vector<uint8_t> buffer;
    const int band = cpu::band_of(source_.format);
    std::vector<float> floats(inputs * band);
    for (int first = 0; first < rows_; first += band) {
      const int count = std::min(band, rows_ - first);
      cpu::decode_rows(kernels_, source_.rows(block * rows_ + first, count, buffer), floats.data());
      for (size_t k = 0; k < inputs; ++k) {
        for (int row = 0; row < count; ++row) (*columns)[k * rows_ + first + row] = floats[row * inputs + k];
      }
    }
    return columns;
  }

  static constexpr size_t kMaxHeld = 4;
  const cpu::Kernels& kernels_;
  StoredMatrix source_;
  int rows_;
  ops::Real real_;
  std::mutex mutex_;
  std::map<int, Held> held_;
};

}  // namespace

StoredMatrix StoredMatrix::of(ops::Format format, int outputs, int inputs, std::vector<StoredTensor> parts) {
  std::array<size_t, kParts> sizes{};
  for (size_t i = 0; i < parts.size(); ++i) sizes[i] = parts[i].bytes / outputs;
  const auto locate = [sizes, parts = std::make_shared<std::vector<StoredTensor>>(std::move(parts))](int first, int) {
    Locations found;
    for (size_t i = 0; i < parts->size(); ++i)
      found[i] = {(*parts)[i].file.get(), (*parts)[i].offset + first * sizes[i]};
    return found;
  };
  const auto read = [sizes, locate](int first, int count, Places to) {
    const Locations found = locate(first, count);
    for (size_t i = 0; i < kParts && found[i].file; ++i) found[i].file->read(found[i].offset, count * sizes[i], to[i]);
  };
  return {format, outputs, inputs, sizes, read, locate};
}

StoredMatrix StoredMatrix::join(std::vector<StoredMatrix> matrices, const std::string& what) {
  StoredMatrix whole = matrices.front();
  for (const StoredMatrix& matrix : matrices) {
    if (matrix.format != whole.format)
      throw Error(Code::unsupported, what, " are not all stored in one format. Quantize them alike.");
  }
  whole.outputs *= int(matrices.size());
  const auto all = std::make_shared<std::vector<StoredMatrix>>(std::move(matrices));
  whole.locate = [all, rows = all->front().outputs](int first, int count) {
    return first % rows + count <= rows ? (*all)[first / rows].locate(first % rows, count) : std::nullopt;
  };
  whole.read = [all](int first, int count, Places to) {
    each_block(first, count, all->front().outputs, [&](int block, int row, int own, int done) {
      (*all)[block].read(row, own, skip(all->front(), to, done));
    });
  };
  return whole;
}

StoredMatrix StoredMatrix::pick(int count, RowMap source_of) const {
  const auto locate_picked = [whole = locate, source_of](int first, int wanted) -> std::optional<Locations> {
    for (int i = 1; i < wanted; ++i) {
      if (source_of(first + i) != source_of(first) + i) return std::nullopt;
    }
    return whole(source_of(first), wanted);
  };
  return {format,
          count,
          inputs,
          row_bytes,
          [source = *this, source_of](int first, int wanted, Places to) {
            int low = source_of(first), high = low;
            bool consecutive = true;
            for (int i = 1; i < wanted; ++i) {
              const int row = source_of(first + i);
              consecutive &= row == high + 1;
              low = std::min(low, row);
              high = std::max(high, row);
            }
            if (consecutive) return source.read(low, wanted, to);
            if (cpu::band_of(source.format) > cpu::kPanel)
              throw Error(Code::unsupported,
                          "This model reorders the rows of a trellis on axis 0. Convert it on axis 1.");
            std::vector<uint8_t> buffer;
            const cpu::Rows span = source.rows(low, high + 1 - low, buffer);
            for (int i = 0; i < wanted; ++i) {
              const Places from = skip(source, {span.weights, span.scales, span.biases}, source_of(first + i) - low);
              for (size_t part = 0; part < kParts; ++part)
                std::memcpy(skip(source, to, i)[part], from[part], source.row_bytes[part]);
            }
          },
          locate_picked};
}

StoredMatrix StoredMatrix::transposed(const cpu::Kernels& kernels, int rows) const {
  const size_t size = rows * cpu::size_of(format.real);
  const auto transposer = std::make_shared<Transposer>(kernels, *this, rows, format.real);
  return {{.real = format.real},
          outputs / rows * inputs,
          rows,
          {size},
          [transposer, size, columns = inputs](int first, int count, Places to) {
            each_block(first, count, columns, [&](int block, int row, int own, int done) {
              transposer->read(block, row, own, to[0] + done * size);
            });
          }};
}

StoredMatrix StoredMatrix::padded(int rows) const {
  const int whole = round_up(rows, cpu::kPanel);
  if (whole == rows) return *this;
  return pick(outputs / rows * whole, [=](int row) { return row / whole * rows + std::min(row % whole, rows - 1); });
}

StoredMatrix StoredMatrix::widened(int width) const {
  const size_t old = row_bytes[0], size = width * cpu::size_of(format.real);
  return {format, outputs, width, {size}, [narrow = read, old, size](int first, int count, Places to) {
            narrow(first, count, to);
            for (size_t row = count; row-- > 0;) {
              std::memmove(to[0] + row * size, to[0] + row * old, old);
              std::memset(to[0] + row * size + old, 0, size - old);
            }
          }};
}

cpu::Rows StoredMatrix::rows(int first, int count, std::vector<uint8_t>& buffer) const {
  if (buffer.size() < bytes(count)) buffer.resize(bytes(count));
  const Places places{buffer.data(), buffer.data() + count * row_bytes[0],
                      buffer.data() + count * (row_bytes[0] + row_bytes[1])};
  read(first, count, places);
  return {count, inputs, format, places[0], places[1], places[2]};
}

cpu::Rows StoredMatrix::rows(int first, int count, Block& buffer) const {
  // One huge page at least: a transfer costs more for each page that it touches.
  uint8_t* room = buffer.reserve<uint8_t>(std::max(Block::kHugePage, bytes(count) + kParts * File::room_for(0)));
  const auto found = locate(first, count);
  Places places{};
  for (size_t i = 0; i < kParts && row_bytes[i]; room += File::room_for(count * row_bytes[i++]))
    places[i] = found ? (*found)[i].file->read_within((*found)[i].offset, count * row_bytes[i], room) : room;
  if (!found) read(first, count, places);
  return {count, inputs, format, places[0], places[1], places[2]};
}

}  // namespace mi::weights

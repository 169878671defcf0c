#include "weights/matrix_writer.h"

namespace mi::weights {
namespace {

using Sizes = std::array<size_t, StoredMatrix::kParts>;

void declare_parts(TensorWriter& writer, const Origin& origin, ops::Format format, const Sizes& sizes) {
  const mx::Dtype real = ops::dtype_of(format.real);
  const bool trellis = cpu::is_trellis(format.coding);
  const mx::Dtype scales = trellis ? mx::float16 : cpu::is_microscaled(format.coding) ? mx::uint8 : real;
  const mx::Dtype dtypes[] = {format.bits ? mx::uint32 : real, scales, real};
  for (size_t part = 0; part < sizes.size() && sizes[part]; ++part) {
    mx::Shape shape = origin.rows;
    if (part == 0 || !trellis) shape.push_back(int(sizes[part] / mx::size_of(dtypes[part])));
    writer.declare(origin.module + kPartNames[part], dtypes[part], shape);
  }
}

void write_rows(const TensorWriter& writer, const Origin& origin, const Sizes& sizes, int first,
                const cpu::Rows& rows) {
  for (int row = 0, count; row < rows.count; row += count) {
    const int place = origin.place_of(first + row);
    for (count = 1; place >= 0 && row + count < rows.count && origin.place_of(first + row + count) == place + count;)
      ++count;
    const cpu::Rows run = cpu::part_of(rows, row, count);
    const uint8_t* const parts[] = {run.weights, run.scales, run.biases};
    for (size_t part = 0; place >= 0 && part < sizes.size() && sizes[part]; ++part)
      writer.write(origin.module + kPartNames[part], place * sizes[part], parts[part], count * sizes[part]);
  }
}

}  // namespace

Transfer::Sink write_module(std::shared_ptr<TensorWriter> writer, const cpu::Kernels& kernels, const Origin& origin,
                            int inputs, ops::Format format) {
  const Sizes sizes{cpu::weight_row_bytes(inputs, format), cpu::scale_row_bytes(inputs, format),
                    cpu::bias_row_bytes(inputs, format)};
  declare_parts(*writer, origin, format, sizes);
  return [=, &kernels](int first, const cpu::Rows& band, const float* importance) {
    if (band.format.bits || !format.bits) return write_rows(*writer, origin, sizes, first, band);
    std::vector<uint8_t> buffer;
    for (int row = 0; row < band.count; row += cpu::kPanel) {
      const cpu::Rows coded = cpu::rows_in(buffer, std::min(cpu::kPanel, band.count - row), inputs, format);
      cpu::quantize_rows(kernels, cpu::part_of(band, row, coded.count), importance, coded);
      write_rows(*writer, origin, sizes, first + row, coded);
    }
  };
}

}  // namespace mi::weights

#include "ops/matrix.h"

#include <cstring>

#include "ops/primitive.h"

namespace mi::ops {

mx::Dtype dtype_of(Real real) {
  return real == Real::f32 ? mx::float32 : real == Real::f16 ? mx::float16 : mx::bfloat16;
}

std::optional<Real> real_of(mx::Dtype dtype) {
  for (const Real real : {Real::f32, Real::f16, Real::bf16}) {
    if (dtype_of(real) == dtype) return real;
  }
  return std::nullopt;
}

mx::array quantized_matmul(const mx::array& x, const mx::array& weights, const mx::array& scales,
                           const mx::array& biases, bool transpose, int group, int bits, mx::StreamOrDevice s) {
  const mx::array product = mx::quantized_matmul(x, weights, scales, biases, transpose, group, bits, "affine", s);
  if (!transpose || x.shape(-1) != group) return product;
  const mx::array floats = mx::dequantize(weights, scales, biases, group, bits, "affine", {}, product.dtype(), s);
  return mx::matmul(x, mx::swapaxes(floats, -1, -2, s), s);
}

mx::array to_device(const Backend& backend, const mx::array& host) {
  const mx::Dtype dtype = real_of(host.dtype()) ? backend.dtype : host.dtype();
  mx::array moved = mx::astype(host, dtype);
  // What the host wrote is in managed memory, which CUDA pages in on demand. An op's output is on the card.
  if (backend.device_name() == "cuda") moved = mx::add(moved, mx::array(0, dtype));
  mx::eval(moved);
  return moved;
}

Matrix::Matrix(const Backend& backend, int outputs, int inputs, Format stored, int bits, int group)
    : backend_(backend), packed_{outputs, inputs, stored} {
  // A GPU computes in the type of the scales, so there they must be that of the activations.
  if (bits) packed_.format = {bits, group, backend.is_gpu() ? *real_of(backend.dtype) : Real::f16, stored.coarse_span};
}

size_t Matrix::bytes() const {
  if (!backend_.plain) return packed_.bytes();
  const Format held{format().bits, format().group, *real_of(backend_.dtype)};
  return outputs() * (cpu::weight_row_bytes(inputs(), held) + 2 * cpu::scale_row_bytes(inputs(), held));
}

void Matrix::place(const std::vector<Matrix*>& matrices) {
  if (matrices.empty() || matrices.front()->backend_.plain) return;
  size_t bytes = 0;
  for (const Matrix* matrix : matrices) bytes += matrix->bytes();
  const auto memory = std::make_shared<Block>(bytes);
  uint8_t* next = memory->data();
  for (Matrix* matrix : matrices) {
    matrix->memory_ = memory;
    matrix->packed_.data = next;
    next += matrix->bytes();
  }
}

void Matrix::begin_fill() {
  if (!backend_.plain) return;
  backend_.require_memory(2 * bytes(), "Loading a weight", "Dispose of other models, or use a smaller one.");
  const auto [bits, group, real, coarse_span] = format();
  if (bits) {
    arrays_ = {allocate({outputs(), inputs() * bits / 32}, mx::uint32),
               allocate({outputs(), inputs() / group}, dtype_of(real)),
               allocate({outputs(), inputs() / group}, dtype_of(real))};
  } else {
    arrays_ = {allocate({outputs(), inputs()}, dtype_of(real))};
  }
  for (mx::array& array : arrays_) array_data_.push_back(array.data<uint8_t>());
}

void Matrix::fill(int panel, const cpu::Rows& rows, const float* importance) {
  const cpu::Kernels& kernels = *backend_.host.kernels;
  if (!backend_.plain) {
    return cpu::pack_panel(kernels, rows, format(), importance, packed_.data + panel * packed_.panel_bytes());
  }
  const size_t first = size_t(panel) * cpu::kPanel;
  const size_t weight_bytes = cpu::weight_row_bytes(inputs(), format());
  const size_t scale_bytes = cpu::scale_row_bytes(inputs(), format());
  cpu::Rows out{rows.count, inputs(), format(), array_data_[0] + first * weight_bytes};
  if (format().bits) {
    out.scales = array_data_[1] + first * scale_bytes;
    out.biases = array_data_[2] + first * scale_bytes;
    if (!rows.format.bits) return cpu::quantize_rows(kernels, rows, importance, out);
    std::memcpy(out.scales, rows.scales, rows.count * scale_bytes);
    std::memcpy(out.biases, rows.biases, rows.count * scale_bytes);
  }
  std::memcpy(out.weights, rows.weights, rows.count * weight_bytes);
}

void Matrix::end_fill() {
  for (mx::array& array : arrays_) array = to_device(backend_, array);
  array_data_.clear();
}

mx::array Matrix::multiply(const mx::array& x) const {
  const auto& w = arrays_;
  if (!format().bits) return mx::matmul(x, mx::transpose(w[0]));
  return ops::quantized_matmul(x, w[0], w[1], w[2], true, format().group, format().bits, {});
}

mx::array Matrix::look_up(const mx::array& ids) const {
  const auto rows = [&](int part) { return mx::take(arrays_[part], ids, 0); };
  return format().bits ? mx::dequantize(rows(0), rows(1), rows(2), format().group, format().bits) : rows(0);
}

mx::array Matrix::multiply_blocks(const mx::array& x, const mx::array& blocks, int rows, bool sorted) const {
  const auto part = [&](int index) { return mx::unflatten(arrays_[index], 0, {-1, rows}); };
  if (!format().bits) return mx::gather_mm(x, mx::swapaxes(part(0), 1, 2), std::nullopt, blocks, sorted);
  return mx::gather_qmm(x, part(0), part(1), part(2), std::nullopt, blocks, true, format().group, format().bits,
                        "affine", std::nullopt, sorted);
}

}  // namespace mi::ops

#include "tensor/operations.h"

#include <climits>
#include <cmath>
#include <map>

#include "base/error.h"
#include "ops/linear.h"
#include "weights/safetensors.h"

namespace mi::tensor {
namespace {

using Arrays = std::vector<mx::array>;

constexpr std::pair<const char*, mx::Dtype> kDtypes[] = {
    {"float32", mx::float32}, {"float16", mx::float16}, {"bfloat16", mx::bfloat16}, {"int32", mx::int32},
    {"uint32", mx::uint32},   {"uint8", mx::uint8},     {"bool", mx::bool_}};

struct Call {
  const Operation& operation;
  const Arrays& in;
  mx::Stream s;

  bool has(size_t index) const { return !operation.settings.at(index).empty(); }
  double number(size_t index) const { return operation.settings.at(index).at(0); }
  float real(size_t index) const { return float(number(index)); }
  int integer(size_t index) const { return int(number(index)); }
  bool flag(size_t index) const { return number(index) != 0; }
  std::vector<int> list(size_t index) const {
    return {operation.settings.at(index).begin(), operation.settings[index].end()};
  }
  mx::Shape shape(size_t index) const {
    return {operation.settings.at(index).begin(), operation.settings[index].end()};
  }
  std::optional<mx::array> input(size_t index, bool present = true) const {
    return present && index < in.size() ? std::optional(in[index]) : std::nullopt;
  }

  // The second tensor, or a number. As in MLX, a number takes the tensor's type if it fits it.
  mx::array operand() const {
    if (in.size() > 1) return in[1];
    const double value = number(0);
    const mx::Dtype dtype = in[0].dtype() == mx::bool_ ? mx::int32 : in[0].dtype();
    if (mx::issubdtype(dtype, mx::floating)) return mx::array(float(value), dtype);
    const mx::iinfo range(dtype);
    const bool fits = value == std::floor(value) && value >= double(range.min) && value <= double(range.max);
    return fits ? mx::array(int64_t(value), dtype) : mx::array(float(value));
  }

  // MLX divides by the extents in the operations that call this.
  const Call& filled() const {
    for (const mx::array& x : in) {
      if (x.size() == 0 || x.ndim() == 0) throw std::invalid_argument("each tensor needs an axis and a value.");
    }
    return *this;
  }
};

using Build = mx::array (*)(const Call&);

const std::map<std::string, Build>& builders() {
  static const auto* table = new std::map<std::string, Build>{
      {"add", [](const Call& c) { return mx::add(c.in[0], c.operand(), c.s); }},
      {"sub", [](const Call& c) { return mx::subtract(c.in[0], c.operand(), c.s); }},
      {"mul", [](const Call& c) { return mx::multiply(c.in[0], c.operand(), c.s); }},
      {"div", [](const Call& c) { return mx::divide(c.in[0], c.operand(), c.s); }},
      {"exp", [](const Call& c) { return mx::exp(c.in[0], c.s); }},
      {"log", [](const Call& c) { return mx::log(c.in[0], c.s); }},
      {"sqrt", [](const Call& c) { return mx::sqrt(c.in[0], c.s); }},
      {"matmul", [](const Call& c) { return mx::matmul(c.in[0], c.in[1], c.s); }},
      {"sum", [](const Call& c) { return mx::sum(c.in[0], c.list(0), c.flag(1), c.s); }},
      {"mean", [](const Call& c) { return mx::mean(c.in[0], c.list(0), c.flag(1), c.s); }},
      {"max", [](const Call& c) { return mx::max(c.in[0], c.list(0), c.flag(1), c.s); }},
      {"softmax", [](const Call& c) { return mx::softmax(c.in[0], c.list(0), true, c.s); }},
      {"argmax",
       [](const Call& c) {
         return c.has(0) ? mx::argmax(c.in[0], c.integer(0), false, c.s) : mx::argmax(c.in[0], c.s);
       }},
      {"reshape", [](const Call& c) { return mx::reshape(c.in[0], c.shape(0), c.s); }},
      {"transpose", [](const Call& c) { return mx::transpose(c.in[0], c.list(0), c.s); }},
      {"slice", [](const Call& c) { return mx::slice(c.in[0], c.shape(0), c.shape(1), c.shape(2), c.s); }},
      {"concat", [](const Call& c) { return mx::concatenate(c.in, c.integer(0), c.s); }},
      {"take",
       [](const Call& c) {
         return c.has(0) ? mx::take(c.in[0], c.in[1], c.integer(0), c.s) : mx::take(c.in[0], c.in[1], c.s);
       }},
      {"topk", [](const Call& c) { return mx::topk(c.filled().in[0], c.integer(0), c.integer(1), c.s); }},
      {"astype", [](const Call& c) { return mx::astype(c.in[0], dtype_named(c.operation.dtype), c.s); }},
      {"rmsNorm", [](const Call& c) { return mx::fast::rms_norm(c.filled().in[0], c.input(1), c.real(0), c.s); }},
      {"layerNorm",
       [](const Call& c) {
         const bool weighted = c.flag(1);
         return mx::fast::layer_norm(c.filled().in[0], c.input(1, weighted), c.input(1 + weighted), c.real(0), c.s);
       }},
      {"rope",
       [](const Call& c) {
         const auto base = c.has(2) ? std::optional(c.real(2)) : std::nullopt;
         return mx::fast::rope(c.filled().in[0], c.integer(0), c.flag(1), base, c.real(3), c.integer(4), c.input(1),
                               c.s);
       }},
      {"attention",
       [](const Call& c) {
         return mx::fast::scaled_dot_product_attention(c.filled().in[0], c.in[1], c.in[2], c.real(0), -1,
                                                       c.flag(1) ? "causal" : "", c.input(3), {}, false, c.s);
       }},
      {"dequantize",
       [](const Call& c) {
         return mx::dequantize(c.filled().in[0], c.in[1], c.in[2], c.integer(0), c.integer(1), "affine", {}, {}, c.s);
       }},
      {"quantizedMatmul",
       [](const Call& c) {
         // MLX checks the other axes, and would read past the end of scales that have too few rows.
         if (c.in[1].ndim() < 2 || c.in[2].ndim() < 2 || c.in[1].shape(-2) != c.in[2].shape(-2)) {
           throw std::invalid_argument("the weights and the scales must be matrices with the same number of rows.");
         }
         return ops::quantized_matmul(c.filled().in[0], c.in[1], c.in[2], c.in[3], c.flag(0), c.integer(1),
                                      c.integer(2), c.s);
       }},
  };
  return *table;
}

Arrays build(const Call& c) {
  if (c.operation.name != "quantize") return {builders().at(c.operation.name)(c)};
  return mx::quantize(c.filled().in[0], c.integer(0), c.integer(1), "affine", {}, c.s);
}

}  // namespace

std::string name_of(mx::Dtype dtype) {
  for (const auto& [name, known] : kDtypes) {
    if (dtype == known) return name;
  }
  throw std::invalid_argument(join("the result would be ", dtype, ". Convert the tensors to one type with astype."));
}

mx::Dtype dtype_named(const std::string& name) {
  for (const auto& [known, dtype] : kDtypes) {
    if (name == known) return dtype;
  }
  throw Error(Code::invalid_argument, "There is no dtype \"", name, "\".");
}

Arrays Operation::apply(const Arrays& inputs, mx::Stream stream) const {
  try {
    Arrays results = build({*this, inputs, stream});
    for (const mx::array& result : results) {
      name_of(result.dtype());
      double count = 1;
      for (const int extent : result.shape()) {
        if (extent < 0) throw std::invalid_argument("an extent overflows MLX's 32-bit arithmetic.");
        count *= std::max(extent, 1);
      }
      if (count > INT_MAX)
        throw std::invalid_argument(join("the result would be over the limit of ", INT_MAX, " values."));
    }
    return results;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    std::string shapes;
    for (const mx::array& x : inputs)
      shapes += join(shapes.empty() ? "" : " and ", x.dtype(), weights::describe(x.shape()));
    throw Error(Code::invalid_argument, "Tensor.", name, " cannot take ", shapes, ": ", error.what());
  }
}

void Operation::check_values(const Arrays& inputs) const {
  if (name != "take" || inputs[1].size() == 0) return;
  const auto extent = int64_t(settings[0].empty() ? inputs[0].size() : inputs[0].shape(int(settings[0][0])));
  for (const mx::array& extreme : {mx::min(inputs[1]), mx::max(inputs[1])}) {
    const auto index = mx::astype(extreme, mx::int64).item<int64_t>();
    if (index >= -extent && index < extent) continue;
    throw Error(Code::invalid_argument, "Tensor.take was given the index ", index, ", but there are only ", extent,
                " entries to take from.");
  }
}

}  // namespace mi::tensor

// Each format from its tensors to its products, against the gguf package, MLX, and a trellis decoded by NumPy.

#include "weights/formats.h"

#include <cmath>
#include <filesystem>

#include "matrices.h"
#include "ops/attention.h"
#include "weights/loader.h"
#include "weights/tensor_writer.h"

namespace mi::test::formats_test {

using ops::Coding;
using Arrays = std::map<std::string, mx::array>;

const char* const kGgufTypes[] = {"Q4_0", "Q4_1", "Q5_0", "Q5_1",   "Q8_0",   "Q2_K", "Q3_K",
                                  "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"};

std::string as_text(const char* text) { return text; }

weights::StoredTensors on_disk(Arrays arrays) {
  for (auto& [name, array] : arrays) mx::eval(array = mx::contiguous(array));
  const auto path = std::filesystem::temp_directory_path() / join("mlx-inference-", std::random_device()());
  weights::write_safetensors(path, arrays);
  const auto tensors = weights::open_safetensors(path);
  std::filesystem::remove(path);
  return tensors;
}

weights::StoredTensors as_gguf(const mx::array& bytes, const std::string& type, const mx::Shape& shape) {
  auto tensors = on_disk({{"w.weight", bytes}});
  weights::StoredTensor& tensor = tensors.at("w.weight");
  tensor.dtype_name = type;
  tensor.dtype.reset();
  tensor.shape = shape;
  return tensors;
}

weights::StoredMatrix take(const weights::StoredTensors& stored, const std::string& quantization, int outputs,
                           int inputs) {
  weights::Tensors tensors(stored);
  const weights::StoredPrecisions precisions(
      Json::parse(join("{\"quantization\": ", quantization, '}'), "config.json"));
  const auto matrix = weights::take_matrix(tensors, precisions, "w", "w", {outputs}, inputs);
  CHECK(!tensors.first_unused());
  return matrix;
}

std::shared_ptr<ops::Matrix> load(const ops::Backend& backend, const weights::StoredMatrix& stored,
                                  weights::Precision target = {}) {
  backend.activate();
  const auto matrix = std::make_shared<ops::Matrix>(backend, stored.outputs, stored.inputs, stored.format, target.bits,
                                                    target.group, target.mode);
  ops::Matrix::place({matrix.get()});
  Digest digest;
  for (weights::Transfer transfer(matrix, stored, {}, {}); !transfer.done();) transfer.advance(backend, 1, digest);
  return matrix;
}

// A matrix of the fixture's blocks, drawn at random: its bytes, and its weights.
std::pair<mx::array, mx::array> draw_blocks(const std::string& name, int rows, int columns) {
  twin().activate();
  const auto fixture = weights::open_safetensors("test/fixtures/blocks/blocks.safetensors");
  const mx::array bytes = fixture.at(name).read(), values = fixture.at(name + ".weights").read();
  std::mt19937 random(1);
  std::vector<int> picks(rows * columns / values.shape(1));
  for (int& pick : picks) pick = int(random() % values.shape(0));
  const auto draw = [&](const mx::array& blocks) {
    return mx::reshape(mx::take(blocks, mx::array(picks.begin(), {int(picks.size())}), 0), {rows, -1});
  };
  return {draw(bytes), draw(values)};
}

// Rounding a group of 32 to 8 bits costs its range, at most 6 deviations, over 255 * sqrt(12).
constexpr double kEightBits = 0.007;

void check_matrix(const weights::StoredMatrix& stored, const mx::array& reference, bool twin_is_exact) {
  twin().activate();
  std::mt19937 random(2);
  const int outputs = stored.outputs, all = 20;
  const mx::array x = whole_values(random, all, stored.inputs), rough = random_values(random, {all, stored.inputs});
  const auto weights = floats_of(reference);
  const auto part = [&](const std::vector<float>& rows, int first, int count) {
    return std::vector(rows.begin() + first * outputs, rows.begin() + (first + count) * outputs);
  };
  for (ops::Backend backend : all_backends()) {
    const auto matrix = load(backend, stored);
    const double allowed = backend.is_gpu() ? 0x1p-6 : 2e-6;
    const auto held = weights_of(backend, matrix);
    CHECK(relative_error(held, weights) < allowed + (backend.plain && !twin_is_exact ? kEightBits : 0),
          name_of(backend));
    twin().activate();
    const auto expected = floats_of(mx::matmul(x, mx::transpose(mx::array(held.begin(), reference.shape()))));
    const double error = relative_error(project(backend, matrix, x), expected);
    CHECK(error < allowed, name_of(backend), ' ', error);
    if (backend.plain) continue;

    CHECK(matrix->bytes() <= stored.bytes(round_up(outputs, cpu::kPanel)) + 96 * matrix->packed().panels());
    const auto whole = project(backend, matrix, rough);
    for (int rows = 1; rows <= 7; ++rows) {
      backend.host.threads = 1 + rows % 2;
      CHECK(project(backend, matrix, ops::rows_of(rough, rows, rows)) == part(whole, rows, rows), name_of(backend), ' ',
            rows);
    }
  }
  std::vector<uint8_t> buffer;
  std::vector<float> decoded(weights.size());
  const int band = std::min(outputs, cpu::band_of(stored.format));
  cpu::decode_rows(*twin().host.kernels, stored.rows(0, band, buffer), decoded.data());
  decoded.resize(size_t(band) * stored.inputs);
  CHECK(relative_error(decoded, {weights.begin(), weights.begin() + decoded.size()}) < 2e-6);
}

const bool gguf = add_tests("formats: GGUF's blocks", kGgufTypes, as_text, [](const std::string& type) {
  const int inputs = type.ends_with('K') || type == "IQ4_XS" ? 512 : 352;
  const auto [bytes, values] = draw_blocks(type, 45, inputs);
  const auto stored = take(as_gguf(bytes, type, {45, inputs}), "null", 45, inputs);
  check_matrix(stored, values, type != "Q2_K" && type != "Q3_K" && type != "Q6_K");
  for (const auto& backend : kernel_backends(1))
    CHECK(weights_of(backend, load(backend, stored)) == floats_of(values), name_of(backend));
});

const bool extremes =
    add_tests("formats: extreme blocks and inputs do not overflow", kGgufTypes, as_text, [](const std::string& type) {
      const auto& block = *std::ranges::find(cpu::kBlockTypes, type, &cpu::BlockType::name);
      std::vector<uint8_t> bytes;
      // Every code is the least, the greatest, or at an end of a table.
      for (const uint8_t fill : {0x00, 0xFF, 0x77, 0x80, 0x7F}) {
        for (int k = 0; k < 256; k += block.weights) {
          uint8_t* own = &*bytes.insert(bytes.end(), block.bytes, fill);
          std::fill_n(own + block.halves.at, 2 * block.halves.count, 0x2C);
          std::fill_n(own + block.smalls.at, block.smalls.count, 0x7B);
        }
      }
      const auto stored =
          take(as_gguf(mx::array(bytes.begin(), {int(bytes.size())}, mx::uint8), type, {5, 256}), "null", 5, 256);
      for (const auto& backend : kernel_backends(1)) {
        const auto matrix = load(backend, stored);
        const auto weights = weights_of(backend, matrix);
        for (const float sign : {1.0f, -1.0f}) {
          std::vector<float> expected(5);
          for (size_t i = 0; i < weights.size(); ++i) expected[i / 256] += sign * weights[i];
          CHECK(relative_error(project(backend, matrix, mx::full({1, 256}, sign)), expected) < 1e-5, name_of(backend));
        }
      }
    });

const bool microscaled =
    add_tests("formats: MLX's modes", std::array{"mxfp4", "mxfp8", "nvfp4"}, as_text, [](const std::string& mode) {
      twin().activate();
      std::mt19937 random(3);
      // Groups of many sizes, down to the denormal scales of nvfp4.
      const mx::array sizes = mx::repeat(mx::exp(random_values(random, {45, 22}, 1.5f)), 16, 1);
      const auto parts = mx::quantize(random_values(random, {45, 352}, 0.1f) * sizes, {}, {}, mode);
      const mx::array values = mx::dequantize(parts[0], parts[1], {}, {}, {}, mode, {}, mx::float32);
      const auto tensors = on_disk({{"w.weight", parts[0]}, {"w.scales", parts[1]}});
      check_matrix(take(tensors, join(R"({"bits": 8, "group_size": 64, "w": {"mode": ")", mode, "\"}}"), 45, 352),
                   values, true);
      if (mode != "mxfp4") return;
      twin().activate();
      const mx::array blocks = mx::reshape(mx::view(parts[0], mx::uint8), {45, 11, 16});
      check_matrix(
          take(on_disk({{"w_blocks", blocks}, {"w_scales", parts[1]}}), R"({"quant_method": "mxfp4"})", 45, 352),
          values, true);
    });

std::string trellis_entry(int bits, int axis) {
  return join(R"({"w": {"mode": "trellis", "group_size": 256, "bits": )", bits,
              R"(, "trellis": {"L": 12, "code": "1mad", "axis": )", axis, "}}}");
}

const bool trellises = add_tests(
    "formats: the trellis, on either axis", std::array{2, 3, 4}, [](int bits) { return bits; },
    [](int bits) {
      for (const int axis : {0, 1}) {
        const int rows = axis ? 45 : bits == 3 ? 32 : 288, columns = bits == 3 ? 1024 : axis ? 512 : 256;
        const auto [bytes, values] = draw_blocks(join("trellis", bits), rows, columns);
        std::mt19937 random(4);
        const mx::array scales = mx::astype(random_values(random, {rows}), mx::float16);
        const mx::array weights = values * mx::expand_dims(mx::astype(scales, mx::float32), 1);
        const auto check = [&](const mx::array& words) {
          const auto stored = take(on_disk({{"w.weight", words}, {"w.scales", scales}}), trellis_entry(bits, axis),
                                   axis ? rows : columns, axis ? columns : rows);
          check_matrix(stored, axis ? weights : mx::transpose(weights), false);
          twin().activate();
        };
        const mx::array words = mx::view(bytes, mx::uint32);
        check(words);
        if (bits == 3 && !axis) check(mx::swapaxes(mx::reshape(words, {rows, -1, 48}), 0, 1));
      }
    });

TEST("formats: what cannot be read is refused by name") {
  twin().activate();
  const mx::array bytes = mx::zeros({2, 144}, mx::uint8);
  const auto refusal = [](Code code, const weights::StoredTensors& tensors, const std::string& entry, int outputs,
                          int inputs) { return error_of(code, [&] { take(tensors, entry, outputs, inputs); }); };
  CHECK(contains(refusal(Code::unsupported, as_gguf(bytes, "IQ2_XS", {2, 256}), "null", 2, 256), "IQ2_XS"));
  CHECK(contains(refusal(Code::invalid_model, as_gguf(bytes, "Q6_K", {2, 256}), "null", 2, 256), "288 bytes"));
  CHECK(contains(refusal(Code::invalid_model, as_gguf(bytes, "Q4_K", {2, 288}), "null", 2, 288), "whole blocks"));
  CHECK(contains(refusal(Code::invalid_model, as_gguf(bytes, "Q4_K", {2, 256}), "null", 1, 512), "shape"));

  const auto coded =
      on_disk({{"w.weight", mx::zeros({32, 24}, mx::uint32)}, {"w.scales", mx::zeros({32}, mx::float16)}});
  const auto unsupported = [&](const std::string& entry) { return refusal(Code::unsupported, coded, entry, 32, 256); };
  CHECK(contains(unsupported(R"({"mode": "nf4"})"), "nf4"));
  CHECK(contains(unsupported(R"({"mode": "mxfp4", "group_size": 64})"), "groups of 32"));
  CHECK(contains(unsupported(trellis_entry(5, 1)), "5 bits"));
  CHECK(contains(unsupported(R"({"mode": "trellis", "trellis": {"L": 16, "axis": 1}})"), "L 16"));
  CHECK(contains(refusal(Code::invalid_model, coded, trellis_entry(4, 1), 32, 256), "shape"));
  CHECK(contains(refusal(Code::invalid_model, coded, trellis_entry(3, 0), 32, 256), "whole groups"));
  const auto transposed = take(coded, trellis_entry(3, 0), 256, 32);
  for (const auto& rows :
       {transposed.pick(128, std::identity()), transposed.pick(256, [](int row) { return 255 - row; })})
    CHECK(contains(error_of(Code::unsupported, [&] { load(twin(), rows); }), "axis 0"));

  CHECK(contains(error_of(Code::invalid_argument, [] { weights::wanted_precision("nvfp4", 4, 0); }), "nvfp4"));
  CHECK(contains(error_of(Code::invalid_argument, [] { weights::wanted_precision("trellis", 8, 0); }), "2, 3 or 4"));
  CHECK(contains(error_of(Code::invalid_argument, [] { weights::wanted_precision("mxfp4", 4, 64); }), "groups of 32"));
}

// The weights that the floats are quantized to.
std::vector<float> encoded(const ops::Backend& backend, const mx::array& floats, const char* mode, int bits) {
  twin().activate();
  weights::Loader loader(backend, {}, on_disk({{"w.weight", floats}}), weights::wanted_precision(mode, bits, 0));
  const auto matrix = loader.matrix("w", floats.shape(0), floats.shape(1));
  loader.refuse_unused();
  CHECK(weights::name_of(matrix->format().coding) == std::string(mode));
  loader.allocate();
  while (loader.read_slice()) continue;
  return weights_of(backend, matrix);
}

TEST("encoders: mxfp4 errs less than MLX's quantizer, and MLX reads it") {
  twin().activate();
  std::mt19937 random(5);
  const mx::array floats = random_values(random, {45, 352}, 0.05f);
  const auto parts = mx::quantize(floats, {}, {}, "mxfp4");
  const auto exact = floats_of(floats), stock = floats_of(mx::dequantize(parts[0], parts[1], {}, {}, {}, "mxfp4"));
  const auto ours = encoded(twin(), floats, "mxfp4", 4);
  CHECK(relative_error(ours, exact) < relative_error(stock, exact), relative_error(ours, exact), ' ',
        relative_error(stock, exact));
  for (const auto& backend : kernel_backends(1)) CHECK(encoded(backend, floats, "mxfp4", 4) == ours, name_of(backend));
}

TEST("encoders: the trellis beats any scalar quantizer of normal weights, on either axis") {
  std::mt19937 random(6);
  // The least mean squared errors, after Lloyd and Max, are 0.1175, 0.0345 and 0.0095; and 4^-bits for any code.
  for (const int bits : {2, 3, 4}) {
    for (const mx::Shape& shape : {mx::Shape{8, 512}, {256, 32}}) {
      const mx::array floats = random_values(random, shape, 0.05f);
      for (const auto& backend : kernel_backends(1)) {
        const double error = std::pow(relative_error(encoded(backend, floats, "trellis", bits), floats_of(floats)), 2);
        CHECK(error < 1.45 * std::pow(4, -bits), name_of(backend), ' ', bits, ": ", error * std::pow(4, bits));
      }
    }
  }
}

TEST("encoders: zeros stay zeros, and a NaN is not hidden") {
  std::vector<float> values(2 * 256, 0);
  values[300] = NAN;
  for (const char* mode : {"mxfp4", "trellis"}) {
    const auto ours = encoded(kernel_backends(1)[0], mx::array(values.begin(), {2, 256}), mode, 4);
    CHECK(std::equal(ours.begin(), ours.begin() + 256, values.begin()) && !std::isfinite(ours[300]), mode);
  }
}

TEST("encoders: the twins hold the same trellis, rounded to 8 bits") {
  std::mt19937 random(7);
  const mx::array floats = random_values(random, {512, 32});
  CHECK(relative_error(encoded(twin(), floats, "trellis", 3), encoded(kernel_backends(2)[0], floats, "trellis", 3)) <
        kEightBits);
}

TEST("encoders: quantize is refused where it could do nothing") {
  const auto unsuited = [] { encoded(twin(), mx::zeros({64, 64}), "trellis", 3); };
  CHECK(contains(error_of(Code::unsupported, unsuited), "multiple of 256"));
  const auto gguf = [] { weights::Loader(twin(), {}, as_gguf(mx::zeros({144}, mx::uint8), "Q4_K", {1, 256}), {4}); };
  CHECK(contains(error_of(Code::invalid_argument, gguf), "already quantized"));
}

TEST("encoders: matrices that are sensitive, or do not suit the mode, are affine") {
  const auto given = [](int outputs, int inputs, bool sensitive) {
    const auto [bits, group, mode] =
        weights::precision_for(weights::wanted_precision("trellis", 2, 0), outputs, inputs, sensitive);
    return std::tuple(bits, group, mode);
  };
  CHECK(given(576, 1536, false) == std::tuple(2, 256, Coding::trellis));
  CHECK(given(1536, 576, false) == std::tuple(2, 256, Coding::transposed_trellis));
  CHECK(given(576, 576, false) == std::tuple(4, 64, Coding::affine));
  CHECK(given(512, 512, true) == std::tuple(6, 64, Coding::affine));
  CHECK(given(512, 100, false) == std::tuple(0, 0, Coding::affine));
}

}  // namespace mi::test::formats_test

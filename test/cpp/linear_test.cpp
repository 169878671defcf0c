#include <cmath>

#include "matrices.h"
#include "ops/attention.h"

namespace mi::test::linear_test {

using ops::Format;
using ops::Real;

const Format kFormats[] = {{0, 0, Real::f32},    {0, 0, Real::f16},   {0, 0, Real::bf16},  {2, 32, Real::f16},
                           {2, 128, Real::f32},  {3, 64, Real::bf16}, {4, 32, Real::f32},  {4, 64, Real::f16},
                           {4, 128, Real::bf16}, {5, 64, Real::f16},  {6, 32, Real::bf16}, {6, 128, Real::f16},
                           {8, 32, Real::f16},   {8, 64, Real::bf16}};

// One chunk, and several with a remainder.
std::vector<int> depths_for(Format format) {
  return format.bits ? std::vector{format.group, 1024 + format.group} : std::vector{7, 301};
}

// The largest rounding error of the backend's arithmetic, relative to a value: 2^-24, or 2^-8 in bfloat16.
float roundoff(const ops::Backend& backend) { return backend.dtype == mx::float32 ? 0x1p-24f : 0x1p-8f; }

// In float32, errors add up like a random walk along the sum. In bfloat16 the sum is kept in float32, and only the
// weights and the few results are rounded. Either way, outputs of deviation 1 stay under 6.
float tolerance(const ops::Backend& backend, int depth) {
  return 6 * roundoff(backend) * (backend.dtype == mx::float32 ? 8 * std::sqrt(float(depth)) : 3);
}

void check_format(Format format) {
  std::mt19937 random(1);
  for (const int depth : depths_for(format)) {
    StoredMatrix stored(random_values(random, {45, depth}, 1 / std::sqrt(float(depth))), format);
    const mx::array x = whole_values(random, depth < 500 ? 139 : 41, depth);
    const auto expected = project(twin(), stored.load(twin()), x);
    for (const auto& backend : tested_backends()) {
      const auto matrix = stored.load(backend);
      for (const int rows : {1, 2, 3, 4, 5, 6, 7, 11, 17, x.shape(0)}) {
        const auto actual = project(backend, matrix, ops::rows_of(x, 0, rows));
        const float error = largest_difference(actual, {expected.begin(), expected.begin() + rows * 45});
        CHECK(error <= tolerance(backend, depth), name_of(backend), ' ', describe(format), ' ', rows, 'x', depth, ": ",
              error);
      }
    }
  }
}

const bool formats =
    add_tests("linear: matches its twin for one row, a few and many", kFormats, describe, check_format);

TEST("linear: the largest codes times the largest inputs do not overflow") {
  for (const int bits : {2, 3, 4, 5, 6, 8}) {
    for (const float sign : {1.0f, -1.0f}) {
      // Row 0 has the top code everywhere but once in each group, and row 1 has code 0; or the other way round.
      std::vector<float> weights(2 * 128);
      for (int i = 0; i < 256; ++i) weights[i] = (i % 64 == 0) == (i < 128) ? 0.0f : 1.0f;
      StoredMatrix stored(mx::array(weights.begin(), {2, 128}), {bits, 64, Real::f32});
      for (const auto& backend : kernel_backends()) {
        for (const int rows : {1, 7}) {
          const auto sums = project(backend, stored.load(backend), mx::full({rows, 128}, sign));
          CHECK(largest_difference({sums[0], sums[1]}, {126 * sign, 2 * sign}) < 1e-3f, name_of(backend), ' ', bits);
        }
      }
    }
  }
}

TEST("linear: rounding the input to int8 costs no more than it must") {
  std::mt19937 random(2);
  const int depth = 512;
  const mx::array x = random_values(random, {9, depth});
  for (const int bits : {4, 8}) {
    StoredMatrix stored(random_values(random, {70, depth}, 1 / std::sqrt(float(depth))), {bits, 64, Real::f16});
    const auto expected = project(twin(), stored.load(twin()), x);
    // A span of 64 reaches about 2.6, so its values err by 2.6 / 127 / sqrt(12) = 0.006 each, and so does an output.
    for (const auto& backend : kernel_backends()) {
      const float error = largest_difference(project(backend, stored.load(backend), x), expected);
      CHECK(error < 5 * 0.006f, name_of(backend), ' ', error);
    }
  }
}

TEST("linear: coarse inputs never overflow, and cost what their range says") {
  std::mt19937 random(6);
  const int depth = 640;
  // Row 0 has the top code where the first input is positive and code 0 elsewhere, and row 1 the opposite.
  const mx::array x =
      mx::concatenate({mx::sign(random_values(random, {1, depth})), random_values(random, {40, depth})}, 0);
  const mx::array aligned = ops::rows_of(x, 0, 1) / std::sqrt(float(depth));
  const mx::array others = random_values(random, {43, depth}, 1 / std::sqrt(float(depth)));
  for (const int span : {32, 64}) {
    StoredMatrix stored(mx::concatenate({aligned, -aligned, others}, 0), {8, 64, Real::f32, span});
    const auto expected = project(twin(), stored.load(twin()), x);
    for (const auto& backend : kernel_backends()) {
      const auto actual = project(backend, stored.load(backend), x);
      // Span / 2 values share 255 steps, less the room for rounding. This is a step if they all have the size 1.
      const double step = (span / 2.0) / (255 - span / 4);
      for (const int output : {0, 1})
        CHECK(std::abs(actual[output] / expected[output] - 1) < step / 2, name_of(backend));
      // Normal values have a mean size of 0.8, and that of a span's larger half is about a tenth more.
      const double error = relative_error({actual.begin() + 45, actual.end()}, {expected.begin() + 45, expected.end()});
      CHECK(error < step / std::sqrt(12), name_of(backend), ' ', span, ' ', error);
      const auto alone = project(backend, stored.load(backend), ops::rows_of(x, 0, 1));
      CHECK(std::equal(alone.begin(), alone.end(), actual.begin()), name_of(backend), ' ', span);
    }
  }
}

TEST("linear: uniform weights sum the longest row in integers, whatever the sizes of its spans") {
  std::mt19937 random(7);
  for (const int depth : {64, 384, cpu::kMaxUniformDepth}) {
    // The first row of x and the first two of the weights give the largest sums that there are.
    const mx::array signs = mx::sign(random_values(random, {1, depth}));
    const mx::array sizes = mx::repeat(mx::exp(random_values(random, {40, depth / 64})), 64, 1);
    const mx::array x = mx::concatenate({signs, sizes * random_values(random, {40, depth}), 0 * signs}, 0);
    const mx::array weights = mx::concatenate({signs, -signs, random_values(random, {43, depth})}, 0) / 64;
    const std::vector<float> exact = floats_of(mx::matmul(x, mx::transpose(weights)));
    for (const int span : {32, 64}) {
      StoredMatrix stored(weights, {0, 0, Real::f32, span, cpu::Coding::affine, true});
      for (ops::Backend backend : kernel_backends(3)) {
        const auto matrix = stored.load(backend, 8, 64);
        const auto actual = project(backend, matrix, x);
        const std::string label = join(name_of(backend), ' ', depth, ' ', span);
        const double step = (span / 2.0) / (255 - span / 4);
        for (const int output : {0, 1}) CHECK(std::abs(actual[output] / exact[output] - 1) < step / 2, label);
        // The weights' largest is about 4 deviations.
        const double error = relative_error({actual.begin() + 45, actual.end()}, {exact.begin() + 45, exact.end()});
        CHECK(error < std::hypot(step, 4.0 / 127) / std::sqrt(12), label, ' ', error);
        CHECK(std::all_of(actual.end() - 45, actual.end(), [](float y) { return y == 0; }), label);
        backend.host.threads = 1;
        for (const int rows : {1, 2, 3, 4, 5}) {
          const auto some = project(backend, matrix, ops::rows_of(x, 7, rows));
          CHECK(std::equal(some.begin(), some.end(), actual.begin() + 7 * 45), label, ' ', rows);
        }
        for (const float bad : {NAN, INFINITY}) {
          const mx::array spoilt = mx::where(mx::arange(depth) == 5, mx::array(bad), signs);
          CHECK(std::isnan(project(backend, matrix, spoilt)[3]), label);
        }
      }
    }
  }
}

TEST("linear: the layer norm and GELU match their twins, far into the tails") {
  std::mt19937 random(4);
  const int depth = 45;
  const mx::array x = random_values(random, {8, depth}, 3) + 16, gain = random_values(random, {depth});
  const mx::array shift = random_values(random, {depth}), bias = random_values(random, {37}, 6);
  StoredMatrix stored(random_values(random, {37, depth}, 1 / std::sqrt(float(depth))), {0, 0, Real::f32});
  const auto run = [&](const ops::Backend& backend) {
    const ops::Linear layer{stored.load(backend), bias};
    const ops::Norm norm{gain, 0.5f, shift};
    return floats_of(mx::concatenate(
        {ops::normalise(backend, x, norm), ops::project_through(backend, x, &norm, {layer}, {ops::Curve::gelu})}, 1));
  };
  for (const auto& backend : kernel_backends()) {
    const float error = largest_difference(run(backend), run(twin()));
    CHECK(error <= tolerance(backend, depth), name_of(backend), ' ', error);
  }
}

TEST("linear: the fused norm, biases, gate and residual match their twins, with formats mixed") {
  std::mt19937 random(3);
  const int depth = 128, rows = 8;
  const mx::array x = random_values(random, {rows, depth}, 3), gain = random_values(random, {depth});
  const mx::array bias = random_values(random, {37}), residual = random_values(random, {rows, 37});
  const auto weights = [&](int outputs, Format format) {
    return StoredMatrix(random_values(random, {outputs, depth}, 1 / std::sqrt(float(depth))), format);
  };
  for (const bool quantized : {false, true}) {
    StoredMatrix a = weights(37, {0, 0, Real::bf16});
    StoredMatrix b = weights(37, quantized ? Format{4, 64, Real::bf16} : Format{0, 0, Real::f16});
    StoredMatrix c = weights(70, quantized ? Format{8, 32, Real::bf16} : Format{0, 0, Real::f32});
    const auto run = [&](const ops::Backend& backend) {
      const auto typed = [&](const mx::array& values) { return mx::astype(values, backend.dtype); };
      const auto wa = a.load(backend), wb = b.load(backend), wc = c.load(backend);
      const ops::Norm norm{typed(gain), 0.25f};
      auto outputs = ops::norm_project(backend, typed(x), norm, {{wa}, {wb, typed(bias)}, {wc}});
      // Scaled down to a deviation of about 1.
      outputs.push_back(ops::project_through(backend, typed(x), &norm, {{wa, typed(bias)}, {wb}}, {ops::Curve::silu}) *
                        0.5f);
      outputs.push_back(ops::project_add(backend, typed(x), {wa, typed(bias)}, typed(residual)) * 0.25f);
      return floats_of(mx::concatenate(outputs, 1));
    };
    const auto expected = run(twin());
    for (const auto& backend : tested_backends()) {
      // With a random gain a span reaches about 5, so int8 inputs cost 5 / 127 / sqrt(12) = 0.011 an output.
      const float allowed = quantized && !backend.plain ? 6 * 0.011f : tolerance(backend, depth);
      const float error = largest_difference(run(backend), expected);
      CHECK(error <= allowed, name_of(backend), ' ', error);
    }
  }
}

TEST("linear: a row's bits do not depend on the batch or the threads") {
  std::mt19937 random(4);
  for (const Format format : kFormats) {
    const int depth = depths_for(format).back();
    StoredMatrix stored(random_values(random, {67, depth}), format);
    const mx::array x = random_values(random, {140, depth});
    for (ops::Backend backend : kernel_backends(4)) {
      const auto matrix = stored.load(backend);
      const auto whole = project(backend, matrix, x);
      for (const auto& [first, rows] : {std::pair{0, 1}, {139, 1}, {3, 2}, {70, 5}, {9, 6}, {100, 13}}) {
        backend.host.threads = 1 + rows % 3;
        CHECK(project(backend, matrix, ops::rows_of(x, first, rows)) ==
                  std::vector(whole.begin() + first * 67, whole.begin() + (first + rows) * 67),
              name_of(backend), ' ', describe(format), ' ', rows);
      }
    }
  }
}

TEST("linear: a NaN or an infinity in a row spoils that row alone") {
  std::mt19937 random(5);
  for (const float bad : {NAN, INFINITY}) {
    std::vector<float> values = floats_of(random_values(random, {2, 64}));
    values[40] = bad;
    for (const int bits : {4, 8}) {
      StoredMatrix stored(random_values(random, {1, 64}), {bits, 64, Real::f16});
      for (const auto& backend : kernel_backends()) {
        const auto out = project(backend, stored.load(backend), mx::array(values.begin(), {2, 64}));
        CHECK(!std::isfinite(out[0]) && std::isfinite(out[1]), name_of(backend));
      }
    }
  }
}

TEST("linear: embeddings are the stored weights, in every format") {
  std::mt19937 random(6);
  for (const Format format : kFormats) {
    StoredMatrix stored(random_values(random, {41, format.bits ? 256 : 37}), format);
    const auto expected = weights_of(twin(), stored.load(twin()));
    for (const auto& backend : tested_backends()) {
      // Weights reach 5, and a code times its scale reaches 10.
      const float error = largest_difference(weights_of(backend, stored.load(backend)), expected);
      CHECK(error <= 30 * roundoff(backend), name_of(backend), ' ', describe(format), ' ', error);
    }
  }
}

}  // namespace mi::test::linear_test

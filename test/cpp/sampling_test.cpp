#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/file.h"
#include "base/json.h"
#include "check.h"
#include "decode/sampler.h"

namespace mi::test::sampling_test {

std::vector<float> numbers_of(const Json& list) {
  std::vector<float> numbers;
  for (const Json& item : list.list()) numbers.push_back(float(item.number()));
  return numbers;
}

mx::array row_of(const std::vector<float>& values) { return mx::array(values.begin(), {1, int(values.size())}); }

TEST("sampling: tokens come with the probabilities that transformers gives them") {
  const File file("test/fixtures/models/samplers.json");
  const Json fixture = Json::parse(file.read_text(0, file.size()), file.path());
  const mx::array logits = row_of(numbers_of(fixture["logits"]));
  const Json cases = fixture["cases"];
  for (const auto& backend : all_backends()) {
    backend.activate();
    for (const Json& entry : cases.list()) {
      const ops::Sampling sampling{float(entry["temperature"].number()), entry["top_k"].size_or(0, 9999),
                                   float(entry["top_p"].positive_or(1)), float(entry["min_p"].positive_or(0))};
      const auto expected = numbers_of(entry["probabilities"]);
      // Evenly spaced draws count each token's share to within one draw.
      constexpr int kDraws = 250;
      std::vector<mx::array> draws;
      for (int i = 0; i < kDraws; ++i)
        draws.push_back(ops::sample(backend, logits, sampling, (float(i) + 0.5f) / kDraws));
      std::vector<float> shares(expected.size());
      for (const float token : floats_of(mx::concatenate(draws, 0))) {
        CHECK(expected.at(size_t(token)) > 0, name_of(backend), " drew ", token);
        shares[size_t(token)] += 1.0f / kDraws;
      }
      CHECK(largest_difference(shares, expected) < 1.01f / kDraws, name_of(backend), " at ", sampling.temperature);
    }
  }
}

TEST("sampling: top-k and the top tokens agree with a sort of a large vocabulary") {
  std::mt19937 random(1);
  // Distinct, and 2^-13 apart.
  std::vector<float> values(50'021);
  std::iota(values.begin(), values.end(), 0.0f);
  std::shuffle(values.begin(), values.end(), random);
  std::vector<float> ranked(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    ranked[values.size() - 1 - size_t(values[i])] = float(i);
    values[i] *= 0x1p-13f;
  }
  const mx::array logits = row_of(values);
  for (const auto& backend : all_backends()) {
    backend.activate();
    CHECK(floats_of(ops::top_tokens(backend, logits, 7)) == std::vector(ranked.begin(), ranked.begin() + 7));
    CHECK(floats_of(ops::sample(backend, logits, {}, 0.5f))[0] == ranked[0]);
    for (const int k : {1, 40, 3000}) {
      // The extreme draws give the first and the last of the tokens that were kept.
      const auto [first, last] = std::minmax_element(ranked.begin(), ranked.begin() + k);
      CHECK(floats_of(ops::sample(backend, logits, {1, k}, 0))[0] == *first, name_of(backend), ' ', k);
      CHECK(floats_of(ops::sample(backend, logits, {1, k}, 1 - 0x1p-24f))[0] == *last, name_of(backend), ' ', k);
    }
    double sum = 0;
    for (const float value : values) sum += std::exp(double(value));
    CHECK(std::abs(floats_of(ops::log_sum_exp(backend, logits))[0] - std::log(sum)) < 1e-4, name_of(backend));
  }
}

TEST("sampling: logits that are not finite are reported, with a token that is in range") {
  for (const auto& backend : all_backends()) {
    backend.activate();
    for (const auto& values : {std::vector<float>{1, NAN, 3}, {NAN, NAN, NAN}, {1, INFINITY, 3}}) {
      for (const ops::Sampling sampling : {ops::Sampling{}, {0.7f, 2, 0.9f, 0.1f}}) {
        const decode::Draw draw =
            decode::Sampler(backend, {.sampling = sampling, .logprobs = 2}, {}, {}, 3).draw(row_of(values));
        mx::eval(draw.arrays());
        CHECK(!draw.read().finite && draw.read().token < 3, name_of(backend), ' ', values[1]);
      }
    }
  }
}

TEST("sampling: the bias and the penalties follow their formulas") {
  for (const auto& backend : all_backends()) {
    backend.activate();
    const uint32_t prompt[] = {0, 1, 1};
    const auto filters = decode::make_filters({2, 0.5f, 0.25f, {{4, 1.5f}}}, prompt, {}, 5);
    mx::array logits = row_of({4, -4, 4, -4, 4});
    for (const auto& filter : filters) {
      for (const uint32_t token : {2, 3, 2}) filter->record(mx::array({token}));
      logits = filter->apply(logits, 0);
    }
    CHECK(floats_of(logits) == (std::vector<float>{2, -8, 2 - 0.5f - 2 * 0.25f, -8 - 0.5f - 0.25f, 5.5f}),
          name_of(backend));
  }
}

}  // namespace mi::test::sampling_test

#include <filesystem>

#include "engine.h"
#include "engine/embedder_load.h"

namespace mi::test::encoder_test {

namespace fs = std::filesystem;
using Outputs = Collector<engine::Nothing, std::vector<float>>;

template <class T>
std::vector<T> values_of(const Json& list) {
  std::vector<T> values;
  for (const Json& value : list.list()) values.push_back(T(value.number()));
  return values;
}

std::shared_ptr<engine::Embedder> load_on(const ops::Backend& backend, const fs::path& folder, const Json& expected) {
  const std::map<std::string, models::Pooling> poolings{
      {"mean", models::Pooling::mean}, {"cls", models::Pooling::first}, {"last", models::Pooling::last}};
  engine::EmbedderSpec spec{spec_for(backend, folder), {{}, values_of<uint32_t>(expected["labelTokens"])}};
  if (const auto found = poolings.find(expected["output"].string()); found != poolings.end())
    spec.task.pooling = found->second;
  for (const Json dense = expected["dense"]; const Json& module : dense.list()) {
    spec.dense.push_back({folder / module["folder"].string(), module["inputs"].size(1024), module["outputs"].size(1024),
                          module["bias"].boolean(), module["tanh"].boolean()});
  }
  const auto listener = std::make_shared<Collector<engine::LoadProgress, engine::LoadedEmbedder>>();
  engine::load_embedder(std::move(spec), listener);
  return listener->wait().embedder;
}

// All the cases from one task, so that they share batches.
std::vector<float> encode(const std::shared_ptr<engine::Embedder>& embedder, std::span<const Json> cases) {
  std::vector<std::pair<engine::Texts, std::shared_ptr<Outputs>>> calls;
  for (const Json& one : cases) {
    const auto tokens = values_of<uint32_t>(one["tokens"]);
    calls.push_back(
        {{tokens, {uint32_t(tokens.size())}, {uint32_t(one["firstLength"].number())}, int(one["skipped"].number())},
         std::make_shared<Outputs>()});
  }
  engine::post([=] {
    for (const auto& [texts, outputs] : calls) embedder->submit(texts, outputs);
  });
  std::vector<float> all;
  for (const auto& [texts, outputs] : calls) std::ranges::copy(outputs->wait(), std::back_inserter(all));
  return all;
}

void check_fixture(const fs::path& folder) {
  const Json expected = Json::parse(Folder(folder).read_text("expected.json"), "expected.json"),
             cases = expected["cases"];
  std::vector<float> raw;
  for (const Json& one : cases.list()) std::ranges::copy(values_of<float>(one["raw"]), std::back_inserter(raw));
  for (const auto& backend : all_backends()) {
    const auto embedder = load_on(backend, folder, expected);
    const std::vector<float> together = encode(embedder, cases.list());
    std::vector<float> alone;
    for (const Json& one : cases.list()) std::ranges::copy(encode(embedder, {&one, 1}), std::back_inserter(alone));
    // A CPU computes in float32. A GPU rounds to float16, with the margin that the language models have.
    const double error = std::max(relative_error(together, raw), relative_error(alone, raw));
    CHECK(error < (backend.is_gpu() ? 8 * std::sqrt(5.0) * 0x1p-12 : 1e-4), name_of(backend), ' ', error);
    CHECK(backend.plain || alone == together, name_of(backend));
  }
}

std::vector<fs::path> fixtures() {
  std::vector<fs::path> found(fs::directory_iterator("test/fixtures/encoders"), {});
  std::sort(found.begin(), found.end());
  return found;
}

const bool encoders = add_tests(
    "encoders: match sentence-transformers, alone and together", fixtures(),
    [](const fs::path& fixture) { return fixture.filename().string(); }, check_fixture);

TEST("encoders: attention over long packed texts matches its twin") {
  std::mt19937 random(5);
  const std::vector<int> lengths{1100, 3, 129, 1, 200};
  const int tokens = 1433, dim = 24;
  const ops::Rope rope(std::vector<float>(dim / 2, 0.01f), 1.1f);
  const mx::array q = random_values(random, {tokens, 2 * dim}), k = random_values(random, {tokens, dim}),
                  v = random_values(random, {tokens, dim}), bias = random_values(random, {2, 2 * 1099 + 1});
  for (const ops::TextPattern& pattern : {ops::TextPattern{dim, 0.3f},
                                          {dim, 0.3f, {.causal = true}, &rope},
                                          {dim, 0.3f, {.reach = 70}, &rope},
                                          {dim, 0.3f, {}, nullptr, {}, bias}}) {
    const auto attend = [&](const ops::Backend& backend, bool coarse = false) {
      backend.activate();
      const auto cast = [&](const mx::array& x) { return mx::astype(x, backend.dtype); };
      ops::TextPattern own = pattern;
      own.coarse = coarse;
      if (own.bias) own.bias = cast(bias);
      return floats_of(ops::PackedTexts(backend, lengths).attend(cast(q), cast(k), cast(v), own));
    };
    const std::vector<float> expected = attend(twin());
    for (const auto& backend : tested_backends()) {
      const double error = relative_error(attend(backend), expected);
      CHECK(error < (backend.is_gpu() ? 8 * 0x1p-9 : 1e-5), name_of(backend), ' ', error);
      // As for a memory of integers. The pages lie where the floats just were.
      const double coarse = relative_error(attend(backend, true), expected);
      CHECK(coarse < 4 * 0.008, name_of(backend), ' ', coarse);
    }
  }
}

}  // namespace mi::test::encoder_test

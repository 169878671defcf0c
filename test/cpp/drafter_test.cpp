// Drafters that read a model's hidden states, and DiffusionGemma's canvas, against their references.

#include <cmath>
#include <filesystem>
#include <fstream>

#include "draft/plan.h"
#include "engine.h"
#include "models/registry.h"

namespace mi::test::drafter_test {

namespace fs = std::filesystem;

mx::array read_expected(const fs::path& folder, const char* name) {
  return weights::open_safetensors(folder / "expected.safetensors").at(name).read();
}

std::vector<uint32_t> ids_of(mx::array ids) {
  (ids = mx::contiguous(ids)).eval();
  return {ids.data<uint32_t>(), ids.data<uint32_t>() + ids.size()};
}

// For each pass of a network that the result has been through. In float32, the coarsest rounding is that of RoPE's
// angles, 300 positions in.
double allowed_error(int passes) { return 8 * std::sqrt(passes) * 300 * 0x1p-24; }

// A model without an engine around it, in float32 on a GPU too. test/gpu/ runs drafters in their own types.
struct Bare {
  Bare(const ops::Backend& backend, const fs::path& path, const draft::DraftSpec& spec = {}) {
    backend.activate();
    const Folder folder(path.string());
    const Json config = weights::read_config(folder);
    weights::Loader loader(backend, config, weights::open_shards(folder), {});
    loader.compute_in(mx::float32);
    model = models::find_family(config["model_type"].string())({config, loader});
    drafter.emplace(spec, draft::Target{folder, config, loader, {}, 0, {}}, model);
    loader.refuse_unused();
    loader.allocate();
    while (loader.read_slice()) {
    }
    plan = std::make_shared<ops::KvPlan>(cache::plan_cache(model->backend(), model->shape().cache, {"f32"}));
  }

  mx::array run(models::Batch batch, std::span<const uint32_t> tokens, int wanted) const {
    for (size_t row = tokens.size() - wanted; row < tokens.size(); ++row) batch.wanted.push_back(uint32_t(row));
    batch.tokens = ops::array_of(tokens);
    mx::array logits = model->logits(model->forward(model->embed(*batch.tokens), batch));
    logits.eval();
    return logits;
  }

  void feed(cache::KvCache& cache, std::span<const uint32_t> tokens, int wanted = 1) const {
    run({{cache.extend(int(tokens.size()))}, {}}, tokens, wanted);
  }

  std::unique_ptr<models::LanguageModel> model;
  std::optional<draft::DrafterPlan> drafter;
  std::shared_ptr<const ops::KvPlan> plan;
};

void check_guesses(const fs::path& fixture, const Bare& bare, std::vector<cache::KvCache*> caches) {
  const std::vector<uint32_t> tokens = ids_of(read_expected(fixture, "tokens"));
  const std::vector<uint32_t> guesses = ids_of(read_expected(fixture, "guesses"));
  const mx::array expected = read_expected(fixture, "logits");
  const draft::Head& head = *bare.drafter->head();
  const ops::Backend& backend = bare.model->backend();
  const int length = int(tokens.size()) - 1;
  std::vector<draft::Tip> tips;
  for (cache::KvCache* cache : caches) {
    if (head.room) cache->reserve(length + head.room - cache->length());
    tips.push_back({&cache->store(), length, tokens.back()});
  }
  const draft::Head::Levels next = head.guess(tips);
  for (int depth = 0; depth < expected.shape(0); ++depth) {
    const draft::Level level = next();
    mx::eval(level.logits, level.tokens);
    const mx::array wanted = ops::rows_of(expected, depth, 1);
    for (int row = 0; row < int(tips.size()); ++row) {
      const auto finite = [](const mx::array& x) { return floats_of(mx::where(mx::isneginf(x), mx::array(0.0f), x)); };
      const double error = relative_error(finite(ops::rows_of(level.logits, row, 1)), finite(wanted));
      CHECK(error <= allowed_error(2 + depth), name_of(backend), " depth ", depth, " row ", row, ": ", error);
      CHECK(ids_of(level.tokens)[row] == guesses[depth], name_of(backend), " depth ", depth, " row ", row);
      if (!weights::open_safetensors(fixture / "expected.safetensors").contains("chances")) continue;
      const float chance = floats_of(read_expected(fixture, "chances"))[depth];
      CHECK(std::abs(floats_of(*level.chances)[row] - chance) <= allowed_error(2), name_of(backend));
    }
  }
}

void check_drafter(const fs::path& fixture) {
  std::string target;
  std::ifstream(fixture / "target") >> target;
  using enum draft::DraftSpec::Kind;
  for (const ops::Backend& backend : all_backends()) {
    const Bare bare(backend, target.empty() ? fixture : fs::path("test/fixtures/models") / target,
                    {target.empty() ? mtp : folder, fixture.string()});
    const std::vector<uint32_t> all = ids_of(read_expected(fixture, "tokens"));
    const auto ran = std::span(all).first(all.size() - 1);
    cache::KvCache whole(bare.plan), stepped(bare.plan);
    bare.feed(whole, ran);

    // One token, a page, a fork, and then a step whose last three guesses are wrong.
    bare.feed(stepped, ran.first(1));
    bare.feed(stepped, ran.subspan(1, 127));
    cache::KvCache forked = stepped.fork(128);
    bare.feed(forked, ran.subspan(128, ran.size() - 131));
    std::vector<uint32_t> verified(ran.end() - 3, ran.end());
    verified.insert(verified.end(), {5, 6, 7});
    bare.feed(forked, verified, 6);
    forked.take_back(int(ran.size()));
    check_guesses(fixture, bare, {&whole, &forked});
  }
}

std::vector<fs::path> fixtures() {
  std::vector<fs::path> found{fs::directory_iterator("test/fixtures/drafters"), {}};
  std::ranges::sort(found);
  return found;
}

const bool drafters = add_tests(
    "drafters: guesses as its reference does, whole, after a fork and after a wrong draft", fixtures(),
    [](const fs::path& fixture) { return fixture.filename().string(); }, check_drafter);

TEST("drafters: a branch of a tree has the logits of its own path") {
  const std::vector<uint32_t> prompt{9, 8, 7, 6, 5, 4, 3}, tree{10, 11, 12, 13, 14, 15}, path{10, 14, 15};
  const std::vector<uint8_t> within{1, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0,
                                    1, 1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 1};
  for (const char* name : {"llama-f32", "gemma4", "deepseek_v3", "gpt_oss"}) {
    for (const ops::Backend& backend : all_backends()) {
      const Bare bare(backend, join("test/fixtures/models/", name));
      cache::KvCache first(bare.plan);
      bare.feed(first, prompt);
      cache::KvCache second = first.fork(7);
      ops::Segment branching = first.extend(6);
      branching.mask = mx::concatenate({mx::ones({6, 7}, mx::bool_), mx::array(within.begin(), {6, 6}, mx::bool_)}, 1);
      branching.depths = {7, 8, 9, 9, 8, 9};
      const auto actual = floats_of(ops::rows_of(bare.run({{branching}, {}}, tree, 6), 4, 2));
      const auto expected = floats_of(bare.run({{second.extend(3)}, {}}, path, 2));
      CHECK(backend.plain ? relative_error(actual, expected) <= allowed_error(2) : actual == expected, name, ' ',
            name_of(backend), ' ', relative_error(actual, expected));
    }
  }
}

TEST("drafters: unless they are asked for, only greedy replies on our CPU kernels get lookups") {
  for (const ops::Backend& backend : all_backends()) {
    engine::LoadSpec spec{spec_for(backend, "test/fixtures/models/llama-f32")};
    spec.draft = {.kind = draft::DraftSpec::Kind::ngram, .asked = false};
    const auto runner = load(spec).runner;
    for (const float temperature : {0.0f, 1.0f}) {
      const auto reply = generate(runner, {{1, 2, 3}, 100, {}, {{temperature}, {.logit_bias = {{40, 100}}}}});
      CHECK(reply->tokens() == std::vector<uint32_t>(100, 40));
      const int drafted = reply->reports.back().drafts.value_or(engine::DraftCounts()).drafted;
      CHECK((drafted > 0) == (!backend.plain && temperature == 0), name_of(backend), " at ", temperature);
    }
  }
}

TEST("diffusion: a canvas has transformers' logits, with and without self-conditioning") {
  const fs::path fixture = "test/fixtures/diffusion";
  for (const ops::Backend& backend : all_backends()) {
    const Bare bare(backend, fixture);
    cache::KvCache cache(bare.plan);
    const std::vector<uint32_t> prompt = ids_of(read_expected(fixture, "prompt"));
    bare.feed(cache, prompt);
    for (const int step : {0, 1}) {
      models::Batch batch{{cache.extend(8)}, {}};
      batch.segments[0].both_ways = true;
      if (step) batch.expected = read_expected(fixture, "expected");
      const mx::array logits = bare.run(batch, ids_of(mx::take(read_expected(fixture, "canvases"), step, 0)), 8);
      const double error =
          relative_error(floats_of(logits), floats_of(mx::take(read_expected(fixture, "logits"), step, 0)));
      CHECK(error <= allowed_error(1), name_of(backend), " step ", step, ": ", error);
      cache.rewind(int(prompt.size()));
    }
  }
}

}  // namespace mi::test::drafter_test

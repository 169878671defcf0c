#include <filesystem>

#include "engine.h"
#include "weights/expert_policy.h"

namespace mi::test::experts_test {

TEST("experts: the policy evicts one that is offered, and that a plain count finds least wanted") {
  constexpr int kExperts = 24;
  std::mt19937 random(1);
  weights::ExpertPolicy policy(kExperts);
  std::vector<int> counts(kExperts);
  std::set<int> offered;
  for (int step = 1; step <= 3000; ++step) {
    policy.begin_step();
    for (int& count : counts) count /= step % 16 ? 1 : 2;
    std::set<int> wanted;
    while (wanted.size() < 6) wanted.insert(int(random() % (1 + random() % kExperts)));
    for (const int expert : wanted) {
      policy.want(expert);
      offered.erase(expert);
      counts[expert] = std::min(counts[expert] + 1, 31);
    }
    for (int evictions = int(random() % 4); evictions > 0; --evictions) {
      const int evicted = policy.evict();
      CHECK(offered.empty() ? evicted < 0 : offered.erase(evicted) == 1, step);
      for (const int kept : offered) CHECK(counts[kept] >= counts[evicted], step);
    }
    for (const int expert : wanted) policy.offer(expert);
    offered.merge(wanted);
  }
}

void check_streamed(const std::string& name) {
  const std::string folder = "test/fixtures/models/" + name;
  std::vector<uint32_t> tokens(70);
  std::mt19937 random(2);
  for (uint32_t& token : tokens) token = random() % 290;
  for (const auto& backend : all_backends()) {
    const auto logits_of = [&](const std::shared_ptr<engine::Runner>& runner) {
      const auto session = engine::make_owned<engine::Session>();
      std::vector<float> all = forward(runner, {session, 0, {tokens.begin(), tokens.end() - 6}, true});
      for (int at = int(tokens.size()) - 6; at < int(tokens.size()); ++at)
        std::ranges::copy(forward(runner, {session, at, {tokens[at]}, false}), std::back_inserter(all));
      return all;
    };
    engine::LoadSpec spec{spec_for(backend, folder)};
    const std::vector<float> expected = logits_of(load(spec).runner);
    spec.experts.cache_bytes = 1;
    const std::string refusal = error_of(Code::invalid_argument, [&] { load(spec); });
    spec.experts.cache_bytes = std::stoul(refusal.substr(refusal.rfind("least ") + 6));
    spec.experts.direct = true;
    const auto runner = load(spec).runner;
    const std::vector<float> actual = logits_of(runner);
    CHECK(runner->setup().experts->misses > 10 && runner->setup().experts->resident_bytes == spec.experts.cache_bytes);
    // The plain path multiplies with other kernels than a resident model does. Each rounds to the device's type, and a
    // rounding grows as in the check of the fixtures.
    const double allowed = backend.is_gpu() ? 8 * std::sqrt(5.0) * 0x1p-9 : backend.plain ? 8 * 0x1p-12 : 0;
    CHECK(relative_error(actual, expected) <= allowed, name_of(backend), ' ', relative_error(actual, expected));
  }
}

const bool streamed =
    add_tests("experts: streamed ones give the logits of resident ones",
              std::vector<std::string>{"granitemoe", "gpt_oss", "gpt_oss-mxfp4", "mixtral", "mixtral-q4"},
              std::identity(), check_streamed);

}  // namespace mi::test::experts_test

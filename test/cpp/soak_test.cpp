// Many requests of every kind at once, in little memory. Run under AddressSanitizer, this is the test of lifetimes.

#include <filesystem>

#include "engine.h"
#include "engine/session_jobs.h"

namespace mi::test::soak_test {

namespace fs = std::filesystem;
using Tokens = std::vector<uint32_t>;
constexpr uint32_t kTurnEnd = 7;

struct Soak {
  std::string model, layout, encoding;
  bool plain;
  int requests;
  draft::DraftSpec draft = {};
};

template <class Result, class Start>
Result wait_for(Start start) {
  const auto outcome = std::make_shared<Collector<engine::Nothing, Result>>();
  start(outcome);
  return outcome->wait();
}

class Soaker {
 public:
  explicit Soaker(const Soak& soak)
      : soak_(soak), backend_(soak.plain ? all_backends()[kernel_backends().size()] : kernel_backends().front()) {
    fs::create_directories(folder_);
    engine::LoadSpec spec{
        spec_for(backend_, "test/fixtures/models/" + soak.model), 512, {}, {soak.encoding, soak.layout}};
    solo_ = load(spec).runner;
    spec.draft = soak.draft;
    // Room for two or three of the eight rows; or for more, where each branch of a search needs two states.
    const auto sizes = wait_for<engine::Estimate>([&](auto outcome) { engine::estimate_model(spec, outcome); });
    spec.memory_limit = sizes.weight_bytes + sizes.work_bytes + (soak.model == "qwen3_5" ? 4 : 2) * sizes.cache_bytes;
    spec.prefixes = {true, sizes.cache_bytes, folder_, 8 * sizes.cache_bytes};
    busy_ = load(spec_ = spec).runner;
    for (Tokens& trunk : trunks_) trunk = text(300);
  }
  ~Soaker() { fs::remove_all(folder_); }

  void run() {
    for (int round = 0; round < soak_.requests / 20; ++round) {
      std::vector<std::pair<engine::GenerationSpec, std::shared_ptr<Reply>>> replies;
      for (int i = 0; i < 18; ++i) {
        const decode::SamplerOptions sampler{{soak_.plain ? 0.0f : 1.0f}, {1.1f, 0.2f}, random_()};
        engine::GenerationSpec spec{prompt(), 1 + below(below(8) ? 12 : 150), {}, sampler, 0, {kTurnEnd}};
        if (below(4) == 0) spec.rules.grammar = grammar_;
        replies.emplace_back(spec, generate(busy_, spec, below(4) ? 0 : 1 + below(5)));
      }
      use_branches();
      use_sessions();
      const bool restarts = below(8) == 0;
      if (restarts) restart();
      for (const auto& [spec, reply] : replies) check(spec, *reply, restarts);
      // Only a step without prompts has drafts, and whether there was one depends on timing.
      if (const engine::GenerationSpec lone{text(9), 30}; soak_.draft.depth) check(lone, *generate(busy_, lone), false);
      CHECK(busy_->stats().memory_bytes <= spec_.memory_limit, busy_->stats().memory_bytes);
    }
    restart();
    CHECK(cached_ > prompted_ / 4, cached_, " of ", prompted_);
    CHECK((drafted_ > 0) == (soak_.draft.kind != draft::DraftSpec::Kind::none));
  }

 private:
  int below(int bound) { return int(random_() % bound); }

  Tokens text(int length) {
    Tokens tokens(length);
    for (uint32_t& token : tokens) token = below(40) ? below(290) : kTurnEnd;
    return tokens;
  }

  Tokens prompt() {
    const Tokens &trunk = trunks_[below(3)], own = text(1 + below(20));
    Tokens tokens(trunk.begin(), trunk.begin() + (below(2) ? 300 : below(300)));
    tokens.insert(tokens.end(), own.begin(), own.end());
    return tokens;
  }

  void restart() {
    wait_for<engine::Nothing>([&](auto outcome) {
      engine::post([runner = busy_, outcome] {
        runner->dispose();
        engine::post_io(engine::Urgency::background, [outcome] { outcome->done({}); });
      });
    });
    busy_ = load(spec_).runner;
  }

  void use_branches() {
    const engine::GenerationSpec spec{Tokens(trunks_[0].begin(), trunks_[0].begin() + 1 + below(120)), 6};
    const engine::ScoringSpec scoring{spec.prompt, {text(1), text(1 + below(7)), text(2)}};
    const auto beams = search(busy_, spec, {2});
    const auto scores = score(busy_, scoring);
    const auto found = beams->wait(), expected = search(solo_, spec, {2})->wait();
    CHECK(soak_.plain ? found.size() == 2 : tokens_of(found[1]) == tokens_of(expected[1]));
    const auto sums = scores->wait(), expected_sums = score(solo_, scoring)->wait();
    CHECK(soak_.plain ? std::abs(sums[1] / expected_sums[1] - 1) < 0.05 : sums == expected_sums);
  }

  void use_sessions() {
    const Tokens start = prompt(), more = text(3);
    const int keep = below(int(start.size()));
    const auto session = engine::make_owned<engine::Session>();
    engine::post([runner = busy_, session] { runner->adopt(session); });
    forward(busy_, {session, 0, start, false});
    auto other = wait_for<std::shared_ptr<engine::Session>>(
        [&](auto outcome) { engine::fork_session(busy_, session, keep, outcome); });
    if (below(2)) {
      wait_for<engine::Nothing>(
          [&](auto outcome) { engine::save_session(busy_, other, keep, folder_ / "session", outcome); });
      other = wait_for<engine::OpenedSession>([&](auto outcome) {
                engine::load_session(busy_, folder_ / "session", outcome);
              }).session;
    }
    Tokens all(start.begin(), start.begin() + keep);
    all.insert(all.end(), more.begin(), more.end());
    const auto logits = forward(busy_, {other, keep, more, false}),
               expected = forward(solo_, {engine::make_owned<engine::Session>(), 0, all, false});
    CHECK(soak_.plain ? relative_error(logits, expected) < 0.05 : logits == expected, keep);
  }

  void check(const engine::GenerationSpec& spec, Reply& reply, bool restarted) {
    try {
      reply.wait();
    } catch (const Error& error) {
      CHECK(error.code() == Code::disposed && (reply.cancel || restarted), error.what());
    }
    const Tokens drawn = reply.drawn();
    if (drawn.empty()) return;
    cached_ += reply.reports.back().cached;
    drafted_ += reply.reports.back().drafts.value_or(engine::DraftCounts()).drafted;
    prompted_ += spec.prompt.size();
    engine::GenerationSpec alone = spec;
    // Stock MLX rounds differently in a batch, and a near tie then changes all that follows.
    alone.max_tokens = soak_.plain ? std::min(3, int(drawn.size())) : int(drawn.size());
    const Tokens expected = generate(solo_, alone)->tokens();
    differing_ += !std::equal(expected.begin(), expected.end(), drawn.begin());
    CHECK(differing_ <= (backend_.is_gpu() ? soak_.requests / 20 : 0), differing_);
  }

  Soak soak_;
  ops::Backend backend_;
  const fs::path folder_ = fs::temp_directory_path() / join("mlx-inference-", std::random_device()());
  const grammar::Grammar grammar_ = compile(*tiny_vocabulary(), R"(root ::= ("<key>: " [a-z]{1,3} ", face ")+)");
  std::mt19937 random_{1};
  engine::LoadSpec spec_{{""}};
  std::shared_ptr<engine::Runner> solo_, busy_;
  Tokens trunks_[3];
  size_t cached_ = 0, prompted_ = 0, drafted_ = 0;
  int differing_ = 0;
};

draft::DraftSpec drafter(const std::string& fixture, bool tree = false) {
  return {draft::DraftSpec::Kind::folder, "test/fixtures/" + fixture, 3, tree};
}

const Soak kSoaks[] = {{"llama-f32", "paged", "", false, 800},
                       {"qwen3-sliding", "paged", "int8", false, 500},
                       {"qwen3-sliding", "contiguous", "turbo", false, 300},
                       {"llama-f32", "contiguous", "f32", false, 200},
                       {"qwen3-sliding", "contiguous", "f32", true, 80},
                       {"qwen3-sliding", "paged", "f32", true, 80},
                       {"qwen3-sliding", "", "f32", true, 80},
                       {"llama-f32", "paged", "", false, 100, drafter("models/llama-f32", true)},
                       {"qwen3_5", "contiguous", "", false, 60, drafter("models/qwen3_5")},
                       {"qwen3_5", "paged", "", false, 60, drafter("drafters/dflash")},
                       {"glm_moe_dsa", "paged", "", false, 40, drafter("drafters/glm-mtp-split")},
                       {"gemma4", "paged", "", false, 60, drafter("drafters/gemma4-assistant")}};

const bool soaks = add_tests(
    "soak: every reply is the one given alone", kSoaks,
    [](const Soak& soak) {
      return join(soak.model, ' ', soak.layout, ' ', soak.encoding, soak.plain ? " mlx" : "",
                  soak.draft.depth ? " drafts" : "");
    },
    [](const Soak& soak) { Soaker(soak).run(); });

}  // namespace mi::test::soak_test

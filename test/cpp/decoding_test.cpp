#include <cmath>
#include <cstdio>

#include "engine.h"

namespace mi::test::decoding_test {

using Tokens = std::vector<uint32_t>;
constexpr uint32_t kStop = 300;
constexpr size_t kVocab = 301;
constexpr const char* kRecord = R"(root ::= "{name: " [a-f]{2,6} ", decade: " [0-9] "0}")";

std::shared_ptr<engine::Runner> load_on(const ops::Backend& backend, const std::string& name = "llama-f32") {
  return load({spec_for(backend, "test/fixtures/models/" + name)}).runner;
}

std::string text_of(const grammar::Vocabulary& vocabulary, const Tokens& tokens) {
  std::string text;
  for (const uint32_t token : tokens) text += vocabulary.bytes_of(token);
  return text;
}

bool is_record(const std::string& text) {
  char name[7] = {}, digit[2] = {};
  std::sscanf(text.c_str(), "{name: %6[abcdef], decade: %1[0123456789]", name, digit);
  return name[1] && digit[0] && text == join("{name: ", name, ", decade: ", digit, "0}");
}

// From the logits of the whole sequence, which involves no fork.
double logprob_of(const std::shared_ptr<engine::Runner>& runner, Tokens tokens, const Tokens& continuation) {
  const size_t start = tokens.size();
  tokens.insert(tokens.end(), continuation.begin(), continuation.end());
  const auto logits = forward(runner, {engine::make_owned<engine::Session>(), 0, tokens, true});
  double sum = 0;
  for (size_t at = start; at < tokens.size(); ++at) {
    const float* row = &logits[(at - 1) * kVocab];
    double total = 0;
    for (size_t token = 0; token < kVocab; ++token) total += std::exp(row[token]);
    sum += row[tokens[at]] - std::log(total);
  }
  return sum;
}

// A GPU rounds differently for each shape of batch.
double tolerance(const ops::Backend& backend) { return backend.is_gpu() ? 5e-3 : 1e-4; }

TEST("decoding: a grammar holds in a batch, and fill changes no token") {
  const auto vocabulary = tiny_vocabulary();
  const decode::Rules rules{{compile(*vocabulary, kRecord)}, {}, {kStop}};
  for (const auto& backend : all_backends()) {
    const auto runner = load_on(backend, "qwen3-sliding");
    const auto noise = generate(runner, {{1, 2, 3}, 60});
    std::vector<std::shared_ptr<Reply>> replies;
    for (uint64_t i = 0; i < 12; ++i) {
      const decode::SamplerOptions sampler{{1}, {1.3f, 0.2f}, i / 2, 2};
      replies.push_back(generate(runner, {Tokens(115 + i / 2, 9), 60, rules, sampler, 0, {}, i % 2 == 0}));
    }
    int same = 0;
    for (size_t i = 0; i < replies.size(); i += 2) {
      const engine::GenerationEnd filled = replies[i]->wait(), plain = replies[i + 1]->wait();
      CHECK(filled.exhausted && plain.exhausted && filled.filled >= 6 && plain.filled == 0, name_of(backend));
      CHECK(is_record(text_of(*vocabulary, replies[i]->drawn())), text_of(*vocabulary, replies[i]->drawn()));
      same += replies[i]->drawn() == replies[i + 1]->drawn();
    }
    CHECK(same >= (backend.is_gpu() ? 5 : 6), name_of(backend), ' ', same);
    CHECK(noise->tokens().size() == 60);
  }
}

TEST("decoding: a stop token comes only where the grammar may end, and a dead end is an error") {
  const auto vocabulary = tiny_vocabulary();
  const auto runner = load_on(all_backends().back());
  const decode::SamplerOptions eager{.filters = {.logit_bias = {{kStop, 100}}}};
  const decode::Rules digits{{compile(*vocabulary, "root ::= [0-9]{3,}")}, {}, {kStop}};
  const Tokens tokens = generate(runner, {{1}, 20, digits, eager})->tokens();
  CHECK(tokens.size() == 4 && tokens.back() == kStop);

  const decode::Rules stuck{{compile(*vocabulary, R"(root ::= "xyz")")}, {{'x', 'y'}}};
  error_of(Code::invalid_output, [&] { generate(runner, {{1}, 20, stuck})->wait(); });
  error_of(Code::invalid_output, [&] { search(runner, {{1}, 20, stuck}, {2})->wait(); });
  CHECK(contains(error_of(Code::invalid_schema, [&] { compile(*vocabulary, "root ::= missing"); }), "missing"));
}

TEST("decoding: a grammar that grows too slow fails its own request alone") {
  const auto vocabulary = tiny_vocabulary();
  const auto runner = load_on(all_backends().front());
  const decode::Rules ambiguous{{compile(*vocabulary, "root ::= root root root | root root | [^<>]")}};
  const auto slow = generate(runner, {{1}, 1000, ambiguous}), other = generate(runner, {{2}, 1000});
  CHECK(contains(error_of(Code::invalid_schema, [&] { slow->wait(); }), "ambiguous"));
  CHECK(other->tokens().size() == 1000);
}

TEST("decoding: banned text takes out exactly the tokens that would complete it") {
  const auto vocabulary = tiny_vocabulary();
  std::mt19937 random(7);
  for (int round = 0; round < 40; ++round) {
    std::vector<std::string> strings(1 + random() % 12);
    for (std::string& text : strings) {
      for (size_t length = 1 + (round > 3) + random() % 4; text.size() < length;) text += char('a' + random() % 4);
    }
    const decode::Rules rules{.banned_text = std::make_shared<grammar::BannedText>(vocabulary, strings)};
    decode::Constraint constraint(rules, {}, kVocab);
    std::string reply;
    for (int step = 0; step < 30; ++step) {
      Tokens letters{'z'};
      for (uint32_t token = 0; token < kVocab; ++token) {
        const std::string longer = reply + vocabulary->bytes_of(token);
        const bool clean = std::ranges::none_of(strings, [&](const auto& text) { return contains(longer, text); });
        CHECK(constraint.allowed().has(token) == clean, longer);
        if (clean && (token >= 256 || (token >= 'a' && token <= 'd'))) letters.push_back(token);
      }
      const uint32_t token = letters[random() % letters.size()];
      constraint.accept(token);
      reply += vocabulary->bytes_of(token);
    }
  }
}

TEST("decoding: what XGrammar would only warn of is refused, every time") {
  const auto vocabulary = tiny_vocabulary();
  const std::string tag = R"({"type": "structural_tag", "format":
    {"type": "json_schema", "json_schema": {"type": "number", "multipleOf": 3}}})";
  for (int i = 0; i < 2; ++i)
    CHECK(contains(error_of(Code::invalid_schema, [&] { vocabulary->compile(tag); }), "multipleOf"));
}

TEST("decoding: beams and scores over forks equal whole sequences") {
  const auto vocabulary = tiny_vocabulary();
  for (const auto& backend : all_backends()) {
    const auto runner = load_on(backend);
    const Tokens prompt(122, 5);
    const auto noise = generate(runner, {{1, 2, 3}, 40});
    const auto free = search(runner, {prompt, 10}, {4, 1, 0});
    const auto bound = search(runner, {prompt, 40, {{compile(*vocabulary, kRecord)}, {}, {kStop}}}, {3, 1, 0});
    std::vector<Tokens> continuations{{7}, Tokens(300, 8)};
    std::vector<float> expected;
    for (const auto& beams : {free, bound}) {
      for (const decode::Hypothesis& beam : beams->wait()) {
        CHECK(beams == free ? beam.cut : is_record(text_of(*vocabulary, tokens_of(beam))), name_of(backend));
        continuations.push_back(tokens_of(beam));
        expected.push_back(beam.score);
      }
    }
    CHECK(expected.size() == 7);
    const auto sums = score(runner, {prompt, continuations})->wait();
    for (size_t i = 0; i < continuations.size(); ++i) {
      const double whole = logprob_of(runner, prompt, continuations[i]);
      CHECK(std::abs(sums[i] / whole - 1) < tolerance(backend), name_of(backend), ' ', i, ' ', sums[i], ' ', whole);
      CHECK(i < 2 || std::abs(expected[i - 2] / whole - 1) < tolerance(backend), name_of(backend), ' ', i);
    }
    noise->wait();
  }
}

TEST("decoding: the filters and the mask agree between the backends") {
  std::mt19937 random(3);
  grammar::TokenSet allowed(kVocab);
  for (uint32_t token = 0; token < kVocab; ++token) {
    if (random() % 10 < (token < 150 ? 1u : 9u)) allowed.remove(token);
  }
  const std::vector<float> logits = floats_of(random_values(random, {int(kVocab)}, 2));
  const decode::FilterOptions options{.xtc = decode::Xtc{1, 0.03f, {4}}, .curve = decode::Curve{-8, {-6, -2, 0}}};
  std::vector<float> first;
  for (const auto& backend : all_backends()) {
    backend.activate();
    mx::array x = ops::only(backend, mx::array(logits.begin(), {1, int(kVocab)}), allowed.words());
    const std::vector<float> masked = floats_of(x);
    for (uint32_t token = 0; token < kVocab; ++token)
      CHECK(masked[token] == (allowed.has(token) ? logits[token] : -INFINITY), name_of(backend), ' ', token);
    for (const auto& filter : decode::make_filters(options, {}, {}, kVocab)) x = filter->apply(x, 0.5f);
    const std::vector<float> shares = floats_of(mx::softmax(x, -1));
    if (first.empty()) first = shares;
    CHECK(largest_difference(shares, first) < 1e-5, name_of(backend));
  }
}

}  // namespace mi::test::decoding_test

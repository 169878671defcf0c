#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "engine.h"
#include "engine/adapters.h"
#include "engine/convert.h"
#include "weights/tensor_writer.h"

namespace mi::test::with_media {

namespace fs = std::filesystem;
using Tokens = std::vector<uint32_t>;
using Runner = std::shared_ptr<engine::Runner>;
const fs::path kFixtures = "test/fixtures/media";
constexpr int kVocab = 352, kGreedySteps = 6;

template <class T>
std::vector<T> values_of(const mx::array& x) {
  return {x.data<T>(), x.data<T>() + x.size()};
}

// Log-probabilities and logits differ by a constant in each row.
template <class T>
void append_centred(std::span<const T> row, std::vector<float>& all) {
  const double mean = std::accumulate(row.begin(), row.end(), 0.0) / double(row.size());
  for (const T value : row) all.push_back(float(value - mean));
}

// A prompt, and what transformers makes of it.
struct Example {
  explicit Example(const std::string& name) {
    const auto stored = weights::open_safetensors(kFixtures / name / "expected.safetensors");
    const auto read = [&](const std::string& key) { return stored.at(key).read(); };
    tokens = values_of<uint32_t>(read("tokens"));
    positions = values_of<uint32_t>(read("positions"));
    prompt = {tokens.begin(), tokens.end() - kGreedySteps};
    greedy = {tokens.end() - kGreedySteps, tokens.end()};
    logits = values_of<float>(read("logits"));
    allowed_at_8_bits = 2 * values_of<float>(read("rounding"))[0];
    const Tokens runs = values_of<uint32_t>(read("runs"));
    for (size_t i = 0; i < runs.size() / 2; ++i) {
      const mx::array values = read(join("item.", i));
      media::Item item{values.ndim() == 1 ? media::Kind::sound : media::Kind::picture, int(runs[2 * i]),
                       int(runs[2 * i + 1]), Digest().then(values.data<void>(), values.nbytes())};
      if (item.kind == media::Kind::sound) {
        for (const mx::float16_t sample : values_of<mx::float16_t>(values)) item.samples.push_back(sample);
      } else {
        item.pixels = values_of<uint8_t>(values);
        std::tie(item.frames, item.height, item.width) = std::tuple(values.shape(0), values.shape(1), values.shape(2));
        std::ranges::copy(values_of<float>(read("mean")), item.mean.begin());
        std::ranges::copy(values_of<float>(read("std")), item.deviation.begin());
      }
      media.push_back(std::make_shared<media::Item>(std::move(item)));
    }
  }

  // With a change to one item, and a key to match.
  Media with(size_t index, const std::function<void(media::Item&)>& change) const {
    media::Item item = *media[index];
    change(item);
    item.key = item.key.then("changed");
    Media changed = media;
    changed[index] = std::make_shared<media::Item>(std::move(item));
    return changed;
  }
  Media with_another(size_t index) const {
    return with(index, [](media::Item& item) { std::ranges::reverse(item.pixels); });
  }

  // The log-probability of every token after that position.
  auto score_at(const Runner& runner, uint32_t position) const {
    engine::ScoringSpec spec{{tokens.begin(), tokens.begin() + position + 1}, {}};
    for (uint32_t token = 0; token < kVocab; ++token) spec.continuations.push_back({token});
    Media before = media;
    std::erase_if(before, [&](const auto& item) { return item->end() > int(position); });
    return score(runner, spec, before);
  }

  // The whole prompt runs first, then each greedy token, and then the shorter prompts.
  double error_on(const Runner& runner) const {
    std::vector<float> actual, expected;
    for (size_t turn = 0; turn < positions.size(); ++turn) {
      const size_t row = (turn + media.size()) % positions.size();
      append_centred<double>(score_at(runner, positions[row])->wait(), actual);
      append_centred<float>(std::span(logits).subspan(row * kVocab, kVocab), expected);
    }
    return relative_error(actual, expected);
  }

  std::shared_ptr<Reply> reply_on(const Runner& runner) const {
    return generate(runner, {prompt, kGreedySteps}, 0, media);
  }

  Tokens tokens, positions, prompt, greedy;
  std::vector<float> logits;
  Media media;
  // Twice transformers' own error, once its weights and their inputs are rounded so.
  double allowed_at_8_bits;
};

struct Scratch {
  Scratch() { fs::create_directories(path); }
  ~Scratch() { fs::remove_all(path); }
  const fs::path path = fs::temp_directory_path() / join("mlx-inference-", std::random_device()());
};

engine::LoadSpec spec_of(const fs::path& folder, const ops::Backend& backend = kernel_backends().front(),
                         weights::Precision quantize = {}) {
  engine::LoadSpec spec{spec_for(backend, kFixtures / folder, quantize), 512};
  spec.threads = 1;
  spec.prefixes = {true, 64 << 20};
  return spec;
}

// Our best kernels, any GPU, and the twin.
std::vector<ops::Backend> unlike_backends() {
  std::vector<ops::Backend> backends = all_backends();
  backends.erase(backends.begin() + 1, backends.begin() + kernel_backends().size());
  return backends;
}

// As in model_test.cpp: a rounding to float16, eight times over. That is in the caches, or on a GPU at five places in
// each of up to six layers.
double allowed_error(const ops::Backend& backend) {
  return 8 * (backend.is_gpu() ? std::sqrt(5.0 * 6 / 2) : 1) * 0x1p-12;
}

void check_logits(const std::string& name) {
  const Example example(name);
  for (const ops::Backend& backend : unlike_backends()) {
    const Runner runner = load(spec_of(name, backend)).runner;
    const double error = example.error_on(runner);
    CHECK(error <= allowed_error(backend), name_of(backend), ": ", error);
    CHECK(runner->stats().encoded_media == example.media.size(), name_of(backend));
  }
}

const bool floats = add_tests(
    "media: matches transformers, and encodes each item once",
    std::array{"idefics3", "smolvlm", "qwen3_vl", "qwen3_vl_moe", "qwen3_5", "gemma3", "gemma4", "gemma4-both-ways"},
    std::identity(), check_logits);

void check_quantized(const std::string& name) {
  const Example example(name);
  for (const ops::Backend& backend : unlike_backends()) {
    for (const auto& spec : {spec_of(name + "-mlx", backend), spec_of(name, backend, {8})}) {
      const double error = example.error_on(load(spec).runner);
      CHECK(error <= example.allowed_at_8_bits, name_of(backend), ' ', spec.folder.path(), ": ", error);
    }
  }
}

const bool quantized =
    add_tests("media: stays close at 8 bits, as mlx-vlm converts it and while loading",
              std::array{"idefics3", "qwen3_vl", "gemma3", "gemma4"}, std::identity(), check_quantized);

// Without shared prefixes, several prompts cut each other's steps short, within pictures too.
void check_batch(const std::string& name) {
  const Example example(name);
  const Tokens text{1, 2, 3};
  for (const ops::Backend& backend : unlike_backends()) {
    engine::LoadSpec spec = spec_of(name, backend);
    spec.prefixes = {};
    spec.cache.layout = "paged";
    const Runner runner = load(spec).runner;
    const Tokens alone = generate(runner, {text, 30})->tokens();

    const auto beside = generate(runner, {text, 30});
    const auto replies = {example.reply_on(runner), example.reply_on(runner)};
    const auto beams = search(runner, {example.prompt, 3}, {.width = 2, .length_penalty = 0}, example.media);
    const auto scores = score(runner, {example.prompt, {example.greedy}}, example.media);
    for (const auto& reply : replies) CHECK(reply->tokens() == example.greedy, name_of(backend));
    CHECK(beside->tokens() == alone || backend.plain, name_of(backend));

    double expected = 0;
    for (int step = 0; step < kGreedySteps; ++step) {
      const auto row = std::span(example.logits).subspan((example.media.size() + step) * kVocab, kVocab);
      double total = 0;
      for (const float logit : row) total += std::exp(logit);
      expected += row[example.greedy[step]] - std::log(total);
    }
    // Each logit is of the order of 1.
    const double allowed = 2 * kGreedySteps * allowed_error(backend), actual = scores->wait()[0];
    CHECK(std::abs(actual - expected) < allowed, name_of(backend), ": ", actual, " against ", expected);
    for (const decode::Hypothesis& beam : beams->wait()) {
      const double own = score(runner, {example.prompt, {tokens_of(beam)}}, example.media)->wait()[0];
      CHECK(std::abs(beam.score - own) < allowed, name_of(backend), ": ", beam.score, " against ", own);
    }
  }
}

const bool batches = add_tests("media: replies, beams and scores share a batch with text",
                               std::array{"qwen3_vl", "qwen3_5", "gemma3"}, std::identity(), check_batch);

TEST("media: drafts, grammars and quantized caches follow a picture") {
  for (const char* name : {"qwen3_vl", "gemma3"}) {
    const Example example(name);
    engine::LoadSpec spec = spec_of(name);
    const Tokens plain = generate(load(spec).runner, {example.prompt, 24}, 0, example.media)->tokens();
    spec.draft = {draft::DraftSpec::Kind::folder, Folder(kFixtures / name), 3, true, true};
    const auto drafted = generate(load(spec).runner, {example.prompt, 24}, 0, example.media);
    CHECK(drafted->tokens() == plain && drafted->reports.back().drafts->drafted > 0, name);

    // The forced text runs in the step of the last picture.
    const auto vocabulary = tiny_vocabulary(kVocab);
    engine::GenerationSpec bound{example.prompt, 12, {compile(*vocabulary, R"(root ::= "xyz" [a-z]+)")}};
    const Tokens filled = generate(load(spec_of(name)).runner, bound, 0, example.media)->tokens();
    bound.fill = false;
    CHECK(filled == generate(load(spec_of(name)).runner, bound, 0, example.media)->tokens() && filled[2] == 'z', name);
  }
  const Example example("qwen3_5");
  for (const ops::Backend& backend : unlike_backends()) {
    engine::LoadSpec spec = spec_of("qwen3_5", backend);
    spec.cache.encoding = "int8";
    const double error = example.error_on(load(spec).runner);
    CHECK(error <= example.allowed_at_8_bits, name_of(backend), ": ", error);
  }
}

// Of noise, and with the tokens before and after it.
std::pair<Tokens, Media> noise_prompt(int height, int width, int length) {
  std::mt19937 random(1);
  media::Item item{media::Kind::picture, 70, length, {}, {}, 1, height, width, {128, 128, 128}, {128, 128, 128}};
  std::generate_n(std::back_inserter(item.pixels), 3 * height * width, [&] { return uint8_t(random()); });
  Tokens tokens(item.end() + 5);
  for (uint32_t& token : tokens) token = random() % 256;
  return {tokens, {std::make_shared<media::Item>(std::move(item))}};
}

TEST("media: a head's drafts follow a picture") {
  const auto [tokens, media] = noise_prompt(16, 24, 24);
  engine::LoadSpec spec = spec_of("../models/qwen3_5-multimodal");
  const Tokens plain = generate(load(spec).runner, {tokens, 16}, 0, media)->tokens();
  spec.draft = {draft::DraftSpec::Kind::folder, "test/fixtures/drafters/qwen3_5-mtp-split", 2};
  const auto drafted = generate(load(spec).runner, {tokens, 16}, 0, media);
  CHECK(drafted->tokens() == plain && drafted->reports.back().drafts->drafted > 0);
}

TEST("media: a picture that sees itself whole gets one step, however long it is") {
  const Scratch folder;
  const fs::path fixture = kFixtures / "gemma4-both-ways";
  fs::copy(fixture / "model.safetensors", folder.path);
  std::string config = Folder(fixture).read_text("config.json");
  const std::string pooling = R"("pooling_kernel_size": )";
  config[config.find(pooling) + pooling.size()] = '1';
  std::ofstream(folder.path / "config.json") << config;

  const auto [tokens, media] = noise_prompt(40, 40, 400);
  std::vector<double> scores;
  for (const ops::Backend& backend : {twin(), kernel_backends().front()}) {
    CHECK(media[0]->length > backend.max_step_tokens());
    const Runner runner = load(spec_of(folder.path, backend)).runner;
    const auto reply = generate(runner, {tokens, 1}, 0, media);
    reply->wait();
    for (const auto& report : reply->reports)
      CHECK(report.prefilled <= media[0]->start || report.prefilled >= media[0]->end(), report.prefilled);
    scores.push_back(score(runner, {tokens, {{1, 2, 3}}}, media)->wait()[0]);
  }
  CHECK(std::abs(scores[0] - scores[1]) < 3 * allowed_error(twin()), scores[0], " against ", scores[1]);
}

int cached_of(const std::shared_ptr<Reply>& reply) {
  reply->wait();
  return reply->reports.back().cached;
}

void check_prefixes(const std::string& name) {
  const Example example(name);
  const Runner runner = load(spec_of(name)).runner;
  const size_t items = example.media.size();
  CHECK(cached_of(example.reply_on(runner)) == 0 && runner->stats().encoded_media == items);

  Tokens follow_up = example.tokens, other_question = example.prompt;
  follow_up.insert(follow_up.end(), {5, 6, 7});
  other_question[example.media.back()->end() + 1] = 5;
  CHECK(cached_of(generate(runner, {follow_up, 2}, 0, example.media)) >= int(example.tokens.size()) - 1);
  CHECK(cached_of(generate(runner, {other_question, 2}, 0, example.media)) >= example.media.back()->end());
  Tokens other_start = example.prompt;
  other_start[1] = 5;
  CHECK(cached_of(generate(runner, {other_start, 2}, 0, example.media)) <= 1);
  CHECK(runner->stats().encoded_media == items);

  const Media another = example.with_another(1);
  const auto changed = generate(runner, {example.prompt, kGreedySteps}, 0, another);
  CHECK(cached_of(changed) <= another[1]->start && runner->stats().encoded_media == items + 1);
  CHECK(changed->drawn() == generate(load(spec_of(name)).runner, {example.prompt, kGreedySteps}, 0, another)->tokens());
  CHECK(cached_of(generate(runner, {example.prompt, 1})) <= example.media[0]->start);
  CHECK(example.reply_on(runner)->tokens() == example.greedy);
}

const bool prefixes = add_tests("media: a follow-up encodes nothing again, and another picture never hits",
                                std::array{"idefics3", "qwen3_5", "gemma3"}, std::identity(), check_prefixes);

// A copy of a fixture's config and weights, with a change to the latter.
void copy_changed(const std::string& name, const fs::path& to,
                  const std::function<void(std::map<std::string, mx::array>&)>& change) {
  std::map<std::string, mx::array> tensors;
  for (const auto& [key, tensor] : weights::open_shards(kFixtures / name)) tensors.emplace(key, tensor.read());
  change(tensors);
  fs::copy(kFixtures / name / "config.json", to);
  weights::write_safetensors(to / "model.safetensors", tensors);
}

TEST("media: pages on disk go by the pictures and by the encoder") {
  const Example example("idefics3");
  const Scratch pages, tuned;
  const auto cached_in = [&](const fs::path& folder, const Media& media, size_t encoded) {
    engine::LoadSpec spec = spec_of(folder);
    spec.prefixes = {true, 0, pages.path, 64 << 20};
    const Runner runner = load(spec).runner;
    const auto reply = generate(runner, {example.prompt, kGreedySteps}, 0, media);
    const int cached = cached_of(reply);
    CHECK(runner->stats().encoded_media == encoded, runner->stats().encoded_media);
    CHECK(!cached || reply->drawn() == example.greedy);
    std::promise<void> written;
    engine::post_io(engine::Urgency::background, [&] { written.set_value(); });
    written.get_future().wait();
    return cached;
  };
  const size_t items = example.media.size();
  const size_t past_page =
      std::ranges::count_if(example.media, [](const auto& item) { return item->end() > cpu::kPage; });
  CHECK(cached_in("idefics3", example.media, items) == 0);
  CHECK(cached_in("idefics3", example.media, past_page) == cpu::kPage && past_page < items);
  CHECK(cached_in("idefics3", example.with_another(2), items) == 0);
  copy_changed("idefics3", tuned.path, [](auto& tensors) {
    *tensors.at("model.connector.modality_projection.proj.weight").template data<uint16_t>() ^= 1;
  });
  CHECK(cached_in(tuned.path, example.media, items) == 0);
}

engine::Estimate estimate(const engine::LoadSpec& spec) {
  const auto sizes = std::make_shared<Collector<engine::Nothing, engine::Estimate>>();
  engine::estimate_model(spec, sizes);
  return sizes->wait();
}

TEST("media: an encoder takes memory on first use, and requests that lack memory take turns") {
  const Example example("gemma3");
  engine::LoadSpec spec = spec_of("gemma3");
  spec.prefixes = {};
  const engine::Estimate sizes = estimate(spec);
  const size_t fixed = sizes.weight_bytes + sizes.work_bytes;
  const Runner ample = load(spec).runner;
  generate(ample, {{1, 2, 3}, 2})->wait();
  CHECK(ample->stats().memory_bytes < fixed + sizes.encoder_bytes + sizes.cache_bytes && sizes.encoder_bytes > 0);

  // In steps, up to the least in which a request ends.
  spec.memory_limit = fixed + sizes.cache_bytes;
  for (int refusals = 0;; ++refusals, spec.memory_limit += sizes.cache_bytes / 4) {
    const Runner tight = load(spec).runner;
    try {
      example.reply_on(tight)->wait();
    } catch (const Error& error) {
      CHECK(error.code() == Code::out_of_memory && contains(error.what(), "memoryLimit"), error.what());
      CHECK(generate(tight, {{1, 2, 3}, 2})->tokens().size() == 2);
      continue;
    }
    std::vector<std::shared_ptr<Reply>> replies;
    for (int i = 0; i < 4; ++i) replies.push_back(example.reply_on(tight));
    for (const auto& reply : replies) CHECK(reply->tokens() == example.greedy);
    CHECK(refusals > 0 && tight->stats().memory_bytes <= spec.memory_limit);
    break;
  }
}

TEST("media: a request that is cancelled between slices encodes no more, and holds nothing") {
  struct Impatient : Reply {
    bool cancelled() const override { return runner->stats().encoded_media > 0; }
    engine::Runner* runner;
  };
  const Example example("idefics3");
  engine::LoadSpec spec = spec_of("idefics3");
  spec.prefixes = {};
  const engine::Estimate sizes = estimate(spec);
  const Runner runner = load(spec).runner;
  const auto reply = std::make_shared<Impatient>();
  reply->runner = runner.get();
  submit<engine::Generation>(runner, example.media, engine::GenerationSpec{example.prompt, 9}, reply);
  error_of(Code::disposed, [&] { reply->wait(); });
  error_of(Code::invalid_argument, [&] { generate(runner, {{kVocab}, 1})->wait(); });
  CHECK(runner->stats().encoded_media == 1);
  CHECK(runner->stats().memory_bytes == sizes.weight_bytes + sizes.work_bytes + sizes.encoder_bytes);
  CHECK(example.reply_on(runner)->tokens() == example.greedy);
}

TEST("media: what an encoder cannot take is refused, and the model goes on") {
  using Item = media::Item;
  const Example example("gemma4");
  const engine::LoadedModel model = load(spec_of("gemma4"));
  CHECK((model.media == std::vector{media::Kind::picture, media::Kind::sound}));
  const auto refusal = [&](const Runner& runner, Code code, const Media& media) {
    return error_of(code, [&] { generate(runner, {example.prompt, 1}, 0, media)->wait(); });
  };
  const auto refuses = [&](size_t index, const char* reason, const std::function<void(Item&)>& change) {
    const std::string message = refusal(model.runner, Code::invalid_argument, example.with(index, change));
    CHECK(contains(message, reason), message);
  };
  refuses(0, "the encoder makes 70", [](Item& item) { --item.length; });
  refuses(0, "multiples of 6", [](Item& item) { ++item.width; });
  refuses(0, "sides of up to 420", [](Item& item) { item.width = 6000; });
  refuses(0, "1 at a time", [](Item& item) { item.frames = 2; });
  refuses(0, "three bytes", [](Item& item) { item.pixels.pop_back(); });
  refuses(0, "image_std", [](Item& item) { item.deviation[1] = 0; });
  refuses(1, "NaN", [](Item& item) { item.samples[9] = NAN; });
  refuses(1, "in order", [](Item& item) { item.start = 0; });
  refuses(2, "must follow", [&](Item& item) { item.start = int(example.prompt.size()) - item.length; });
  refuses(1, "from 161 to 480000", [](Item& item) { item.samples.resize(160); });
  refuses(1, "from 161 to 480000", [](Item& item) { item.samples.resize(480'001); });
  CHECK(contains(refusal(load(spec_of("gemma4-both-ways")).runner, Code::unsupported, example.media), "sound"));
  CHECK(model.runner->stats().encoded_media == 0 && example.reply_on(model.runner)->tokens() == example.greedy);

  const Scratch damaged, bare;
  copy_changed("gemma4", damaged.path, [](auto& all) { all.erase("model.embed_audio.embedding_projection.weight"); });
  const Runner partly = load(spec_of(damaged.path)).runner;
  CHECK(contains(refusal(partly, Code::invalid_model, example.media), "embed_audio"));
  CHECK(example.score_at(partly, example.positions[0])->wait().size() == kVocab);
  copy_changed("gemma4", bare.path, [](auto& all) {
    std::erase_if(all, [](const auto& entry) { return weights::is_in_encoder(entry.first); });
  });
  CHECK(load(spec_of(bare.path)).media.empty());
}

TEST("media: an adapter changes the tokens of a picture too, and is refused if it changes the encoder") {
  const Example example("idefics3");
  const Runner runner = load(spec_of("idefics3")).runner;
  const std::string module = "model.text_model.layers.0.self_attn.o_proj";
  std::mt19937 random(1);
  const mx::array down = random_values(random, {2, 32}, 0.3f), up = random_values(random, {32, 2}, 0.3f);
  const auto adapted = [&](const std::string& target) {
    const Scratch folder;
    std::ofstream(folder.path / "adapter_config.json") << R"({"r": 2, "lora_alpha": 2})";
    std::map<std::string, mx::array> tensors;
    for (const std::string& name : {module, target})
      tensors.insert({{name + ".lora_A.weight", down}, {name + ".lora_B.weight", up}});
    weights::write_safetensors(folder.path / "adapter_model.safetensors", tensors);
    const auto loaded = std::make_shared<Collector<engine::Nothing, engine::LoadedAdapter>>();
    engine::load_adapter(runner, folder.path, loaded);
    const auto scores = std::make_shared<Collector<engine::Nothing, std::vector<double>>>();
    engine::post([&, adapter = loaded->wait().adapter] {
      const auto request =
          std::make_shared<engine::Scoring>(engine::ScoringSpec{example.prompt, {example.greedy}}, scores);
      request->adapter = adapter;
      request->media = example.media;
      runner->submit(request);
    });
    return scores->wait()[0];
  };
  const Scratch merged;
  copy_changed("idefics3", merged.path, [&](auto& tensors) {
    mx::array& weights = tensors.at(module + ".weight");
    (weights = weights + mx::matmul(up, down, mx::Device::cpu)).eval();
  });
  const auto plain = [&](const Runner& own) {
    return score(own, {example.prompt, {example.greedy}}, example.media)->wait()[0];
  };
  const double expected = plain(load(spec_of(merged.path)).runner), allowed = kGreedySteps * 0x1p-9;
  CHECK(std::abs(plain(runner) - expected) > 10 * allowed);
  CHECK(std::abs(adapted(module) - expected) < allowed);
  error_of(Code::unsupported, [&] { adapted("model.vision_model.encoder.layers.0.self_attn.q_proj"); });
}

TEST("media: a converted checkpoint keeps its encoders") {
  for (const char* name : {"idefics3", "qwen3_vl_moe", "gemma4"}) {
    const Scratch folder;
    const auto settings = std::make_shared<Collector<engine::LoadProgress, std::string>>();
    engine::convert_model(spec_of(name, kernel_backends().front(), {8, 32}), folder.path, settings);
    std::ofstream(folder.path / "config.json") << R"({"quantization":)" << settings->wait() << ','
                                               << Folder(kFixtures / name).read_text("config.json").substr(1);
    const Example example(name);
    const double error = example.error_on(load(spec_of(folder.path)).runner);
    CHECK(error <= example.allowed_at_8_bits, name, ": ", error);
  }
}

}  // namespace mi::test::with_media

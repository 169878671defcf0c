#include <cmath>
#include <filesystem>

#include "engine.h"
#include "engine/window_jobs.h"
#include "speech/vad.h"

namespace mi::test::whisper_test {

namespace fs = std::filesystem;
const fs::path kFixtures = "test/fixtures/speech";
const std::string kCases[] = {"transformers", "turbo", "mlx", "mlx-q4"};

std::string same(const std::string& name) { return name; }
mx::array read_array(const fs::path& file, const char* name) { return weights::open_safetensors(file).at(name).read(); }

std::vector<float> input() {
  twin().activate();
  return floats_of(read_array(kFixtures / "models/input.safetensors", "samples"));
}

template <class T>
std::vector<T> numbers(const Json& list) {
  std::vector<T> values;
  for (const Json& each : list.list()) values.push_back(T(each.number()));
  return values;
}

// The model, driven by hand.
struct Stages {
  Stages(const ops::Backend& backend, const fs::path& folder, const std::vector<float>& samples)
      : config(models::WhisperConfig::parse(weights::read_config(folder))),
        loader((backend.activate(), backend), weights::read_config(folder), weights::open_shards(folder), {},
               mx::float16),
        encoder(config, loader),
        decoder(models::build_whisper_decoder(config, loader)),
        mel(size_t(2) * config.encoder.positions * config.mel_bins) {
    models::read_alignment_heads(config, loader);
    loader.refuse_unused();
    loader.allocate();
    while (loader.read_slice()) {
    }
    const int positions = config.encoder.positions;
    speech::Mel(backend.host, config.mel_bins)(samples, 2 * positions, mel.data());
    ops::Memory own(loader.backend(), *ops::Budget::open(backend), encoder.own_shape(), positions);
    encoded = encoder.embed(mx::array(mel.begin(), {2 * positions, config.mel_bins}));
    for (int i = 0; i < config.encoder.layers; ++i) (encoded = encoder.block(i, encoded, own)).eval();
    encoded = encoder.finish(encoded);
  }

  std::vector<float> logits(const mx::array& tokens) const {
    ops::Memory memory(loader.backend(), *ops::Budget::open(loader.backend()), encoder.decoder_shape(),
                       config.encoder.positions);
    for (int i = 0; i < config.decoder.layers; ++i) mx::eval(encoder.remember(i, encoded, memory));
    cache::KvCache cache(plan_for(loader.backend(), decoder->shape().cache.layers[0]));
    std::vector<uint32_t> all(tokens.size());
    std::iota(all.begin(), all.end(), 0);
    const models::Batch batch{{cache.extend(int(all.size()))}, all, {{&memory, all}}};
    return floats_of(decoder->logits(decoder->forward(decoder->embed(tokens), batch)));
  }

  models::WhisperConfig config;
  weights::Loader loader;
  models::WhisperEncoder encoder;
  std::unique_ptr<models::LanguageModel> decoder;
  std::vector<float> mel;
  mx::array encoded{0};
};

// As for language models: the coarsest rounding, grown eightfold.
double allowed_error(const ops::Backend& backend, bool quantized) {
  return 8 * (backend.is_gpu() ? std::sqrt(5.0) * 0x1p-12 : quantized && !backend.plain ? 0.006 : 0x1p-12);
}

// The quietest bins lie 80 dB below the loudest, so float32 leaves an error of 2^-24 * 10^4 in their amplitude.
constexpr float kMelError = 1e-3f;

void check_stages(const std::string& name) {
  const fs::path folder = kFixtures / "models" / name;
  const auto expected = [&](const char* key) { return floats_of(read_array(folder / "expected.safetensors", key)); };
  for (const auto& backend : all_backends()) {
    const Stages stages(backend, folder, input());
    const float mel = largest_difference(stages.mel, expected("mel"));
    const double encoded = relative_error(floats_of(stages.encoded), expected("encoded"));
    const double logits =
        relative_error(stages.logits(read_array(folder / "expected.safetensors", "tokens")), expected("logits"));
    CHECK(mel < kMelError, name_of(backend), ' ', mel);
    CHECK(std::max(encoded, logits) < allowed_error(backend, name == "mlx-q4"), name_of(backend), ' ', encoded, ' ',
          logits);
  }
}

const bool stages = add_tests("whisper: mel, encoder and logits match the reference", kCases, same, check_stages);

// The test of the transcriber, which downloads the model, runs this one.
const bool real =
    std::getenv("WHISPER_TINY") && add_test("whisper-tiny: mel and encoder match transformers", [] {
      const File wav(std::getenv("WHISPER_TINY_CLIP"));
      std::vector<int16_t> whole((wav.size() - 44) / 2);
      wav.read(44, 2 * whole.size(), whole.data());
      std::vector<float> samples;
      for (const int16_t sample : whole) samples.push_back(sample / 32768.0f);

      const ops::Backend backend = ops::Backend::choose(ops::DeviceChoice::cpu, 0);
      const Stages stages(backend, std::getenv("WHISPER_TINY"), samples);
      const auto thinned = [](const mx::array& x) { return floats_of(mx::slice(x, {0, 0}, x.shape(), {16, 1})); };
      const auto expected = [](const char* key) {
        return floats_of(read_array(kFixtures / "whisper-tiny.safetensors", key));
      };
      const float mel = largest_difference(thinned(mx::array(stages.mel.begin(), {3000, 80})), expected("mel"));
      const double encoded = relative_error(thinned(stages.encoded), expected("encoded"));
      CHECK(mel < kMelError && encoded < allowed_error(backend, false), mel, ' ', encoded);
    });

template <class Result>
using Outcome = std::shared_ptr<Collector<engine::Nothing, Result>>;

// A fixture's model and window, driven as the binding drives them.
class Loaded {
 public:
  Loaded(const ops::Backend& backend, const std::string& name) {
    const File json(kFixtures / "models" / name / "expected.json");
    expected = Json::parse(json.read_text(0, json.size()), json.path());
    const auto loading = std::make_shared<Collector<engine::LoadProgress, engine::LoadedWhisper>>();
    engine::load_whisper(spec_for(backend, kFixtures / "models" / name), loading);
    whisper = loading->wait();
    window = encode(input(), whisper.config.encoder.positions)->wait();
  }

  Outcome<std::shared_ptr<engine::Window>> encode(const std::vector<float>& samples, int positions) const {
    const auto outcome = std::make_shared<Collector<engine::Nothing, std::shared_ptr<engine::Window>>>();
    engine::post([=, transcriber = whisper.transcriber] { transcriber->encode(samples, positions, outcome); });
    return outcome;
  }

  template <class Result, class Spec>
  Outcome<Result> run(std::shared_ptr<engine::Request> (*make)(
                          engine::WindowPrompt, Spec, std::shared_ptr<engine::Listener<engine::Nothing, Result>>),
                      const Json& entry, std::type_identity_t<Spec> spec) const {
    const auto outcome = std::make_shared<Collector<engine::Nothing, Result>>();
    engine::post([transcriber = whisper.transcriber, request = make({window, numbers<uint32_t>(entry["prompt"])}, spec,
                                                                    outcome)] { transcriber->submit(request); });
    return outcome;
  }

  Outcome<engine::Decoded> decode(const Json& entry, float temperature = 0, uint64_t seed = 0) const {
    const auto id = [&](const char* key) { return uint32_t(expected[key].number()); };
    const speech::Vocabulary vocabulary{id("endToken"), id("firstTimestamp"), id("maxInitialTimestamp"),
                                        numbers<uint32_t>(expected["suppress"])};
    return run(engine::decode_window, entry,
               {int(entry["startIndex"].number()),
                id("noSpeechToken"),
                {vocabulary, int(entry["maxTokens"].number()), temperature, int(entry["width"].number()), seed}});
  }

  Json expected;
  engine::LoadedWhisper whisper;
  std::shared_ptr<engine::Window> window;
};

// The references' choices hold against errors of 0.01 in the logits, which is less than rounding to int8 makes.
std::vector<ops::Backend> exact_backends(const std::string& name) {
  return name == "mlx-q4" ? std::vector{twin()} : all_backends();
}

void check_decodings(const std::string& name) {
  for (const auto& backend : exact_backends(name)) {
    const Loaded loaded(backend, name);
    const Json entries = loaded.expected["decodings"];
    std::vector<Outcome<engine::Decoded>> batch;
    for (const Json& entry : entries.list()) batch.push_back(loaded.decode(entry));
    for (size_t i = 0; i < batch.size(); ++i) {
      const Json& entry = entries.list()[i];
      const auto [best, no_speech] = batch[i]->wait();
      CHECK(best.tokens == numbers<uint32_t>(entry["tokens"]), name_of(backend), " decoding ", i);
      CHECK(std::abs(best.logprob - entry["logprob"].number()) < 0.01 * double(best.tokens.size()), name_of(backend),
            ' ', best.logprob);
      CHECK(std::abs(std::log(no_speech / entry["noSpeech"].number())) < (backend.is_gpu() ? 0.05 : 0.01),
            name_of(backend), ' ', no_speech);
      CHECK(backend.plain || loaded.decode(entry)->wait().best.logprob == best.logprob, name_of(backend), " alone ", i);
    }
  }
}

const bool decodings =
    add_tests("whisper: a batch of greedy and beam searches matches OpenAI's", kCases, same, check_decodings);

void check_alignment(const std::string& name) {
  for (const auto& backend : exact_backends(name)) {
    const Loaded loaded(backend, name);
    const Json entry = loaded.expected["alignment"], listed = entry["heads"];
    std::vector<models::AttentionHead> heads;
    for (const Json& head : listed.list()) heads.push_back({numbers<int>(head)[0], numbers<int>(head)[1]});
    const auto [starts, probabilities] =
        loaded
            .run(engine::align_window, entry,
                 {int(entry["startIndex"].number()), int(entry["positions"].number()), heads})
            ->wait();
    CHECK(starts == numbers<uint32_t>(entry["starts"]), name_of(backend));
    CHECK(largest_difference(probabilities, numbers<float>(entry["probabilities"])) < 0.01f, name_of(backend));
    if (!name.starts_with("mlx")) continue;
    const auto equal = [](auto a, auto b) { return a.layer == b.layer && a.head == b.head; };
    CHECK(std::ranges::equal(loaded.whisper.alignment_heads, heads, equal));
  }
}

const bool alignments = add_tests("whisper: token times match OpenAI's", kCases, same, check_alignment);

TEST("whisper: samples follow their seed and the timestamp rules, and a cold one is the greedy one") {
  for (const auto& backend : all_backends()) {
    const Loaded loaded(backend, "transformers");
    const Json entries = loaded.expected["decodings"], &five = entries.list()[2];
    const auto first = uint32_t(loaded.expected["firstTimestamp"].number());
    std::set<std::vector<uint32_t>> distinct;
    for (uint64_t seed = 0; seed < 6; ++seed) {
      const auto tokens = loaded.decode(five, 1, seed)->wait().best.tokens;
      CHECK(tokens == loaded.decode(five, 1, seed)->wait().best.tokens, name_of(backend));
      distinct.insert(tokens);
      std::vector<uint32_t> times;
      std::ranges::copy_if(tokens, std::back_inserter(times), [&](uint32_t token) { return token >= first; });
      CHECK(tokens[0] >= first && tokens[1] < first && std::ranges::is_sorted(times), name_of(backend));
    }
    CHECK(distinct.size() > 3, name_of(backend));
    const Json& greedy = entries.list()[0];
    CHECK(loaded.decode(greedy, 1e-4f)->wait().best.tokens == numbers<uint32_t>(greedy["tokens"]), name_of(backend));
  }
}

TEST("whisper: disposal fails what is waiting, and frees the windows") {
  const Loaded loaded(tested_backends().front(), "transformers");
  const Json entry = loaded.expected["decodings"].list()[2];
  std::promise<void> queued;
  engine::post([&] { queued.get_future().wait(); });
  const auto encoding = loaded.encode({}, 1);
  const auto decoding = loaded.decode(entry);
  engine::post([&] { loaded.whisper.transcriber->dispose(); });
  queued.set_value();
  error_of(Code::disposed, [&] { encoding->wait(); });
  error_of(Code::disposed, [&] { decoding->wait(); });
  error_of(Code::disposed, [&] { loaded.decode(entry)->wait(); });
  CHECK(!loaded.window->memory);
}

TEST("whisper: windows of any length decode, and samples that are not numbers fail alone") {
  for (const auto& backend : all_backends()) {
    Loaded loaded(backend, "mlx-q4");
    const Json entry = loaded.expected["decodings"].list()[1];
    loaded.window = loaded.encode(std::vector<float>(999, NAN), 20)->wait();
    error_of(Code::non_finite, [&] { loaded.decode(entry)->wait(); });
    for (const int positions : {1, 2, 128, 129}) {
      loaded.window = loaded.encode(std::vector<float>(320, 0.1f), positions)->wait();
      CHECK(loaded.decode(entry)->wait().best.logprob < 0, name_of(backend), ' ', positions);
    }
  }
}

TEST("vad: matches Silero's probabilities, however the recording is cut") {
  twin().activate();
  const auto samples = floats_of(read_array(kFixtures / "vad.safetensors", "samples"));
  const auto expected = floats_of(read_array(kFixtures / "vad.safetensors", "probabilities"));
  for (const auto& backend : kernel_backends()) {
    speech::Vad whole(backend.host, "assets/silero_vad_16k.safetensors"),
        cut(backend.host, "assets/silero_vad_16k.safetensors");
    const std::vector<float> chances = whole(samples);
    CHECK(largest_difference(chances, expected) < 1e-4f, name_of(backend), ' ', largest_difference(chances, expected));
    std::vector<float> joined;
    for (size_t at = 0, chunks = 0; at < samples.size(); at += 512 * chunks++) {
      for (const float chance : cut(std::span(samples).subspan(at, std::min(512 * chunks, samples.size() - at))))
        joined.push_back(chance);
    }
    CHECK(joined == chances, name_of(backend));
  }
}

}  // namespace mi::test::whisper_test

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "engine.h"
#include "weights/checkpoint.h"

namespace mi::test::model_test {

namespace fs = std::filesystem;
const fs::path kFixtures = "test/fixtures/models";

template <class T>
std::vector<T> read_values(const fs::path& folder, const char* name) {
  const mx::array values = weights::open_safetensors(folder / "expected.safetensors").at(name).read();
  return {values.data<T>(), values.data<T>() + values.size()};
}

// A fixture's config with its weights, which may be another fixture's.
class Folder {
 public:
  explicit Folder(const fs::path& fixture)
      : path_(fs::temp_directory_path() / join("mlx-inference-", std::random_device()())) {
    std::string base = fixture.filename();
    std::ifstream(fixture / "base") >> base;
    fs::copy(kFixtures / base, path_);
    fs::copy_file(fixture / "config.json", path_ / "config.json", fs::copy_options::overwrite_existing);
  }
  ~Folder() { fs::remove_all(path_); }
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

std::shared_ptr<engine::Runner> load_on(const ops::Backend& backend, const fs::path& folder,
                                        weights::Precision quantize = {}) {
  const engine::LoadedModel model = load({spec_for(backend, folder, quantize)});
  CHECK(model.device == backend.device_name());
  return model.runner;
}

// The coarsest rounding on the way, as a root mean square: the float16 cache, int8 inputs, or a GPU's bfloat16. Some
// ten roundings and a peaked softmax make it up to eight times larger in the logits.
double allowed_error(const ops::Backend& backend, const fs::path& folder) {
  bool bfloat16 = false;
  for (const auto& [name, tensor] : weights::open_shards(folder)) bfloat16 |= tensor.dtype == mx::bfloat16;
  const Json config = weights::read_config(folder);
  // The twins round a trellis to 8 bits, which costs as much.
  const bool int8 = backend.plain ? contains(mi::Folder(folder).read_text("config.json"), "trellis")
                                  : config.has("quantization") || config.has("quantization_config");
  // A GPU rounds at some five times as many places, in the usual two or three layers. Gemma 4's fixture has five, and
  // transformers in float16 errs by 0.0042 on it, against 0.0017 on two.
  const int layers = (config.has("text_config") ? config["text_config"] : config)["num_hidden_layers"].size(8);
  const double places = layers > 3 ? 5.0 * layers / 2 : 5.0;
  if (backend.is_gpu() && !int8) return 8 * std::sqrt(places) * (bfloat16 ? 0x1p-9 : 0x1p-12);
  return 8 * (int8 ? 0.006 : 0x1p-12);
}

std::vector<float> logits_at(const std::vector<uint32_t>& positions, const std::vector<float>& all, size_t vocab) {
  std::vector<float> picked;
  for (const uint32_t at : positions)
    picked.insert(picked.end(), all.begin() + at * vocab, all.begin() + (at + 1) * vocab);
  return picked;
}

// One fixture on one backend.
class Trial {
 public:
  Trial(const fs::path& fixture, const fs::path& folder, const ops::Backend& backend)
      : backend_(backend),
        label_(join(name_of(backend), ' ', fixture.filename())),
        allowed_(allowed_error(backend, folder)),
        tokens_(read_values<uint32_t>(fixture, "tokens")),
        positions_(read_values<uint32_t>(fixture, "positions")),
        greedy_(read_values<uint32_t>(fixture, "greedy")),
        expected_(read_values<float>(fixture, "logits")) {
    engine::LoadSpec spec{spec_for(backend, folder), int(tokens_.size() + greedy_.size())};
    spec.threads = 1;
    spec.prefixes = {true, 64 << 20};
    const engine::LoadedModel model = load(spec);
    CHECK(model.device == backend.device_name());
    runner_ = model.runner;
  }

  void check_logits() const {
    const size_t vocab = expected_.size() / positions_.size();
    const auto session = engine::make_owned<engine::Session>();
    const auto whole = logits_at(positions_, forward(runner_, {session, 0, tokens_, true}), vocab);
    // Each kept token runs alone, as do all the first ones, which take a sliding window past its start.
    std::vector<float> stepped;
    uint32_t done = 0;
    for (const uint32_t at : positions_) {
      std::vector<float> last;
      while (done <= at) {
        const uint32_t end = done < 32 || done == at ? done + 1 : at;
        last = forward(runner_, {session, int(done), {&tokens_[done], tokens_.data() + end}, false});
        done = end;
      }
      stepped.insert(stepped.end(), last.begin(), last.end());
    }
    const uint32_t middle = positions_[5];
    const auto rewound = forward(runner_, {session, int(middle), {tokens_[middle]}, false});
    std::vector<float> patched = stepped;
    std::copy(rewound.begin(), rewound.end(), patched.begin() + 5 * vocab);
    for (const auto& logits : {whole, stepped, patched}) {
      CHECK(relative_error(logits, expected_) <= allowed_, label_, ": ", relative_error(logits, expected_));
      CHECK(backend_.plain || logits == whole, label_);
    }
  }

  void check_replies() const {
    const auto others = {generate(runner_, {{1, 2, 3}, 20}),
                         generate(runner_, {{tokens_.rbegin(), tokens_.rbegin() + 40}, 8})};
    check_reply(0, 0);
    for (const auto& other : others) other->wait();
    check_reply(0, int(tokens_.size()) - 1);
    check_reply(4, int(tokens_.size()) - 1);
  }

 private:
  // After the first `given` of the greedy tokens.
  void check_reply(int given, int least_cached) const {
    std::vector<uint32_t> prompt = tokens_;
    prompt.insert(prompt.end(), greedy_.begin(), greedy_.begin() + given);
    const auto reply = generate(runner_, {prompt, int(greedy_.size()) - given});
    const std::vector<uint32_t> drawn = reply->tokens();
    CHECK(reply->reports.back().cached >= least_cached, label_, ": ", reply->reports.back().cached);
    // The fixtures' margins are not wide enough for a GPU's bfloat16.
    CHECK(backend_.is_gpu() || drawn == std::vector(greedy_.begin() + given, greedy_.end()), label_, " after ", given);
  }

  ops::Backend backend_;
  std::string label_;
  double allowed_;
  std::vector<uint32_t> tokens_, positions_, greedy_;
  std::vector<float> expected_;
  std::shared_ptr<engine::Runner> runner_;
};

void check_fixture(const fs::path& fixture) {
  const Folder folder(fixture);
  for (const auto& backend : all_backends()) {
    Trial(fixture, folder.path(), backend).check_logits();
    // Batches and prefixes work alike with every level of our kernels.
    if (!backend.plain && backend.host.kernels != kernel_backends().front().host.kernels) continue;
    Trial(fixture, folder.path(), backend).check_replies();
  }
}

std::vector<fs::path> fixtures() {
  std::vector<fs::path> found;
  for (const auto& entry : fs::directory_iterator(kFixtures)) {
    if (fs::exists(entry.path() / "expected.safetensors")) found.push_back(entry);
  }
  std::sort(found.begin(), found.end());
  return found;
}

const bool checkpoints = add_tests(
    "models: matches its reference, whole, stepped, in a batch and from a prefix", fixtures(),
    [](const fs::path& fixture) { return fixture.filename().string(); }, check_fixture);

TEST("models: overlapping replies match the reference's greedy tokens, while others come and go") {
  for (const char* name : {"llama-f32", "llama-f16", "qwen3-bf16"}) {
    const auto tokens = read_values<uint32_t>(kFixtures / name, "tokens"),
               greedy = read_values<uint32_t>(kFixtures / name, "greedy");
    for (const auto& backend : all_backends()) {
      const auto runner = load_on(backend, kFixtures / name);
      const auto noise =
          generate(runner, {{1, 2, 3}, 30, {}, {.sampling = {1, 20, 0.9f}, .filters = {1.2f, 0.1f}, .logprobs = 3}});
      const auto first = generate(runner, {tokens, int(greedy.size())});
      const auto cancelled = generate(runner, {{4, 5}, 800}, 3);
      const auto stopped = generate(runner, {tokens, 100, {.stop_tokens = {greedy[4]}}});
      const auto stop = std::find(greedy.begin(), greedy.end(), greedy[4]) + 1;
      CHECK(first->tokens() == greedy, name_of(backend), ' ', name);
      CHECK(stopped->tokens() == std::vector(greedy.begin(), stop), name_of(backend), ' ', name);
      CHECK(noise->tokens().size() == 30);
      error_of(Code::disposed, [&] { cancelled->wait(); });
      CHECK(cancelled->reports.size() <= 4, cancelled->reports.size());
    }
  }
}

TEST("models: quantizing while loading stays close to the float model") {
  const fs::path fixture = kFixtures / "qwen3-bf16";
  const auto tokens = read_values<uint32_t>(fixture, "tokens"), positions = read_values<uint32_t>(fixture, "positions");
  const auto expected = read_values<float>(fixture, "logits");
  for (const auto& backend : all_backends()) {
    const auto logits =
        forward(load_on(backend, fixture, {8}), {engine::make_owned<engine::Session>(), 0, tokens, true});
    // 8-bit weights err by 0.005 and int8 inputs by 0.006, which grow eightfold as above.
    const double error = relative_error(logits_at(positions, logits, expected.size() / positions.size()), expected);
    CHECK(error < 8 * std::hypot(0.005, 0.006), name_of(backend), ' ', error);
  }
}

}  // namespace mi::test::model_test

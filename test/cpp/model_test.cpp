#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "engine.h"
#include "weights/checkpoint.h"

namespace mi::test {
namespace {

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
  const bool int8 = !backend.plain && weights::read_config(folder).has("quantization");
  // A GPU rounds at some five times as many places.
  if (backend.is_gpu()) return 8 * std::sqrt(5.0) * (bfloat16 ? 0x1p-9 : 0x1p-12);
  return 8 * (int8 ? 0.006 : 0x1p-12);
}

std::vector<float> logits_at(const std::vector<uint32_t>& positions, const std::vector<float>& all, size_t vocab) {
  std::vector<float> picked;
  for (const uint32_t at : positions)
    picked.insert(picked.end(), all.begin() + at * vocab, all.begin() + (at + 1) * vocab);
  return picked;
}

void check_fixture(const fs::path& fixture) {
  const Folder folder(fixture);
  const auto tokens = read_values<uint32_t>(fixture, "tokens"), positions = read_values<uint32_t>(fixture, "positions");
  const auto expected = read_values<float>(fixture, "logits");
  const size_t vocab = expected.size() / positions.size();
  for (const auto& backend : all_backends()) {
    const auto runner = load_on(backend, folder.path());
    const auto session = engine::make_owned<engine::Session>();
    const auto whole = logits_at(positions, forward(runner, {session, 0, tokens, true}), vocab);
    std::vector<float> stepped;
    // Backwards, since each call forgets what follows it.
    for (auto at = positions.rbegin(); at != positions.rend(); ++at) {
      const auto one = forward(runner, {session, int(*at), {tokens[*at]}, false});
      stepped.insert(stepped.begin(), one.begin(), one.end());
    }
    const double error = std::max(relative_error(whole, expected), relative_error(stepped, expected));
    CHECK(error <= allowed_error(backend, folder.path()), name_of(backend), ' ', fixture, ": ", error);
    CHECK(backend.plain || whole == stepped, name_of(backend), ' ', fixture);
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
    "models: matches its reference, whole and token by token", fixtures(),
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

}  // namespace
}  // namespace mi::test

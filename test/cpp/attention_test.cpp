#include <cmath>

#include "cache/kv_cache.h"
#include "check.h"

namespace mi::test::attention_test {

struct Heads {
  int queries, keys, dim;
  bool norms;
};

// Sequences of random queries, keys and values, which can be run in any steps.
class Scene {
 public:
  Scene(Heads heads, const std::vector<int>& lengths, int window = 0) : heads_(heads), window_(window) {
    std::mt19937 random(heads.dim);
    for (const int length : lengths) {
      inputs_.push_back({random_values(random, {length, heads.queries * heads.dim}),
                         random_values(random, {length, heads.keys * heads.dim}),
                         random_values(random, {length, heads.keys * heads.dim})});
    }
    for (int i = 0; i < 2; ++i) gains_.push_back(random_values(random, {heads.dim}));
  }

  // Each step gives each sequence's number of tokens. Returns the outputs of one sequence after another.
  std::vector<float> run(const ops::Backend& backend, const std::vector<std::vector<int>>& steps,
                         const std::string& layout = "") const {
    backend.activate();
    std::vector<float> frequencies;
    for (int i = 0; i < heads_.dim; i += 2) frequencies.push_back(std::pow(1000.0f, -float(i) / float(heads_.dim)));
    const ops::Rope rope(frequencies, 1.1f);
    std::optional<ops::HeadNorms> norms;
    if (heads_.norms)
      norms = {{mx::astype(gains_[0], backend.dtype), 0.1f}, {mx::astype(gains_[1], backend.dtype), 0.1f}};

    const auto plan = std::make_shared<ops::KvPlan>(cache::plan_cache(
        backend, {{{.layers = 2, .heads = heads_.keys, .dim = heads_.dim, .window = window_}}}, {"", layout}));
    std::vector<cache::KvCache> caches(inputs_.size(), cache::KvCache(plan));
    std::vector<std::vector<float>> outputs(inputs_.size());
    for (const auto& counts : steps) {
      std::vector<ops::Segment> segments;
      std::vector<mx::array> parts[3];
      plan->expect(counts.size() - std::ranges::count(counts, 0));
      for (size_t i = 0; i < counts.size(); ++i) {
        if (!counts[i]) continue;
        caches[i].reserve(counts[i]);
        segments.push_back(caches[i].extend(counts[i]));
        for (int p = 0; p < 3; ++p)
          parts[p].push_back(ops::rows_of(inputs_[i][p], segments.back().position, counts[i]));
      }
      const auto packed = [&](int p) { return mx::astype(mx::concatenate(parts[p], 0), backend.dtype); };
      const ops::BatchAttention attention(backend, segments);
      const float scale = 1 / std::sqrt(float(heads_.dim));
      const auto mixed = floats_of(attention(1, packed(0), {packed(1), packed(2)}, {scale, &rope, norms}));
      // The other layer gets other keys and values, which must not show.
      mx::eval(attention(0, packed(0), {packed(2), packed(1)}, {scale, &rope, norms}));
      auto next = mixed.begin();
      for (size_t i = 0; i < counts.size(); ++i) {
        const auto first = std::exchange(next, next + counts[i] * heads_.queries * heads_.dim);
        outputs[i].insert(outputs[i].end(), first, next);
      }
    }
    for (size_t i = 1; i < outputs.size(); ++i)
      outputs[0].insert(outputs[0].end(), outputs[i].begin(), outputs[i].end());
    return outputs[0];
  }

 private:
  Heads heads_;
  int window_;
  std::vector<std::vector<mx::array>> inputs_;
  std::vector<mx::array> gains_;
};

const Heads kHeads[] = {{3, 1, 64, false}, {2, 2, 6, true}, {14, 2, 24, false}, {4, 2, 80, true}, {2, 1, 128, true}};
const std::vector<int> kLengths{263, 131, 3};
// Ragged, and across the edges of pages by one token, by a few and by many.
const std::vector<std::vector<int>> kSteps{{1, 127, 0}, {125, 1, 1}, {3, 1, 0}, {1, 2, 2},
                                           {125, 0, 0}, {2, 0, 0},   {1, 0, 0}, {5, 0, 0}};

// Both round keys to float16, but a last-bit difference before that can move one by 2^-11 of up to 8. In bfloat16,
// queries, keys, scores of up to 16 and the result are each rounded by up to 2^-8.
float allowed_on(const ops::Backend& backend) { return backend.is_gpu() ? 2 * 16 * 0x1p-8f : 8 * 0x1p-11f; }

TEST("attention: a ragged batch matches its twin") {
  for (const Heads heads : kHeads) {
    const Scene scene(heads, kLengths);
    const auto expected = scene.run(twin(), {kLengths});
    for (const auto& backend : tested_backends()) {
      const float error = largest_difference(scene.run(backend, kSteps), expected);
      CHECK(error <= allowed_on(backend), name_of(backend), " dim ", heads.dim, ": ", error);
    }
  }
}

TEST("attention: a crowd that comes and goes, with a long sequence in its midst, changes nothing") {
  const std::vector<std::vector<int>> steps{{300, 0, 0, 0, 0}, {1, 130, 1020, 5, 5}, {3, 3, 3, 3, 3}, {1, 1, 9, 1, 1},
                                            {1, 1, 1, 1, 1},   {2, 0, 1, 0, 2},      {1, 0, 0, 0, 0}, {4, 4, 0, 4, 4}};
  const std::vector<int> lengths{313, 139, 1034, 14, 16};
  for (const int window : {0, 4, 270}) {
    const Scene scene({4, 2, 64, true}, lengths, window);
    const auto expected = scene.run(twin(), {lengths}, "contiguous");
    for (const auto& backend : all_backends()) {
      if (!backend.plain) continue;
      for (const char* layout : {"", "paged", "contiguous"}) {
        const float error = largest_difference(scene.run(backend, steps, layout), expected);
        CHECK(error <= allowed_on(backend), name_of(backend), ' ', layout, " window ", window, ": ", error);
      }
    }
  }
}

TEST("attention: stock MLX gives the same for paged sequences, which attend together") {
  for (const Heads heads : kHeads) {
    const Scene scene(heads, kLengths);
    const float error = largest_difference(scene.run(twin(), kSteps, "paged"), scene.run(twin(), {kLengths}));
    CHECK(error <= allowed_on(twin()), "dim ", heads.dim, ": ", error);
  }
}

TEST("attention: a token's bits do not depend on the steps or the threads") {
  for (const Heads heads : kHeads) {
    const Scene scene(heads, kLengths);
    for (ops::Backend backend : kernel_backends(4)) {
      const auto stepped = scene.run(backend, kSteps);
      backend.host.threads = 1;
      CHECK(stepped == scene.run(backend, {kLengths}), name_of(backend), " dim ", heads.dim);
    }
  }
}

TEST("attention: steps queued one behind another do not copy the cache") {
  for (const auto& backend : all_backends()) {
    backend.activate();
    const ops::KvShape shape{1, 8, 64};
    const ops::Rope rope(std::vector<float>(32, 0.1f), 1);
    ops::KvStore store(plan_for(backend, shape));
    store.reserve({0, 4096, 4096});
    const mx::array x = mx::ones({1, 512}, backend.dtype);
    const auto step = [&](int position) {
      const mx::array out = ops::BatchAttention(backend, {{&store, position, 1}})(0, x, {x, x}, {1, &rope});
      mx::async_eval(out);
      return out;
    };
    const auto place = [&]() -> const void* {
      const ops::Slab& slab = *store.runs()[0].slabs[0];
      return backend.plain ? slab.arena()->arrays(0)[0].buffer().ptr() : slab.page(0);
    };

    mx::array previous = step(0);
    int copies = 0;
    for (int position = 1; position < 50; ++position) {
      const void* before = place();
      mx::eval(std::exchange(previous, step(position)));
      copies += place() != before;
    }
    CHECK(largest_difference(floats_of(previous), floats_of(x)) < 1e-2f);
    CHECK(copies == 0, name_of(backend), ": ", copies);
  }
}

}  // namespace mi::test::attention_test

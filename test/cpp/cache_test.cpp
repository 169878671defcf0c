// The contract of a cache, for every layout and encoding, with and without a window, on every backend.

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include "cache/options.h"
#include "cache/prefix_cache.h"
#include "check.h"

namespace mi::test::cache_test {

using cache::KvCache;

constexpr int kHeads = 2, kDim = 64, kWidth = kHeads * kDim, kLength = 420, kWindow = 40;

struct Kind {
  std::string layout, encoding;
  // Of the output, relative to exact arithmetic: about twice the rounding of a key or a value.
  double error;
};

std::vector<Kind> kinds() {
  std::vector<Kind> all;
  for (const char* layout : {"paged", "contiguous"}) {
    // 8 bits over a range of 4.7 deviations err by 0.005, 4 bits over 4.1 by 0.08, and 3-bit levels by 0.19.
    all.insert(all.end(), {{layout, "f32", 1e-5},
                           {layout, "f16", 0x1p-11},
                           {layout, "int8", 0.012},
                           {layout, "int4", 0.17},
                           {layout, "turbo", 0.22}});
  }
  return all;
}

// Two layers, of which the second is a ring if there is a window.
class Rig {
 public:
  Rig(const ops::Backend& backend, const Kind& kind, int window)
      : backend_((backend.activate(), backend)),
        plan(std::make_shared<ops::KvPlan>(cache::plan_cache(
            backend, {{{1, kHeads, kDim}, {.layers = 1, .heads = kHeads, .dim = kDim, .window = window}}},
            {kind.encoding, kind.layout}))) {
    std::mt19937 random(1);
    for (int i = 0; i < 6; ++i) inputs_.push_back(mx::astype(random_values(random, {kLength, kWidth}), backend.dtype));
  }

  // Appends tokens of one of two texts until there are `end`, in steps of `step`. Returns both layers' outputs.
  std::vector<float> run(KvCache& cache, int end, int step = kLength, int text = 0) const {
    std::vector<float> outputs;
    while (cache.length() < end) {
      const int first = cache.length(), count = std::min(step, end - first);
      const ops::BatchAttention attention(backend_, {cache.extend(count)});
      const auto part = [&](int index) { return ops::rows_of(inputs_[3 * text + index], first, count); };
      const auto both = floats_of(mx::concatenate(
          {attention(0, part(0), {part(1), part(2)}, {0.125f}), attention(1, part(0), {part(2), part(1)}, {0.125f})},
          1));
      outputs.insert(outputs.end(), both.begin(), both.end());
    }
    return outputs;
  }

  // What a new cache gives from `first` to `end`, where the second text starts at `second`.
  std::vector<float> cold(int first, int end, int second = kLength) const {
    KvCache cache(plan);
    std::vector<float> all = run(cache, std::min(second, end));
    for (const float value : run(cache, end, kLength, 1)) all.push_back(value);
    return {all.begin() + size_t(first) * 2 * kWidth, all.end()};
  }

  // Our kernels give the same bits for any steps. Stock MLX may round its sums differently, and a code may then differ.
  bool agree(const std::vector<float>& a, const std::vector<float>& b) const {
    return backend_.plain ? relative_error(a, b) < (backend_.is_gpu() ? 0x1p-6 : 1e-4) : a == b;
  }

  // Softmax attention written out, in float32.
  std::vector<float> exact(int window) const {
    const auto layer = [&](int keys, int values, int reach) {
      const auto heads = [&](int index) { return ops::split_heads(inputs_[index], kDim); };
      const mx::array distance = mx::expand_dims(mx::arange(kLength), 1) - mx::arange(kLength);
      const mx::array scores = mx::matmul(heads(0), mx::swapaxes(heads(keys), 2, 3)) * 0.125f;
      const mx::array seen = mx::where(distance >= 0 && distance < reach, scores, mx::array(-1e9f));
      return ops::merge_heads(mx::matmul(mx::softmax(seen, -1), heads(values)));
    };
    return floats_of(mx::concatenate({layer(1, 2, kLength), layer(2, 1, window ? window : kLength)}, 1));
  }

 private:
  ops::Backend backend_;
  std::vector<mx::array> inputs_;

 public:
  std::shared_ptr<const ops::KvPlan> plan;
};

void check_operations(const Rig& rig, bool ring, const std::string& where) {
  const auto all = rig.cold(0, kLength);
  const auto part = [&](int first, int end) {
    return std::vector(all.begin() + first * 2 * kWidth, all.begin() + end * 2 * kWidth);
  };
  KvCache cache(rig.plan);
  // Across the edges of pages by one token, by a few and by a whole page.
  for (const auto& [end, step] : {std::pair{126, 63}, {130, 1}, {256, 126}, {384, 128}, {390, 3}}) {
    const int first = cache.length();
    const size_t needs = cache.needs(std::min(step, end - first)), before = rig.plan->budget->used();
    cache.reserve(std::min(step, end - first));
    CHECK(rig.plan->budget->used() <= before + needs * 5 / 4, where, " needs");
    CHECK(rig.agree(rig.run(cache, end, step), part(first, end)), where, " steps to ", end);
  }
  CHECK(rig.plan->budget->used() <= rig.plan->bytes_for(kLength), where, " size");
  CHECK(ring ? cache.floor() > kWindow && cache.floor() <= 387 : cache.floor() == 0, where, " floor ", cache.floor());

  // Each of a pair of forks goes on with another text, whichever writes first.
  KvCache before = cache.fork(388), after = cache.fork(390);
  CHECK(rig.agree(rig.run(before, 400, 5, 1), rig.cold(388, 400, 388)), where, " early fork");
  CHECK(rig.agree(rig.run(cache, 400), part(390, 400)), where, " parent");
  CHECK(rig.agree(rig.run(after, 395, 1, 1), rig.cold(390, 395, 390)), where, " late fork");

  KvCache loaded(rig.plan);
  for (int page = 0; page < 4; ++page) CHECK(loaded.load_page(cache.save_page(page), 400), where, " page ", page);
  CHECK(loaded.length() == 400 && loaded.floor() <= 400, where);
  CHECK(rig.agree(rig.run(loaded, kLength), part(400, kLength)), where, " loaded");
  cache::SavedPage cut = cache.save_page(3);
  --cut.size;
  CHECK(!KvCache(rig.plan).load_page(cut, 400), where, " cut");

  // What was rewound is not saved.
  before.rewind(388);
  cache.rewind(388);
  CHECK(rig.plan->backend.plain || std::ranges::equal(before.save_page(3).bytes(), cache.save_page(3).bytes()), where,
        " leak");

  for (const int length : {std::max(cache.floor(), 128), 20}) {
    const bool kept = length >= cache.floor();
    cache.rewind(length);
    CHECK(cache.length() == (kept ? length : 0), where, " rewound to ", length);
    rig.run(cache, length);
    CHECK(rig.agree(rig.run(cache, length + 30, 7, 1), rig.cold(length, length + 30, length)), where, " after ",
          length);
  }
}

void check_kind(const Kind& kind) {
  for (const int window : {0, kWindow}) {
    const Rig reference(twin(), kind, window);
    const auto exact = reference.exact(window), expected = reference.cold(0, kLength);
    CHECK(relative_error(expected, exact) < kind.error, relative_error(expected, exact));
    for (const auto& backend : all_backends()) {
      const Rig rig(backend, kind, window);
      const std::string where = join(name_of(backend), " window ", window);
      // The twin's codes are MLX's own. They differ from ours only at ties, and in being decoded in float16.
      const double error = relative_error(rig.cold(0, kLength), expected);
      CHECK(error < (backend.is_gpu() ? 0x1p-6 + kind.error / 2 : 1e-5 + kind.error / 8), where, ": ", error);
      check_operations(rig, window > 0, where);
      CHECK(rig.plan->budget->used() == 0, where);
    }
  }
}

const bool contract = add_tests(
    "cache: keeps its contract", kinds(), [](const Kind& kind) { return kind.layout + ' ' + kind.encoding; },
    check_kind);

TEST("cache: an arena gives its free pages back, and those that move keep their content") {
  for (const auto& backend : all_backends()) {
    if (!backend.plain) continue;
    const Rig rig(backend, {"paged", "int8", 0}, 0);
    const auto expected = rig.cold(300, 310);
    std::vector early(7, KvCache(rig.plan)), late = early;
    for (auto* caches : {&early, &late}) {
      for (KvCache& cache : *caches) rig.run(cache, 300, kLength, caches == &early);
    }
    early.clear();
    ops::Budget& budget = *rig.plan->budget;
    ops::drain(backend);
    const size_t idle = budget.idle_bytes(), before = mx::get_active_memory();
    CHECK(idle >= 21 * rig.plan->page_bytes() && ops::Budget::release_any() && !budget.trim());
    ops::drain(backend);
    // MLX may reuse a buffer that is a little too large.
    CHECK(backend.is_gpu() || mx::get_active_memory() + idle <= before + rig.plan->page_bytes(),
          mx::get_active_memory(), " after ", before);
    for (KvCache& cache : late) CHECK(rig.agree(rig.run(cache, 310), expected), name_of(backend));
  }
}

TEST("cache: by default MLX's attention has pages for short sequences in a crowd, if there is memory to move them") {
  const auto plan = std::make_shared<ops::KvPlan>(cache::plan_cache(twin(), {{{1, 1, 32}}}));
  plan->budget = ops::Budget::open(twin(), 24 * plan->page_bytes());
  const auto is_paged = [&](KvCache& cache, int sequences, int count) {
    plan->expect(sequences);
    cache.reserve(count);
    cache.extend(count);
    return cache.store().runs()[0].slabs[0]->is_page();
  };
  KvCache cache(plan);
  CHECK(!is_paged(cache, 1, 200) && !is_paged(cache, 3, 1) && is_paged(cache, 4, 1) && !is_paged(cache, 3, 1));
  CHECK(is_paged(cache, 32, 821) && !is_paged(cache, 32, 1) && plan->arenas[0].expired());
  cache.rewind(300);
  const auto rest = plan->budget->charge(plan->budget->available());
  CHECK(cache.needs(1) == 0 && !is_paged(cache, 32, 1));
}

#ifdef __linux__
TEST("cache: a page that a reply has just begun takes only the memory that it has written") {
  const ops::Backend backend = kernel_backends()[0];
  backend.activate();
  KvCache cache(plan_for(backend, {1, 128, kDim}));
  const mx::array x = mx::ones({1, 128 * kDim});
  mx::eval(ops::BatchAttention(backend, {cache.extend(1)})(0, x, {x, x}, {1}));
  const Block& page = *cache.store().runs()[0].slabs[0]->block();
  std::vector<unsigned char> resident(page.size() / sysconf(_SC_PAGESIZE));
  CHECK(page.size() >= Block::kHugePage && mincore(page.data(), page.size(), resident.data()) == 0);
  // Of each head's 32 KB, a quarter of the keys and half of the values.
  const size_t taken = std::ranges::count(resident, 1);
  CHECK(sysconf(_SC_PAGESIZE) > 4096 || (taken > 0 && taken <= resident.size() * 3 / 8), taken);
}
#endif

TEST("cache: a ring does not grow") {
  for (const char* layout : {"paged", "contiguous"}) {
    const auto plan = std::make_shared<ops::KvPlan>(cache::plan_cache(
        kernel_backends().front(), {{{.layers = 1, .heads = 1, .dim = 32, .window = 100}}}, {"", layout}));
    KvCache cache(plan);
    for (int i = 0; i < 2000; ++i) {
      cache.extend(i % 3 ? 1 : 200);
      CHECK(plan->budget->used() <= plan->bytes_for(cache.length()) && cache.floor() <= cache.length(), layout);
    }
    CHECK(plan->bytes_for(1 << 20) <= 8 * plan->page_bytes());
  }
}

TEST("cache: kv_config.json sets the widths of some layers, unless an encoding is named") {
  const auto plan = [](const std::string& encoding, const std::string& json) {
    return cache::plan_cache(twin(), {{{3, 1, 64}}}, {encoding, "", Json::parse(json, "kv_config.json")});
  };
  const std::string widths =
      R"([{"layer_idx": 0, "bits": 8, "group_size": 64}, {"layer_idx": 2, "bits": 4, "group_size": 32}])";
  const ops::KvPlan mixed = plan("", widths);
  CHECK(mixed.page_bytes() == 128 * 2 * ((64 + 4) + 128 + (32 + 8)), mixed.page_bytes());
  CHECK(plan("f16", widths).page_bytes() == 128 * 2 * 3 * 128);
  CHECK(contains(error_of(Code::unsupported, [&] { plan("", R"([{"layer_idx": 0, "bits": 5}])"); }), "kv_config.json"));
  CHECK(contains(error_of(Code::invalid_model, [&] { plan("", R"([{"layer_idx": 3, "bits": 4}])"); }), "layer_idx"));
}

TEST("prefix cache: counts shared pages once, drops what is covered, and keeps under its cap") {
  const auto plan = std::make_shared<ops::KvPlan>(cache::plan_cache(kernel_backends().front(), {{{1, 1, 32}}}));
  const size_t page = plan->page_bytes();
  const auto grown = [&](cache::Sequence sequence, int count, uint32_t token) {
    sequence.tokens.insert(sequence.tokens.end(), count, token);
    sequence.cache->extend(count);
    return sequence;
  };
  const cache::Sequence empty{{}, KvCache(plan)};
  cache::PrefixCache prefixes(4 * page);
  {
    const cache::Sequence trunk = grown(empty, 256, 1);
    for (const auto& sequence : {trunk, grown(trunk, 10, 2), grown(trunk, 10, 3), trunk}) prefixes.insert(sequence);
  }
  CHECK(prefixes.entries().size() == 2 && prefixes.bytes() == 4 * page && plan->budget->used() == 4 * page);
  prefixes.touch(&prefixes.entries().back());
  prefixes.insert(grown(empty, 5, 4));
  CHECK(prefixes.entries().size() == 2 && prefixes.entries().back().tokens.back() == 2);
  prefixes.insert(grown(empty, 1000, 5));
  CHECK(prefixes.entries().size() == 1 && prefixes.entries().front().held() == 512);
  CHECK(prefixes.evict() && !prefixes.evict() && prefixes.bytes() == 0 && plan->budget->used() == 0);
}

}  // namespace mi::test::cache_test

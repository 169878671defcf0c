#include "ops/memory.h"

#include <cmath>
#include <deque>

#include "cache/kv_cache.h"
#include "check.h"

namespace mi::test::memory_test {

constexpr int kHeads = 3;
const std::vector<int> kLengths{300, 1, 128};

// Queries to three memories of different lengths, `counts[i]` to each.
std::vector<float> attend(const ops::Backend& backend, int dim, cpu::PageEncoding encoding,
                          const std::vector<int>& counts) {
  backend.activate();
  std::mt19937 random(dim);
  const auto values = [&](int rows) { return mx::astype(random_values(random, {rows, kHeads * dim}), backend.dtype); };
  std::deque<ops::Memory> memories;
  std::vector<ops::Memory::Reader> readers;
  std::vector<mx::array> queries;
  for (size_t i = 0; i < kLengths.size(); ++i) {
    ops::Memory& memory = memories.emplace_back(backend, *ops::Budget::open(backend),
                                                ops::KvShape{2, kHeads, dim, encoding}, kLengths[i]);
    for (const int layer : {1, 0}) {
      const mx::array keys = values(kLengths[i]);
      mx::eval(memory.write(layer, keys, values(kLengths[i])));
    }
    queries.push_back(ops::rows_of(values(60), 0, counts[i]));
    if (counts[i]) readers.push_back({&memory, counts[i]});
  }
  return floats_of(ops::Memory::attend(readers, 1, mx::concatenate(queries, 0), 2 / std::sqrt(float(dim))));
}

TEST("memory: queries see all of it, as in the twin, in float16 and in int8") {
  for (const int dim : {6, 64, 80}) {
    for (const std::vector<int>& counts : {std::vector{1, 2, 3}, {60, 5, 4}}) {
      const auto expected = attend(twin(), dim, {}, counts);
      for (const auto& backend : tested_backends()) {
        // Scores have a deviation of 2, and an error in them is a relative one in the weights. In int8, queries, keys
        // and values each err by 0.006 to 0.008 of their size.
        const double floats = relative_error(attend(backend, dim, cpu::PageEncoding::floats, counts), expected);
        const double codes = relative_error(attend(backend, dim, cpu::PageEncoding::integer, counts), expected);
        CHECK(floats < 4 * (backend.is_gpu() ? 0x1p-8 : 0x1p-12), name_of(backend), ' ', dim, ": ", floats);
        CHECK(codes < 4 * 0.008, name_of(backend), ' ', dim, ": ", codes);
      }
    }
  }
}

TEST("memory: a query's bits do not depend on the batch or the threads") {
  for (const auto encoding : {cpu::PageEncoding::floats, cpu::PageEncoding::integer}) {
    for (ops::Backend backend : kernel_backends(4)) {
      const auto many = attend(backend, 64, encoding, {60, 5, 4});
      backend.host.threads = 1;
      const auto few = attend(backend, 64, encoding, {2, 0, 0});
      CHECK(std::equal(few.begin(), few.end(), many.begin()), name_of(backend));
    }
  }
}

TEST("memory: keys read back as they were written") {
  std::mt19937 random(1);
  const mx::array keys = random_values(random, {150, kHeads * 24});
  for (const auto& backend : all_backends()) {
    backend.activate();
    for (const auto encoding : {cpu::PageEncoding::floats, cpu::PageEncoding::integer}) {
      ops::Memory memory(backend, *ops::Budget::open(backend), {2, kHeads, 24, encoding}, 150);
      mx::eval(memory.write(1, mx::astype(keys, backend.dtype), mx::astype(-keys, backend.dtype)));
      const float error = largest_difference(memory.keys(1, 2), floats_of(mx::slice(keys, {0, 48}, {150, 72})));
      CHECK(error <= (encoding == cpu::PageEncoding::integer ? 5.0 / 254 : 0), name_of(backend), ' ', error);
    }
  }
}

TEST("attention: behind a mask, a branch gives what it gives alone") {
  std::mt19937 random(2);
  const int trunk = 130, width = 5, steps = 60, all = trunk + width * steps;
  const mx::array rows = random_values(random, {all, 128});
  for (const auto& backend : all_backends()) {
    backend.activate();
    const auto run = [&](cache::KvCache& cache, const mx::array& given, std::optional<mx::array> mask = {}) {
      const mx::array x = mx::astype(given, backend.dtype);
      ops::Segment segment = cache.extend(x.shape(0));
      segment.mask = mask;
      const mx::array out = ops::BatchAttention(backend, {segment})(0, x, {mx::flip(x, 1), -x}, {0.125f});
      mx::eval(out);
      return out;
    };
    cache::KvCache tree(plan_for(backend, {1, 2, 64})), alone(plan_for(backend, {1, 2, 64}));
    run(tree, ops::rows_of(rows, 0, all - width));
    // Each branch has every fifth position. The trunk is hidden too, so that a whole page is.
    const mx::array positions = mx::arange(all) - trunk;
    const mx::array mask = positions >= 0 && positions % width == mx::expand_dims(mx::arange(width), 1);
    const mx::array branches = run(tree, ops::rows_of(rows, all - width, width), mask);
    const mx::array third = run(alone, mx::slice(rows, {trunk + 3, 0}, {all, 128}, {width, 1}));
    const float error =
        largest_difference(floats_of(ops::rows_of(branches, 3, 1)), floats_of(ops::rows_of(third, steps - 1, 1)));
    CHECK(error < (backend.is_gpu() ? 0x1p-6f : 1e-5f), name_of(backend), ' ', error);
  }
}

}  // namespace mi::test::memory_test

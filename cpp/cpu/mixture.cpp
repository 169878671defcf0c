#include "cpu/mixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/block.h"
#include "cpu/pool.h"
#include "cpu/product.h"
#include "cpu/sampling.h"

namespace mi::cpu {
namespace {

// Below this many rows, waking other threads costs more than adding them up.
constexpr int kMinParallelTokens = 4;

void hide_other_groups(const Routing& routing, std::span<float> ranks) {
  const size_t size = routing.experts / routing.groups;
  std::vector<float> totals;
  for (size_t group = 0; group < size_t(routing.groups); ++group) {
    uint32_t best[2];
    const auto own = ranks.subspan(group * size, size);
    top_indices(own, best);
    totals.push_back(own[best[0]] + own[best[1]]);
  }
  std::vector<uint32_t> order(routing.groups);
  top_indices(totals, order);
  for (const uint32_t group : std::span(order).subspan(routing.kept_groups))
    std::fill_n(&ranks[group * size], size, -INFINITY);
}

// A visit is one row's use of one expert. They are sorted by expert.
class MixtureRun {
 public:
  MixtureRun(const Context& context, const Mixture& mixture)
      : context_(context), in_(mixture), starts_(mixture.experts + 1) {
    const size_t visits = size_t(in_.rows) * in_.chosen;
    for (size_t i = 0; i < visits; ++i) ++starts_[in_.choices[i] + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<size_t> next = starts_;
    rows_.resize(visits);
    for (size_t i = 0; i < visits; ++i)
      rows_[visit_of_.emplace_back(next[in_.choices[i]]++)] = uint32_t(i / in_.chosen);
    thread_local Block scratch;
    inner_ = scratch.reserve<float>(visits * (in_.inner + in_.width));
    outer_ = inner_ + visits * in_.inner;
  }

  std::vector<int> wanted() const {
    std::vector<int> experts;
    for (int expert = 0; expert < in_.experts; ++expert) {
      if (starts_[expert + 1] > starts_[expert]) experts.push_back(expert);
    }
    return experts;
  }

  void compute(std::span<const Expert> experts) const {
    std::vector<Projection> projections;
    projections.reserve(3 * experts.size());
    std::vector<Product> first, second;
    for (const auto& [number, gate, up, down] : experts) {
      const size_t at = starts_[number], index = number;
      const int rows = int(starts_[number + 1] - at);
      const auto own = [index](const float* bias, int size) { return bias ? bias + index * size : nullptr; };
      float* inner = inner_ + at * in_.inner;
      const Projection* three = &projections.emplace_back(Projection{gate, own(in_.gate_bias, in_.inner), inner});
      projections.push_back({up, own(in_.up_bias, in_.inner), inner});
      projections.push_back({down, own(in_.down_bias, in_.width), outer_ + at * in_.width});
      first.push_back({in_.x, rows, in_.width, {three, 2}, {}, in_.activation, nullptr, &rows_[at]});
      second.push_back({inner, rows, in_.inner, {three + 2, 1}});
    }
    run_products(context_, first);
    run_products(context_, second);
  }

  // A row adds up its experts in the order of its choices, whatever the other rows and whenever each was computed.
  void add_up() const {
    const size_t width = in_.width;
    parallel_for(in_.rows < kMinParallelTokens ? 1 : context_.threads, in_.rows, [&](size_t row) {
      float* __restrict out = in_.out + row * width;
      in_.residual ? std::copy_n(in_.residual + row * width, width, out) : std::fill_n(out, width, 0.0f);
      for (size_t i = row * in_.chosen; i < (row + 1) * in_.chosen; ++i) {
        const float weight = in_.weights[i], *part = outer_ + visit_of_[i] * width;
        for (size_t column = 0; column < width; ++column) out[column] += weight * part[column];
      }
    });
  }

 private:
  const Context& context_;
  const Mixture& in_;
  // Each expert's first visit, and each choice's own.
  std::vector<size_t> starts_, visit_of_;
  std::vector<uint32_t> rows_;
  float *inner_, *outer_;
};

}  // namespace

void route(const Routing& routing, const float* logits, const float* preferences, const float* gains, uint32_t* chosen,
           float* weights) {
  const std::span all(logits, routing.experts);
  const float top = routing.sigmoid ? 0 : std::ranges::max(all);
  const auto score = [&](float logit) { return routing.sigmoid ? 1 / (1 + std::exp(-logit)) : std::exp(logit - top); };
  std::vector<float> ranks(all.begin(), all.end());
  for (int i = 0; routing.sigmoid && i < routing.experts; ++i)
    ranks[i] = score(all[i]) + (preferences ? preferences[i] : 0);
  if (routing.kept_groups < routing.groups) hide_other_groups(routing, ranks);
  top_indices(ranks, {chosen, size_t(routing.chosen)});

  for (int i = 0; i < routing.chosen; ++i) weights[i] = score(all[chosen[i]]);
  float total = 1;
  if (routing.renormalise) {
    total = std::accumulate(weights, weights + routing.chosen, 1e-20f);
  } else if (!routing.sigmoid) {
    total = std::accumulate(all.begin(), all.end(), 0.0f, [&](float sum, float logit) { return sum + score(logit); });
  }
  for (int i = 0; i < routing.chosen; ++i) weights[i] *= routing.gain / total * (gains ? gains[chosen[i]] : 1);
}

void run_mixture(const Context& context, const Mixture& mixture, const ExpertSupply& supply) {
  const MixtureRun run(context, mixture);
  supply(run.wanted(), [&](std::span<const Expert> experts) { run.compute(experts); });
  run.add_up();
}

}  // namespace mi::cpu

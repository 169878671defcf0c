#include "engine/speculator.h"

#include <chrono>

namespace mi::engine {
namespace {

// Of the time of steps, the share that goes to the allowance, and the most that it saves up.
constexpr double kProbeShare = 0.01, kMaxAllowance = 8;
constexpr int kProbeLevels = 2;
// A drafter's catching up has to pay over the steps that are left: one for every few tokens that may still come, up to
// a usual reply's worth.
constexpr double kTokensPerStep = 3, kLongestHorizon = 96;

template <class Work>
double seconds_of(Work work) {
  const auto started = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

// Across the end of a page, our CPU kernels would round a branch differently; and a window goes by places in the cache.
bool fits_branches(const cache::Sequence& sequence, int guesses) {
  const int first = int(sequence.tokens.size()), end = first + guesses;
  const auto cuts = [&](const ops::KvShape& group) { return group.window && end > group.window; };
  return first / cpu::kPage == (end - 1) / cpu::kPage && std::ranges::none_of(sequence.cache->plan()->groups, cuts);
}

}  // namespace

Speculator::Speculator(std::unique_ptr<draft::Drafter> drafter, const draft::DraftSpec& spec)
    : drafter_(std::move(drafter)), fixed_depth_(spec.depth), tree_(spec.tree) {}

void Speculator::add(Round& round, Row& row) {
  const int room = row.request->draft_room();
  Row::Drafting& own = row.drafting ? *row.drafting : row.drafting.emplace(Row::Drafting{acceptance_.lightened()});
  cache::Sequence* sequence = row.request->sequence();
  if (!own.draft.empty()) {
    const auto since = std::span(sequence->tokens).subspan(own.made_at);
    own.acceptance.record(own.draft, since);
    acceptance_.record(own.draft, since);
    own.draft = {};
  }
  const int depth = std::min({room, drafter_->max_depth(), fixed_depth_ ? fixed_depth_ : room});
  round.prospects.push_back({&own.draft, &own.acceptance, depth, std::max(0, row.request->ready_tokens() - 1),
                             row.request->cache().plan()->is_recurrent()});
  if (depth <= 0) return;
  own.made_at = sequence->tokens.size();
  round.subjects.push_back({sequence, &own.notes, &own.draft});
  round.takers.emplace_back(&row, round.prospects.size() - 1);
  round.depth = std::max(round.depth, depth);
  round.room = std::max(round.room, room);
}

Speculator::Round Speculator::gather(Rows rows) {
  // A prompt fills a step by itself.
  const auto is_live = [](const auto& row) { return !row->request->ended() && !row->starved; };
  const auto prefills = [&](const auto& row) { return is_live(row) && !(row->running && row->request->decoding()); };
  Round round;
  if (std::ranges::any_of(rows, prefills)) return round;
  for (const auto& row : rows) {
    if (is_live(row)) add(round, *row);
  }
  round.costs = &costs_of(int(round.prospects.size()));
  if (!fixed_depth_ && round.costs->needs_unit()) round.subjects.clear();
  for (const draft::Subject& subject : round.subjects) round.lag += drafter_->lag(subject);
  return round;
}

bool Speculator::pays(const Round& round) const {
  const double horizon = std::min(round.room / kTokensPerStep, kLongestHorizon);
  return fixed_depth_ ||
         draft::deepens(round.prospects, *round.costs, 0, round.lag * round.costs->lagging_token / horizon);
}

bool Speculator::can_probe(const Round& round) const {
  const draft::Costs& costs = *round.costs;
  return allowance_ >= costs.first_level + costs.next_level + round.lag * costs.lagging_token;
}

draft::Verdict Speculator::judge(const Round& round, double spent) const {
  return fixed_depth_ ? draft::choose_all(round.prospects) : draft::choose(round.prospects, *round.costs, spent);
}

bool Speculator::is_due(Rows rows) {
  const Round round = gather(rows);
  if (round.subjects.empty()) return false;
  if (!drafter_->is_free()) return pays(round) || can_probe(round);
  drafter_->begin(round.subjects, tree_)();
  return fixed_depth_ || std::ranges::any_of(judge(round, 0), [](const std::vector<bool>& kept) {
           return std::ranges::find(kept, true) != kept.end();
         });
}

// One slice of it. Returns whether that was all.
bool Speculator::catch_up(const Round& round) {
  int ran = 0;
  const double seconds = seconds_of([&] {
    for (const draft::Subject& subject : round.subjects) {
      if (ran < cpu::kPage) ran += drafter_->catch_up(subject);
    }
  });
  if (ran) round.costs->record(round.costs->lagging_token, seconds / ran);
  return ran == round.lag;
}

double Speculator::make_drafts(const Round& round) {
  if (drafter_->is_free()) return drafter_->begin(round.subjects, tree_)(), 0;
  draft::Costs& costs = *round.costs;
  const bool probes = !pays(round);
  if (probes && !can_probe(round)) return 0;
  if (probes) allowance_ -= round.lag * costs.lagging_token;
  if (round.lag && !catch_up(round)) return 0;

  draft::Drafter::Deepen deepen;
  double spent = 0;
  for (int levels = 0; levels < round.depth; ++levels) {
    const bool anyway = fixed_depth_ || levels < (probes ? kProbeLevels : 1);
    if (!anyway && !draft::deepens(round.prospects, costs, levels, spent)) break;
    const double seconds = seconds_of([&] {
      if (!levels) deepen = drafter_->begin(round.subjects, tree_);
      if (deepen) deepen();
    });
    if (!deepen) break;
    costs.record(levels ? costs.next_level : costs.first_level, seconds);
    spent += costs.in_units(seconds);
  }
  if (probes) allowance_ = std::max(allowance_ - spent, -kMaxAllowance);
  return spent;
}

bool Speculator::hand_over(const Round& round, const draft::Verdict& verdict) const {
  bool any = false;
  for (const auto& [row, place] : round.takers) {
    Request& request = *row->request;
    draft::Draft kept = row->drafting->draft.only(verdict[place]);
    if (!fits_branches(*request.sequence(), kept.size())) kept.guesses.resize(kept.trunk());
    // Guesses take no memory from anyone.
    const cache::KvCache& cache = request.cache();
    const size_t needed = cache.needs(request.ready_tokens() + kept.size());
    if (kept.empty() || needed > std::max(cache.needs(request.ready_tokens()), cache.plan()->budget->available()))
      continue;
    request.propose(std::move(kept));
    any = true;
  }
  return any;
}

bool Speculator::propose(Rows rows) {
  const Round round = gather(rows);
  if (round.subjects.empty()) return false;
  try {
    return hand_over(round, judge(round, make_drafts(round)));
  } catch (...) {
    // They would only fail again.
    for (const auto& [row, place] : round.takers) row->request->abandon(Error::current());
    throw;
  }
}

void Speculator::record(int sequences, int tokens, double seconds, bool decoding) {
  pace_.record(tokens, seconds);
  if (!decoding) return void(last_sequences_ = 0);
  draft::Costs& costs = costs_of(sequences);
  costs.record_step(tokens - sequences, seconds, std::exchange(last_sequences_, sequences) == sequences);
  allowance_ = std::min(kMaxAllowance, allowance_ + kProbeShare * costs.in_units(seconds));
}

}  // namespace mi::engine

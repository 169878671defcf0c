#include "decode/beams.h"

#include <algorithm>
#include <cmath>

#include "ops/attention.h"

namespace mi::decode {
namespace {

// `rank` gives these for each beam: the best tokens, what each adds to the beam, the model's own log-probabilities
// for them, the alternatives that are to be reported with theirs, and the log-sum-exp of the logits.
enum Ranked { kTokens, kGains, kLogprobs, kAlternatives, kAlternativeLogprobs, kNormaliser, kArrays };

// Enough to fill a group after taking out the stop tokens, and all that the earlier groups may have lowered.
int count_to_rank(const BeamSearch::Setup& setup) {
  const int size = setup.options.width / setup.options.groups, stops = int(setup.rules.stop_tokens.size());
  return std::min(setup.vocab, setup.options.width + std::max(1, stops) * size);
}

template <class Scoreds>
void sort_best_first(Scoreds& items) {
  std::stable_sort(items.begin(), items.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
}

}  // namespace

struct BeamSearch::Candidate {
  const Beam* beam;
  const mx::array* ranked;
  int place;
  float score;

  Choice choice(std::optional<int> logprobs) const {
    Choice choice{ranked[kTokens].data<uint32_t>()[place], true, {}};
    if (logprobs) choice.scores.push_back({choice.token, ranked[kLogprobs].data<float>()[place]});
    for (size_t i = 0; logprobs.value_or(0) && i < ranked[kAlternatives].size(); ++i) {
      choice.scores.push_back(
          {ranked[kAlternatives].data<uint32_t>()[i], ranked[kAlternativeLogprobs].data<float>()[i]});
    }
    return choice;
  }
};

BeamSearch::BeamSearch(const Setup& setup)
    : setup_(setup),
      group_size_(setup.options.width / setup.options.groups),
      ranked_count_(count_to_rank(setup)),
      endings_(setup.options.groups) {
  const auto start =
      setup.rules.constrain() ? std::make_shared<Constraint>(setup.rules, setup.prompt, setup.vocab) : nullptr;
  for (int group = 0; group < setup.options.groups; ++group) beams_.push_back({group, 0, -1, 0, start, {}});
}

std::vector<Choice> BeamSearch::path_to(int node) const {
  std::vector<Choice> path;
  for (; node >= 0; node = nodes_[node].parent) path.push_back(nodes_[node].choice);
  return {path.rbegin(), path.rend()};
}

std::vector<mx::array> BeamSearch::rank(const mx::array& logits) const {
  const ops::Backend& backend = setup_.backend;
  const int alternatives = std::min(setup_.sampler.logprobs.value_or(0), setup_.vocab);
  std::vector<mx::array> arrays;
  std::vector<uint32_t> reply(length_);
  for (const Beam& beam : beams_) {
    const mx::array own = ops::rows_of(logits, beam.row, 1), normaliser = ops::log_sum_exp(backend, own);
    const mx::array logprobs = own - normaliser;
    mx::array gains = beam.constraint ? ops::only(backend, logprobs, beam.constraint->allowed().words()) : logprobs;
    for (int node = beam.node, i = length_; node >= 0; node = nodes_[node].parent)
      reply[--i] = nodes_[node].choice.token;
    for (const auto& filter : make_filters(setup_.sampler.filters, setup_.prompt, reply, setup_.vocab)) {
      gains = filter->apply(gains, 0);
    }
    const mx::array best = ops::top_tokens(backend, gains, ranked_count_);
    const mx::array others = alternatives ? ops::top_tokens(backend, logprobs, alternatives) : best;
    arrays.insert(arrays.end(), {best, mx::take(gains, best), mx::take(logprobs, best), others,
                                 mx::take(logprobs, others), normaliser});
  }
  return arrays;
}

std::vector<BeamSearch::Candidate> BeamSearch::candidates_of(int group, const std::vector<mx::array>& ranked,
                                                             const std::vector<Beam>& chosen) const {
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < beams_.size(); ++i) {
    if (beams_[i].group != group) continue;
    const mx::array* own = &ranked[i * kArrays];
    for (int place = 0; place < ranked_count_; ++place) {
      const uint32_t token = own[kTokens].data<uint32_t>()[place];
      const auto repeats = std::count_if(chosen.begin(), chosen.end(),
                                         [&](const Beam& other) { return nodes_[other.node].choice.token == token; });
      const float gain = own[kGains].data<float>()[place] - setup_.options.diversity_penalty * float(repeats);
      if (std::isfinite(gain)) candidates.push_back({&beams_[i], own, place, beams_[i].logprob + gain});
    }
  }
  sort_best_first(candidates);
  return candidates;
}

bool BeamSearch::meets_stop_string(Beam& beam, uint32_t token) const {
  if (setup_.options.stop_strings.empty()) return false;
  beam.text += setup_.options.vocabulary->bytes_of(token);
  size_t longest = 0;
  for (const std::string& stop : setup_.options.stop_strings) {
    if (beam.text.find(stop) != std::string::npos) return true;
    longest = std::max(longest, stop.size());
  }
  beam.text.erase(0, beam.text.size() - std::min(longest, beam.text.size()));
  return false;
}

float BeamSearch::score_of(float logprob) const {
  return float(logprob / std::pow(double(length_), setup_.options.length_penalty));
}

void BeamSearch::keep(const Beam& beam, bool cut) {
  std::vector<Ending>& endings = endings_[beam.group];
  endings.push_back({beam.node, score_of(beam.logprob), cut});
  sort_best_first(endings);
  if (int(endings.size()) > group_size_) endings.pop_back();
}

void BeamSearch::advance(int group, const std::vector<Candidate>& candidates, std::vector<Beam>& chosen) {
  const size_t first = chosen.size();
  for (size_t place = 0; place < candidates.size() && chosen.size() < first + group_size_; ++place) {
    Beam beam = *candidates[place].beam;
    Choice choice = candidates[place].choice(setup_.sampler.logprobs);
    const bool ends = setup_.rules.stops(choice.token) || meets_stop_string(beam, choice.token);
    if (ends && int(place) >= group_size_) continue;
    nodes_.push_back({std::exchange(beam.node, int(nodes_.size())), std::move(choice)});
    beam.logprob = candidates[place].score;
    ends ? keep(beam, false) : chosen.push_back(std::move(beam));
  }
  if (chosen.size() == first || int(endings_[group].size()) < group_size_) return;
  // transformers' search in groups hopes for more: it also counts a candidate that has just ended.
  const float hope = setup_.options.groups > 1 ? candidates[0].score : chosen[first].logprob;
  if (endings_[group].back().score < score_of(hope)) return;
  // The later groups still have to differ from these.
  for (size_t i = first; i < chosen.size(); ++i) chosen[i].row = -1;
}

std::optional<std::vector<BeamSearch::Step>> BeamSearch::choose(const std::vector<mx::array>& ranked) {
  for (size_t i = kNormaliser; i < ranked.size(); i += kArrays) {
    if (!std::isfinite(*ranked[i].data<float>())) return std::nullopt;
  }
  ++length_;
  std::vector<Beam> chosen;
  for (int group = 0; group < setup_.options.groups; ++group)
    advance(group, candidates_of(group, ranked, chosen), chosen);

  beams_.clear();
  std::vector<Step> steps;
  for (Beam& beam : chosen) {
    if (beam.row < 0) continue;
    const uint32_t token = nodes_[beam.node].choice.token;
    if (beam.constraint.use_count() > 1) beam.constraint = std::make_shared<Constraint>(*beam.constraint);
    if (beam.constraint) beam.constraint->accept(token);
    const bool whole = beam.constraint && beam.constraint->exhausted();
    if (length_ == setup_.max_tokens || (whole && beam.constraint->allowed().empty())) {
      keep(beam, !whole);
      continue;
    }
    steps.push_back({std::exchange(beam.row, int(beams_.size())), token});
    beams_.push_back(std::move(beam));
  }
  return steps;
}

std::vector<Hypothesis> BeamSearch::finished() const {
  std::vector<Hypothesis> all;
  for (const auto& endings : endings_) {
    for (const auto [node, score, cut] : endings) all.push_back({path_to(node), score, cut});
  }
  sort_best_first(all);
  return all;
}

}  // namespace mi::decode

#include "draft/draft.h"

namespace mi::draft {

Draft Draft::chain(std::span<const uint32_t> tokens) {
  Draft draft;
  for (const uint32_t token : tokens) draft.guesses.push_back({token, draft.size() - 1});
  return draft;
}

int Draft::child(int parent) const {
  for (int i = parent + 1; i < size(); ++i) {
    if (guesses[i].parent == parent) return i;
  }
  return -1;
}

int Draft::child(int parent, uint32_t token) const {
  for (int i = parent + 1; i < size(); ++i) {
    if (guesses[i].parent == parent && guesses[i].token == token) return i;
  }
  return -1;
}

int Draft::tip() const {
  int at = -1;
  while (child(at) >= 0) at = child(at);
  return at;
}

int Draft::depth_of(int guess) const { return guess < 0 ? 0 : 1 + depth_of(guesses[guess].parent); }

int Draft::trunk() const {
  int count = 0;
  while (count < size() && guesses[count].parent == count - 1) ++count;
  return count;
}

Draft Draft::only(const std::vector<bool>& kept) const {
  Draft rest;
  const auto add_below = [&](const auto& self, int parent, int place) -> void {
    for (int i = parent + 1; i < size(); ++i) {
      if (!kept[i] || guesses[i].parent != parent) continue;
      rest.guesses.push_back({guesses[i].token, place, guesses[i].grade});
      self(self, i, rest.size() - 1);
    }
  };
  add_below(add_below, -1, -1);
  return rest;
}

}  // namespace mi::draft

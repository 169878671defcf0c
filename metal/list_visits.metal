// For each expert, a list of one more than the tokens: how many visits it has, and then which. A group takes one
// expert.

#include "metal/numbers.h"

inline void list_visits(RouteArguments a, Place place, threadgroup float* counts, const device uint* choices,
                        device uint* lists) {
  const int visits = a.tokens * a.chosen;
  device uint* list = lists + size_t(place.x) * (a.tokens + 1);
  int own = 0, before = 0;
  for (int visit = place.index; visit < visits; visit += place.threads) own += int(choices[visit]) == place.x;
  counts[place.index] = float(own);
  sync_group();
  for (int i = 0; i < place.index; ++i) before += int(counts[i]);
  for (int visit = place.index; own > 0 && visit < visits; visit += place.threads) {
    if (int(choices[visit]) == place.x) list[++before] = visit;
  }
  if (place.index == place.threads - 1) list[0] = before;
}

#include "ops/kv_plan.h"

#include <algorithm>
#include <numeric>

namespace mi::ops {

KvPlan::KvPlan(const Backend& where, const CacheShape& kept, KvLayout how, std::shared_ptr<Budget> payer)
    : backend(where), layout(how), budget(std::move(payer)), states(kept.states) {
  for (KvShape shape : kept.layers) {
    const int count = std::exchange(shape.layers, 0);
    if (!shape.heads) {
      slots.insert(slots.end(), count, {-1, 0});
      continue;
    }
    const auto alike = [&](KvShape group) { return group.layers = 0, group == shape; };
    const int group = int(std::find_if(groups.begin(), groups.end(), alike) - groups.begin());
    if (group == int(groups.size())) groups.push_back(shape);
    for (int i = 0; i < count; ++i) slots.push_back({group, groups[group].layers++});
  }
}

size_t KvPlan::page_bytes(int group) const {
  const KvShape& shape = groups[group];
  if (!backend.plain) return shape.bytes();
  size_t bytes = 0;
  for (const auto [width, dtype] : parts_of(shape)) bytes += width * mx::size_of(dtype);
  return bytes * shape.layers * shape.heads * cpu::kPage;
}

size_t KvPlan::page_bytes() const {
  size_t bytes = 0;
  for (size_t group = 0; group < groups.size(); ++group) bytes += page_bytes(int(group));
  return bytes;
}

size_t KvPlan::state_bytes() const { return std::accumulate(states.begin(), states.end(), size_t(0)) * sizeof(float); }

size_t KvPlan::bytes_for(int length) const {
  const bool paged = layout == KvLayout::paged;
  const int step = room_step(paged);
  size_t bytes = 2 * state_bytes();
  for (size_t group = 0; group < groups.size(); ++group) {
    const int window = groups[group].window;
    // A ring holds its window and one step, from the start of a page. A contiguous one moves on by copying.
    const int ring = round_up(window + backend.max_step_tokens() + cpu::kPage, step) * (paged ? 1 : 2);
    bytes += page_bytes(int(group)) * (std::min(round_up(length, step), window ? ring : length + step) / cpu::kPage);
  }
  return bytes;
}

void KvPlan::expect(size_t sequences) const {
  // Fewer take no more launches apart than together.
  constexpr size_t kCrowd = 4;
  crowded = layout == KvLayout::adaptive && !mirrored && sequences >= kCrowd;
}

std::shared_ptr<Arena> KvPlan::arena_with(int group, int pages, bool paged) const {
  constexpr int kLeastSlack = 8;
  // Idle pages count as available, but a buffer cannot use them.
  if (const size_t idle = budget->idle_bytes();
      !paged && idle && budget->available() < idle + pages * page_bytes(group))
    budget->trim();
  std::shared_ptr<Arena> arena = paged ? arenas[group].lock() : nullptr;
  if (!arena) {
    arena = std::make_shared<Arena>(backend, groups[group], page_bytes(group));
    if (paged) arenas[group] = arena;
    if (paged) budget->watch(arena);
  }
  const int lacking = pages - arena->free_pages();
  if (lacking <= 0) return arena;
  // Growing copies, so it doubles, as far as half of what would be left allows.
  const size_t room = budget->available(), spoken_for = budget->idle_bytes() + lacking * page_bytes(group);
  const size_t affordable = (room - std::min(room, spoken_for)) / 2 / page_bytes(group);
  const int slack = paged ? int(std::min<size_t>(affordable, std::max(kLeastSlack, arena->pages()))) : 0;
  arena->resize(arena->pages() + lacking + slack);
  return arena;
}

bool KvPlan::rewinds_freely() const {
  return !is_recurrent() &&
         std::none_of(groups.begin(), groups.end(), [](const KvShape& group) { return group.window > 0; });
}

}  // namespace mi::ops

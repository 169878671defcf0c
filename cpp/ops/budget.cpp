#include "ops/budget.h"

#include <limits>

#include "base/error.h"

namespace mi::ops {
namespace {

std::atomic<size_t> all_fixed{0};

// Only the thread that runs the models has any.
std::vector<std::weak_ptr<Budget>>& open_budgets() {
  thread_local std::vector<std::weak_ptr<Budget>> budgets;
  std::erase_if(budgets, [](const auto& known) { return known.expired(); });
  return budgets;
}

size_t less(size_t a, size_t b) { return a - std::min(a, b); }
size_t or_unlimited(size_t limit) { return limit ? limit : std::numeric_limits<size_t>::max(); }

}  // namespace

Budget::Budget(const Backend& backend, size_t limit, size_t weights, size_t work)
    : backend_(backend), limit_(or_unlimited(limit)), fixed_(weights + work), work_(work) {
  all_fixed += fixed_;
}

Budget::~Budget() { all_fixed -= fixed_; }

std::shared_ptr<Budget> Budget::open(const Backend& backend, size_t limit, size_t weights, size_t work) {
  const std::shared_ptr<Budget> budget(new Budget(backend, limit, weights, work));
  open_budgets().push_back(budget);
  return budget;
}

size_t Budget::ceiling(const Backend& backend, size_t limit) {
  return std::min(or_unlimited(limit), less(backend.usable_bytes(), all_fixed));
}

void Budget::require_room(const Backend& backend, size_t limit, size_t bytes) {
  const size_t most = ceiling(backend, limit);
  if (bytes <= most) return;
  throw Error(Code::out_of_memory, "This model needs ", megabytes(bytes), ", but only ", megabytes(most),
              " can be used. Pass quantize: 8, use a smaller model, or ",
              most == limit ? "raise memoryLimit." : "dispose of others.");
}

bool Budget::release_any(const Budget* asker) {
  for (const auto& known : open_budgets()) {
    if (const auto budget = known.lock(); budget && budget.get() != asker && budget->trim()) return true;
  }
  for (const Spare kind : {Spare::prefixes, Spare::sessions}) {
    // The model that holds the most goes first.
    std::vector<std::shared_ptr<Budget>> budgets;
    for (const auto& known : open_budgets()) budgets.push_back(known.lock());
    std::erase_if(budgets, [](const auto& budget) { return !budget || !budget->release; });
    std::vector<std::pair<size_t, Budget*>> ordered;
    for (const auto& budget : budgets) ordered.emplace_back(*budget->charged_, budget.get());
    std::sort(ordered.rbegin(), ordered.rend());
    for (const auto& [bytes, budget] : ordered) {
      if (budget->release(kind)) return true;
    }
  }
  return false;
}

size_t Budget::available() const {
  return std::min(less(limit_, used()), less(backend_.free_bytes() + idle_bytes(), work_));
}

void Budget::watch(std::weak_ptr<Slack> slack) {
  std::erase_if(slack_, [](const auto& known) { return known.expired(); });
  slack_.push_back(std::move(slack));
}

size_t Budget::idle_bytes() const {
  size_t bytes = 0;
  for (const auto& known : slack_) {
    if (const auto slack = known.lock()) bytes += slack->idle_bytes();
  }
  return bytes;
}

bool Budget::trim() {
  const bool any = idle_bytes() > 0;
  for (const auto& known : slack_) {
    if (const auto slack = known.lock(); slack && slack->idle_bytes()) slack->trim();
  }
  return any;
}

bool Budget::make_room(const std::function<size_t()>& needed) {
  for (size_t bytes; (bytes = needed()) > 0 && bytes > available();) {
    const bool released =
        passes_limit(bytes) ? release && (release(Spare::prefixes) || release(Spare::sessions)) : release_any(this);
    if (!released) return false;
  }
  return true;
}

void Budget::require(const std::function<size_t()>& needed, const std::string& what) {
  if (make_room(needed)) return;
  const bool own = passes_limit(needed());
  throw Error(Code::out_of_memory, what, " needs ", megabytes(needed()), " more, but only ", megabytes(available()),
              " of ", megabytes(own ? limit_ : backend_.memory_bytes()), " are left. Use a shorter input, or ",
              own ? "load the model with a larger memoryLimit." : "dispose of other models and tensors.");
}

Budget::Charge Budget::charge(size_t bytes) {
  *charged_ += bytes;
  return {nullptr, [charged = charged_, bytes](void*) { *charged -= bytes; }};
}

}  // namespace mi::ops

#pragma once

#include "base/json.h"
#include "ops/kv_plan.h"

namespace mi::cache {

struct CacheOptions {
  // "f32", "f16", "int8", "int4" or "turbo"; and "paged" or "contiguous". Empty picks the backend's default.
  std::string encoding = "", layout = "";
  // The checkpoint's kv_config.json, or null. It counts only if there is no `encoding`.
  Json widths = {};
};

// Throws UNSUPPORTED.
ops::KvPlan plan_cache(const ops::Backend& backend, const ops::CacheShape& kept, const CacheOptions& options = {});

// The same in float32 throughout, for a sequence whose numbers have left float16's range. Null if they could not have.
std::shared_ptr<const ops::KvPlan> widen(const ops::KvPlan& plan);

}  // namespace mi::cache

#pragma once

// From a model that is built but not read, to this rank's share of it.

#include "cluster/stage.h"
#include "models/registry.h"

namespace mi::cluster {

// Builds every layer, or for a tensor split this rank's part of each. If that does not divide, it throws
// INVALID_ARGUMENT with the sizes that do, which it tries with loaders from `another`.
std::unique_ptr<models::LanguageModel> build_for(const Spec& spec, const models::Builder& build,
                                                 const models::Order& order,
                                                 const std::function<weights::Loader()>& another);

struct Member {
  Range layers;
  size_t weight_bytes;
};

struct Share {
  std::shared_ptr<Stage> stage;
  std::vector<Member> members;
  // For this rank's budget. On rank 0 it is lowered until the others have room for whatever it has room for.
  size_t limit;
};

struct Room {
  size_t limit, work_bytes;
  // 0 if none was asked for.
  int context_length;
};

// Agrees on the shares with the other ranks. It takes what is not this one's out of the loader and the cache, and
// replaces the model.
Share take_share(const Spec& spec, const Room& room, weights::Loader& loader, ops::KvPlan& cache,
                 std::unique_ptr<models::LanguageModel>& model);

}  // namespace mi::cluster

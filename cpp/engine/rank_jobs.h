#pragma once

// The jobs of a process that is one rank of a cluster. They hold the engine thread while they wait for the others, so
// such a process does nothing else, and is killed when it is no longer wanted. All are callable from any thread.

#include "cluster/stage.h"
#include "engine/listener.h"
#include "engine/runner.h"

namespace mi::engine {

using RankListener = std::shared_ptr<Listener<Nothing, Nothing>>;

void join_cluster(std::string transport, RankListener listener);
// Runs rank 0's steps until that has been told to let this one rest.
void follow_steps(std::shared_ptr<Runner> runner, std::shared_ptr<cluster::Stage> stage, RankListener listener);
void let_followers_rest(std::shared_ptr<cluster::Stage> stage, RankListener listener);

}  // namespace mi::engine

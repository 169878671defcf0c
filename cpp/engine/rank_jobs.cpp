#include "engine/rank_jobs.h"

#include "engine/thread.h"
#include "ops/collective.h"

namespace mi::engine {
namespace {

void post_rank_job(RankListener listener, std::function<void()> job) {
  post([listener = std::move(listener), job = std::move(job)] {
    settle(*listener, [&] {
      job();
      return Nothing{};
    });
  });
}

}  // namespace

void join_cluster(std::string transport, RankListener listener) {
  post_rank_job(std::move(listener), [transport = std::move(transport)] { ops::collective::join_group(transport); });
}

void follow_steps(std::shared_ptr<Runner> runner, std::shared_ptr<cluster::Stage> stage, RankListener listener) {
  post_rank_job(std::move(listener), [=] {
    stage->decoder().backend.activate();
    while (stage->follow(runner->setup().plan)) {
    }
  });
}

void let_followers_rest(std::shared_ptr<cluster::Stage> stage, RankListener listener) {
  post_rank_job(std::move(listener), [=] { stage->rest(); });
}

}  // namespace mi::engine

#include "binding/exports.h"
#include "binding/values.h"
#include "engine/rank_jobs.h"
#include "ops/collective.h"

namespace mi::binding {

void define_cluster(Napi::Object exports) {
  define(exports, "joinCluster",
         [](Info info) { engine::join_cluster(text(info[2]), reporter(info, to_undefined, to_undefined)); });

  define(exports, "followSteps", [](Info info) {
    engine::follow_steps(unwrap<engine::Runner>(info[2]), unwrap<cluster::Stage>(info[3]),
                         reporter(info, to_undefined, to_undefined));
  });

  define(exports, "letFollowersRest", [](Info info) {
    engine::let_followers_rest(unwrap<cluster::Stage>(info[2]), reporter(info, to_undefined, to_undefined));
  });

  define(exports, "traffic", [](Info info) {
    const ops::collective::Traffic traffic = ops::collective::traffic();
    auto object = Napi::Object::New(info.Env());
    object["halfSteps"] = double(unwrap<cluster::Stage>(info[0])->half_steps());
    object["exchanges"] = double(traffic.exchanges);
    object["exchangedBytes"] = double(traffic.bytes);
    return object;
  });
}

}  // namespace mi::binding

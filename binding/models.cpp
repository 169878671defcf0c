#include "binding/exports.h"
#include "binding/loading.h"
#include "engine/adapters.h"
#include "engine/convert.h"
#include "engine/load.h"
#include "engine/system.h"
#include "engine/thread.h"

namespace mi::binding {
namespace {

Napi::Value from_system(Napi::Env env, const engine::SystemInfo& system) {
  auto object = Napi::Object::New(env);
  object["device"] = system.device;
  object["kernels"] = system.kernels;
  object["threads"] = system.threads;
  object["memoryBytes"] = double(system.memory_bytes);
  object["mlxVersion"] = system.mlx_version;
  return object;
}

Napi::Value from_model(Napi::Env env, const engine::LoadedModel& model) {
  auto object = Napi::Object::New(env);
  object["handle"] = wrap(env, model.runner, model.weight_bytes);
  object["modelType"] = model.model_type;
  object["device"] = model.device;
  object["contextLength"] = model.context_length;
  object["vocabSize"] = model.vocab_size;
  object["weightBytes"] = double(model.weight_bytes);
  object["canvas"] = model.canvas;
  object["media"] =
      to_array(env, model.media, [](media::Kind kind) { return kind == media::Kind::picture ? "picture" : "sound"; });
  if (!model.share) return object;
  object["stage"] = wrap(env, model.share->stage);
  object["members"] = to_array(env, model.share->members, [&](const cluster::Member& member) {
    auto entry = Napi::Object::New(env);
    entry["firstLayer"] = member.layers.first;
    entry["layers"] = member.layers.end - member.layers.first;
    entry["weightBytes"] = double(member.weight_bytes);
    return entry;
  });
  return object;
}

Napi::Value from_adapter(Napi::Env env, const engine::LoadedAdapter& loaded) {
  auto object = Napi::Object::New(env);
  object["handle"] = wrap(env, loaded.adapter, loaded.bytes);
  object["bytes"] = double(loaded.bytes);
  return object;
}

Napi::Value from_estimate(Napi::Env env, const engine::Estimate& estimate) {
  auto object = Napi::Object::New(env);
  object["fits"] = estimate.fits;
  object["weightBytes"] = double(estimate.weight_bytes);
  object["encoderBytes"] = double(estimate.encoder_bytes);
  object["workBytes"] = double(estimate.work_bytes);
  object["cacheBytes"] = double(estimate.cache_bytes);
  object["contextLength"] = estimate.context_length;
  object["maxContextLength"] = estimate.max_context_length;
  object["kvBytesPerToken"] = double(estimate.bytes_per_token);
  object["limitBytes"] = double(estimate.limit_bytes);
  if (estimate.tokens_per_second) object["tokensPerSecond"] = *estimate.tokens_per_second;
  return object;
}

Napi::Value from_experts(Napi::Env env, const weights::ExpertStats& stats) {
  auto object = Napi::Object::New(env);
  object["hits"] = double(stats.hits);
  object["misses"] = double(stats.misses);
  object["residentBytes"] = double(stats.resident_bytes);
  object["bytesRead"] = double(stats.bytes_read);
  return object;
}

std::pair<int, int> to_pin(Napi::Value value) {
  const std::vector<int> pair = list(value, number<int>);
  return {pair.at(0), pair.at(1)};
}

draft::DraftSpec to_draft(Napi::Object spec) {
  const std::string kind = text(spec["kind"]);
  using enum draft::DraftSpec::Kind;
  return {kind == "ngram"    ? ngram
          : kind == "mtp"    ? mtp
          : kind == "folder" ? folder
                             : none,
          to_folder(text(spec["folder"]), spec["files"], spec.Get("onDisk").ToBoolean()), number<int>(spec["depth"]),
          spec.Get("tree").ToBoolean(), spec.Get("asked").ToBoolean()};
}

cluster::Spec to_cluster(Napi::Value value) {
  if (value.IsUndefined()) return {};
  const Napi::Object spec = value.ToObject();
  return {list(spec["names"], text), number<int>(spec["rank"]), text(spec["split"]) == "pipeline"};
}

engine::LoadSpec to_load_spec(Napi::Object spec) {
  return {to_weights_spec(spec),
          number<int>(spec["contextLength"]),
          {number<size_t>(spec["maxConcurrency"]), number<size_t>(spec["maxQueue"])},
          {text(spec["kvEncoding"]), text(spec["kvLayout"])},
          {spec.Get("sharePrefixes").ToBoolean(), size_t(number<int64_t>(spec["prefixBytes"])), text(spec["prefixDir"]),
           number<size_t>(spec["prefixDiskBytes"])},
          text(spec["release"]),
          {number<size_t>(spec["expertBytes"]), list(spec["pinnedExperts"], to_pin), text(spec["expertDir"])},
          to_draft(spec.Get("draft").ToObject()),
          to_cluster(spec["cluster"])};
}

}  // namespace

void define_models(Napi::Object exports) {
  define(exports, "systemInfo", [](Info info) { engine::describe_system(reporter(info, to_undefined, from_system)); });

  define(exports, "loadModel", [](Info info) {
    engine::load_model(to_load_spec(info[2].ToObject()), reporter(info, from_load_progress, from_model));
  });

  define_disposal<engine::Runner>(exports, "disposeModel");

  define(exports, "convert", [](Info info) {
    const auto from_json = [](Napi::Env env, const std::string& json) -> Napi::Value {
      return Napi::String::New(env, json);
    };
    engine::convert_model(to_weights_spec(info[2].ToObject()), text(info[3]),
                          reporter(info, from_load_progress, +from_json));
  });

  define(exports, "loadAdapter", [](Info info) {
    engine::load_adapter(unwrap<engine::Runner>(info[2]), text(info[3]), reporter(info, to_undefined, from_adapter));
  });

  define(exports, "disposeAdapter", [](Info info) {
    engine::post([runner = unwrap<engine::Runner>(info[2]), adapter = unwrap<weights::Adapter>(info[3]),
                  listener = reporter(info, to_undefined, to_undefined)] {
      runner->unmount(*adapter);
      listener->done({});
    });
  });

  define(exports, "stats", [](Info info) {
    const auto runner = unwrap<engine::Runner>(info[0]);
    const engine::RunnerStats stats = runner->stats();
    auto object = Napi::Object::New(info.Env());
    object["activeRequests"] = double(stats.active_requests);
    object["memoryBytes"] = double(stats.memory_bytes);
    object["prefixCacheBytes"] = double(stats.prefix_bytes);
    object["encodedMedia"] = double(stats.encoded_media);
    if (const auto& experts = runner->setup().experts) object["experts"] = from_experts(info.Env(), *experts);
    return object;
  });

  define(exports, "estimate", [](Info info) {
    engine::LoadSpec spec = to_load_spec(info[2].ToObject());
    spec.folder = to_folder(spec.folder.path(), info[3], false);
    engine::estimate_model(std::move(spec), reporter(info, to_undefined, from_estimate));
  });
}

}  // namespace mi::binding

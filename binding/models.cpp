#include "binding/exports.h"
#include "binding/loading.h"
#include "engine/generation.h"
#include "engine/load.h"
#include "engine/system.h"
#include "engine/thread.h"

namespace mi::binding {
namespace {

using Info = const Napi::CallbackInfo&;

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
  return object;
}

Napi::Value from_generation(Napi::Env env, const engine::GenerationProgress& progress) {
  auto object = Napi::Object::New(env);
  object["prefilled"] = progress.prefilled;
  object["seconds"] = progress.seconds;
  if (!progress.choice) return object;
  object["token"] = progress.choice->token;
  object["scores"] = to_array(env, progress.choice->scores, [&](const decode::Scored& scored) {
    auto entry = Napi::Object::New(env);
    entry["token"] = scored.token;
    entry["logprob"] = scored.logprob;
    return entry;
  });
  return object;
}

engine::LoadSpec to_load_spec(Napi::Object spec) {
  return {to_weights_spec(spec),
          number<int>(spec["contextLength"]),
          {number<size_t>(spec["maxConcurrency"]), number<size_t>(spec["maxQueue"])}};
}

decode::SamplerOptions to_sampler(Napi::Object spec) {
  const auto real = [&](const char* key) { return number<float>(spec[key]); };
  const auto bias = list(spec["logitBias"], [](Napi::Value entry) {
    const auto pair = list(entry, number<double>);
    return std::pair(uint32_t(pair.at(0)), float(pair.at(1)));
  });
  const Napi::Value logprobs = spec["logprobs"];
  return {{real("temperature"), number<int>(spec["topK"]), real("topP"), real("minP")},
          {real("repetitionPenalty"), real("presencePenalty"), real("frequencyPenalty"), bias},
          uint64_t(number<int64_t>(spec["seed"])),
          logprobs.IsUndefined() ? std::nullopt : std::optional(number<int>(logprobs))};
}

}  // namespace

void define_models(Napi::Object exports) {
  define(exports, "systemInfo", [](Info info) { engine::describe_system(reporter(info, to_undefined, from_system)); });

  define(exports, "loadModel", [](Info info) {
    engine::load_model(to_load_spec(info[2].ToObject()), reporter(info, from_load_progress, from_model));
  });

  define_disposal<engine::Runner>(exports, "disposeModel");

  define(exports, "generate", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    engine::GenerationSpec generation{elements<uint32_t>(spec["prompt"]), number<int>(spec["maxTokens"]),
                                      list(spec["stopTokens"], number<uint32_t>), to_sampler(spec)};
    submit<engine::Runner>(info[2], std::make_shared<engine::Generation>(
                                        std::move(generation), reporter(info, from_generation, to_undefined)));
  });

  define(exports, "openSession", [](Info info) {
    const auto session = engine::make_owned<engine::Session>();
    engine::post([runner = unwrap<engine::Runner>(info[0]), session] { runner->adopt(session); });
    return wrap(info.Env(), session);
  });

  define(exports, "forward", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    engine::ForwardSpec forward{unwrap<engine::Session>(spec["session"]), number<int>(spec["keep"]),
                                elements<uint32_t>(spec["tokens"]), spec.Get("allLogits").ToBoolean()};
    submit<engine::Runner>(
        info[2], std::make_shared<engine::Forward>(std::move(forward), reporter(info, to_undefined, from_tensor)));
  });
}

}  // namespace mi::binding

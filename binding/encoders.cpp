#include "binding/exports.h"
#include "binding/loading.h"
#include "engine/embedder_load.h"

namespace mi::binding {
namespace {

Napi::Value from_embedder(Napi::Env env, const engine::LoadedEmbedder& loaded) {
  auto object = Napi::Object::New(env);
  object["handle"] = wrap(env, loaded.embedder, loaded.weight_bytes);
  object["modelType"] = loaded.model_type;
  object["device"] = loaded.device;
  object["dimensions"] = loaded.outputs;
  object["maxTokens"] = loaded.max_tokens;
  object["vocabSize"] = loaded.vocab_size;
  object["weightBytes"] = double(loaded.weight_bytes);
  return object;
}

models::EncoderTask to_task(Napi::Object spec) {
  const std::string output = text(spec["output"]);
  using enum models::Pooling;
  if (output == "tokens") return {std::nullopt, list(spec["labelTokens"], number<uint32_t>)};
  if (output == "classifier") return {};
  return {output == "mean" ? mean : output == "cls" ? first : last};
}

engine::DenseSpec to_dense(Napi::Value value) {
  const Napi::Object module = value.ToObject();
  return {text(module["folder"]), number<int>(module["inputs"]), number<int>(module["outputs"]),
          module.Get("bias").ToBoolean(), module.Get("tanh").ToBoolean()};
}

}  // namespace

void define_encoders(Napi::Object exports) {
  define(exports, "loadEncoder", [](Info info) {
    const Napi::Object spec = info[2].ToObject();
    engine::load_embedder({to_weights_spec(spec), to_task(spec), list(spec["dense"], to_dense)},
                          reporter(info, from_load_progress, from_embedder));
  });

  define_disposal<engine::Embedder>(exports, "disposeEncoder");

  define(exports, "encodeTexts", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    engine::Texts texts{elements<uint32_t>(spec["tokens"]), elements<uint32_t>(spec["lengths"]),
                        elements<uint32_t>(spec["firstLengths"]), number<int>(spec["skipped"])};
    engine::post([embedder = unwrap<engine::Embedder>(info[2]), texts = std::move(texts),
                  listener = reporter(info, to_undefined, to_typed_array<float>)]() mutable {
      embedder->submit(std::move(texts), listener);
    });
  });
}

}  // namespace mi::binding

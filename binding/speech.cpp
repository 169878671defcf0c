#include "binding/exports.h"
#include "binding/loading.h"
#include "engine/detector.h"
#include "engine/window_jobs.h"

namespace mi::binding {
namespace {

Napi::Value from_whisper(Napi::Env env, const engine::LoadedWhisper& whisper) {
  auto object = Napi::Object::New(env);
  object["handle"] = wrap(env, whisper.transcriber, whisper.weight_bytes);
  object["device"] = whisper.device;
  object["vocabSize"] = whisper.config.vocab;
  object["weightBytes"] = double(whisper.weight_bytes);
  object["windowPositions"] = whisper.config.encoder.positions;
  object["contextLength"] = whisper.config.decoder.positions;
  object["batchWindows"] = whisper.batch_windows;
  object["alignmentHeads"] = to_array(env, whisper.alignment_heads, [&](models::AttentionHead each) {
    return to_array(env, std::array{each.layer, each.head}, std::identity());
  });
  return object;
}

Napi::Value from_decoded(Napi::Env env, const engine::Decoded& decoded) {
  auto object = Napi::Object::New(env);
  object["tokens"] = to_typed_array(env, decoded.best.tokens);
  object["logprob"] = decoded.best.logprob;
  object["noSpeech"] = decoded.no_speech;
  return object;
}

Napi::Value from_alignment(Napi::Env env, const engine::Alignment& alignment) {
  auto object = Napi::Object::New(env);
  object["starts"] = to_typed_array(env, alignment.starts);
  object["probabilities"] = to_typed_array(env, alignment.probabilities);
  return object;
}

engine::WindowPrompt to_prompt(Napi::Object spec) {
  return {unwrap<engine::Window>(spec["window"]), elements<uint32_t>(spec["prompt"])};
}

engine::DecodingSpec to_decoding(Napi::Object spec) {
  const auto token = [&](const char* key) { return number<uint32_t>(spec[key]); };
  return {
      number<int>(spec["startIndex"]),
      token("noSpeechToken"),
      {{token("endToken"), token("firstTimestamp"), token("maxInitialTimestamp"), elements<uint32_t>(spec["suppress"])},
       number<int>(spec["maxTokens"]),
       number<float>(spec["temperature"]),
       number<int>(spec["width"]),
       uint64_t(number<int64_t>(spec["seed"]))}};
}

engine::AlignmentSpec to_alignment(Napi::Object spec) {
  return {number<int>(spec["startIndex"]), number<int>(spec["positions"]), list(spec["heads"], [](Napi::Value entry) {
            const auto pair = list(entry, number<int>);
            return models::AttentionHead{pair.at(0), pair.at(1)};
          })};
}

}  // namespace

void define_speech(Napi::Object exports) {
  using engine::Transcriber;

  define(exports, "loadWhisper", [](Info info) {
    engine::load_whisper(to_weights_spec(info[2].ToObject()), reporter(info, from_load_progress, from_whisper));
  });

  define_disposal<Transcriber>(exports, "disposeWhisper");

  define(exports, "encodeWindow", [](Info info) {
    engine::post([transcriber = unwrap<Transcriber>(info[2]), samples = elements<float>(info[3]),
                  positions = number<int>(info[4]),
                  listener = reporter(info, to_undefined, from_object<engine::Window>)]() mutable {
      transcriber->encode(std::move(samples), positions, listener);
    });
  });

  define(exports, "weighTokens", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    submit<Transcriber>(info[2], engine::weigh_tokens(to_prompt(spec), elements<uint32_t>(spec["candidates"]),
                                                      reporter(info, to_undefined, to_typed_array<float>)));
  });

  define(exports, "decodeWindow", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    submit<Transcriber>(
        info[2], engine::decode_window(to_prompt(spec), to_decoding(spec), reporter(info, to_undefined, from_decoded)));
  });

  define(exports, "alignWindow", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    submit<Transcriber>(info[2], engine::align_window(to_prompt(spec), to_alignment(spec),
                                                      reporter(info, to_undefined, from_alignment)));
  });

  define(exports, "openDetector", [](Info info) {
    return wrap(info.Env(), std::make_shared<engine::Detector>(engine::Detector{text(info[0])}));
  });

  define(exports, "detect", [](Info info) {
    engine::detect_speech(unwrap<engine::Detector>(info[2]), elements<float>(info[3]),
                          reporter(info, to_undefined, to_typed_array<float>));
  });
}

}  // namespace mi::binding

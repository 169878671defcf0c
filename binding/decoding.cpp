#include "binding/exports.h"
#include "binding/loading.h"
#include "engine/beam_generation.h"
#include "engine/diffusion.h"
#include "engine/runner.h"
#include "engine/scoring.h"

namespace mi::binding {
namespace {

Napi::Value from_scores(Napi::Env env, const decode::Choice& choice) {
  return to_array(env, choice.scores, [&](const decode::Scored& scored) {
    auto entry = Napi::Object::New(env);
    entry["token"] = scored.token;
    entry["logprob"] = scored.logprob;
    return entry;
  });
}

Napi::Value from_progress(Napi::Env env, const engine::GenerationProgress& progress) {
  auto object = Napi::Object::New(env);
  object["prefilled"] = progress.prefilled;
  object["cached"] = progress.cached;
  object["seconds"] = progress.seconds;
  if (progress.drafts) {
    object["drafted"] = progress.drafts->drafted;
    object["accepted"] = progress.drafts->accepted;
  }
  if (!progress.choice) return object;
  object["token"] = progress.choice->token;
  object["scores"] = from_scores(env, *progress.choice);
  return object;
}

Napi::Value from_end(Napi::Env env, const engine::GenerationEnd& end) {
  auto object = Napi::Object::New(env);
  object["exhausted"] = end.exhausted;
  object["filled"] = end.filled;
  return object;
}

Napi::Value from_beams(Napi::Env env, const std::vector<decode::Hypothesis>& beams) {
  return to_array(env, beams, [&](const decode::Hypothesis& beam) {
    std::vector<uint32_t> tokens;
    for (const decode::Choice& choice : beam.choices) tokens.push_back(choice.token);
    auto object = Napi::Object::New(env);
    object["tokens"] = to_typed_array(env, tokens);
    object["score"] = beam.score;
    object["cut"] = beam.cut;
    object["scores"] = to_array(env, beam.choices, [&](const auto& choice) { return from_scores(env, choice); });
    return object;
  });
}

// Nothing, for a member that is undefined.
template <class Convert>
auto optional(Napi::Value value, Convert convert) {
  return value.IsUndefined() ? std::nullopt : std::optional(convert(value));
}

template <class Convert>
auto optional_list(Napi::Value value, Convert convert) {
  return value.IsUndefined() ? decltype(list(value, convert))() : list(value, convert);
}

decode::FilterOptions to_filters(Napi::Object spec) {
  return {number<float>(spec["repetitionPenalty"]),
          number<float>(spec["presencePenalty"]),
          number<float>(spec["frequencyPenalty"]),
          list(spec["logitBias"],
               [](Napi::Value entry) {
                 const auto pair = list(entry, number<double>);
                 return std::pair(uint32_t(pair.at(0)), float(pair.at(1)));
               }),
          optional(spec["xtc"],
                   [&](Napi::Value value) {
                     const Napi::Object xtc = value.ToObject();
                     return decode::Xtc{number<float>(xtc["probability"]), number<float>(xtc["threshold"]),
                                        list(spec["turnEnds"], number<uint32_t>)};
                   }),
          optional(spec["curve"], [](Napi::Value value) {
            const Napi::Object curve = value.ToObject();
            return decode::Curve{number<float>(curve["from"]), elements<float>(curve["values"])};
          })};
}

engine::GenerationSpec to_generation(Napi::Object spec) {
  const auto real = [&](const char* key) { return number<float>(spec[key]); };
  return {elements<uint32_t>(spec["prompt"]),
          number<int>(spec["maxTokens"]),
          {optional(spec["compiledGrammar"], [](Napi::Value handle) { return *unwrap<grammar::Grammar>(handle); }),
           optional_list(spec["banned"], elements<uint32_t>), list(spec["stopTokens"], number<uint32_t>),
           optional(spec["bannedText"], unwrap<grammar::BannedText>).value_or(nullptr)},
          {{real("temperature"), number<int>(spec["topK"]), real("topP"), real("minP")},
           to_filters(spec),
           uint64_t(number<int64_t>(spec["seed"])),
           optional(spec["logprobs"], number<int>)},
          number<int>(spec["resumed"]),
          list(spec["turnEnds"], number<uint32_t>),
          spec.Get("fill").ToBoolean()};
}

std::array<float, 3> to_colours(Napi::Value value) {
  const std::vector<float> all = list(value, number<float>);
  return {all.at(0), all.at(1), all.at(2)};
}

std::shared_ptr<const media::Item> to_item(Napi::Value value) {
  const Napi::Object spec = value.ToObject();
  const std::vector<uint8_t> key = elements<uint8_t>(spec["key"]);
  media::Item item{text(spec["kind"]) == "picture" ? media::Kind::picture : media::Kind::sound,
                   number<int>(spec["start"]), number<int>(spec["length"]), Digest().then(key.data(), key.size())};
  if (item.kind == media::Kind::sound) {
    item.samples = elements<float>(spec["samples"]);
  } else {
    item.pixels = elements<uint8_t>(spec["pixels"]);
    item.frames = number<int>(spec["frames"]);
    item.height = number<int>(spec["height"]);
    item.width = number<int>(spec["width"]);
    item.mean = to_colours(spec["mean"]);
    item.deviation = to_colours(spec["std"]);
  }
  return std::make_shared<media::Item>(std::move(item));
}

// With what any kind of request may have.
std::shared_ptr<engine::Request> completed(Napi::Value spec, std::shared_ptr<engine::Request> request) {
  request->media = optional_list(spec.ToObject().Get("media"), to_item);
  request->adapter = optional(spec.ToObject().Get("adapter"), unwrap<weights::Adapter>).value_or(nullptr);
  return request;
}

decode::DenoiserOptions to_denoiser(Napi::Object spec, const decode::SamplerOptions& sampler) {
  const auto real = [&](const char* key) { return number<float>(spec[key]); };
  return {number<int>(spec["steps"]),
          real("hottest"),
          real("coolest"),
          sampler.sampling.temperature,
          optional(spec["confidence"], number<float>),
          real("entropyBound"),
          number<int>(spec["stableSteps"]),
          real("finalEntropy"),
          sampler.seed};
}

std::shared_ptr<engine::Request> to_reply(Napi::Object spec, std::shared_ptr<engine::GenerationListener> listener) {
  engine::GenerationSpec generation = to_generation(spec);
  const Napi::Value diffusion = spec["diffusion"];
  if (diffusion.IsUndefined()) return std::make_shared<engine::Generation>(std::move(generation), std::move(listener));
  const decode::DenoiserOptions options = to_denoiser(diffusion.ToObject(), generation.sampler);
  return std::make_shared<engine::Diffusion>(std::move(generation), options, std::move(listener));
}

decode::BeamOptions to_beams(Napi::Object spec) {
  decode::BeamOptions beams{number<int>(spec["width"]), number<int>(spec["groups"]),
                            number<float>(spec["lengthPenalty"]), number<float>(spec["diversityPenalty"])};
  if (const Napi::Value stop = spec["stop"]; !stop.IsUndefined()) {
    beams.stop_strings = list(stop.ToObject().Get("strings"), text);
    beams.vocabulary = unwrap<grammar::Vocabulary>(stop.ToObject().Get("vocabulary"));
  }
  return beams;
}

}  // namespace

void define_decoding(Napi::Object exports) {
  define(exports, "generate", [](Info info) {
    submit<engine::Runner>(info[2],
                           completed(info[3], to_reply(info[3].ToObject(), reporter(info, from_progress, from_end))));
  });

  define(exports, "searchBeams", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    submit<engine::Runner>(
        info[2], completed(spec, std::make_shared<engine::BeamGeneration>(to_generation(spec), to_beams(spec),
                                                                          reporter(info, from_progress, from_beams))));
  });

  define(exports, "score", [](Info info) {
    const Napi::Object spec = info[3].ToObject();
    engine::ScoringSpec scoring{elements<uint32_t>(spec["prompt"]), list(spec["continuations"], elements<uint32_t>),
                                list(spec["turnEnds"], number<uint32_t>)};
    submit<engine::Runner>(
        info[2], completed(spec, std::make_shared<engine::Scoring>(
                                     std::move(scoring), reporter(info, to_undefined, to_typed_array<double>))));
  });
}

}  // namespace mi::binding

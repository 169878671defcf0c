#include "models/whisper_config.h"

#include "base/error.h"
#include "cpu/kernels.h"

namespace mi::models {
namespace {

constexpr int kMaxBlocks = 256, kMaxWidth = 1 << 16, kMaxVocab = 1 << 20, kMaxPositions = 1 << 13, kMaxMelBins = 200;

WhisperConfig from_openai(const Json& config) {
  const int width = config["n_audio_state"].size(kMaxWidth);
  const auto stack = [&](const std::string& prefix) -> WhisperConfig::Stack {
    return {config[prefix + "layer"].size(kMaxBlocks), config[prefix + "head"].size(width), 4 * width,
            config[prefix + "ctx"].size(kMaxPositions)};
  };
  return {config["n_mels"].size(kMaxMelBins),
          width,
          config["n_vocab"].size(kMaxVocab),
          stack("n_audio_"),
          stack("n_text_"),
          true};
}

WhisperConfig from_transformers(const Json& config) {
  if (config["activation_function"].string_or("gelu") != "gelu" || config["scale_embedding"].boolean_or(false)) {
    throw Error(Code::unsupported, "config.json asks for scale_embedding or for an activation other than gelu, ",
                "which no published Whisper has and which is not supported.");
  }
  const int width = config["d_model"].size(kMaxWidth);
  const auto stack = [&](const std::string& prefix, const char* positions) -> WhisperConfig::Stack {
    return {config[prefix + "layers"].size(kMaxBlocks), config[prefix + "attention_heads"].size(width),
            config[prefix + "ffn_dim"].size(4 * kMaxWidth), config[positions].size(kMaxPositions)};
  };
  return {config["num_mel_bins"].size(kMaxMelBins),  width,
          config["vocab_size"].size(kMaxVocab),      stack("encoder_", "max_source_positions"),
          stack("decoder_", "max_target_positions"), config["tie_word_embeddings"].boolean_or(true)};
}

}  // namespace

WhisperConfig WhisperConfig::parse(const Json& config) {
  if (const std::string type = config["model_type"].string_or("whisper"); type != "whisper") {
    throw Error(Code::unsupported, "The model_type is \"", type,
                "\", and loadTranscriber takes only Whisper. A language model is loaded with loadModel.");
  }
  const WhisperConfig parsed = config.has("n_audio_state") ? from_openai(config) : from_transformers(config);
  for (const int heads : {parsed.encoder.heads, parsed.decoder.heads}) {
    if (parsed.width % (2 * heads) == 0 && parsed.width / heads <= cpu::kMaxHeadDim) continue;
    throw Error(Code::invalid_model, "config.json has ", heads, " attention heads for a width of ", parsed.width,
                ". A head's size must be even and at most ", cpu::kMaxHeadDim, ".");
  }
  return parsed;
}

WhisperNames WhisperNames::of(const weights::Loader& loader) {
  if (loader.has("decoder.token_embedding.weight")) {
    return {"encoder.",
            "decoder.",
            "blocks.",
            ".attn",
            ".attn_ln",
            ".cross_attn",
            ".cross_attn_ln",
            ".query",
            ".key",
            ".value",
            ".out",
            ".mlp_ln",
            ".mlp1",
            ".mlp2",
            "ln_post",
            "ln",
            "token_embedding",
            "positional_embedding",
            false};
  }
  const std::string root = loader.has("decoder.embed_tokens.weight") ? "" : "model.";
  return {root + "encoder.",
          root + "decoder.",
          "layers.",
          ".self_attn",
          ".self_attn_layer_norm",
          ".encoder_attn",
          ".encoder_attn_layer_norm",
          ".q_proj",
          ".k_proj",
          ".v_proj",
          ".out_proj",
          ".final_layer_norm",
          ".fc1",
          ".fc2",
          "layer_norm",
          "layer_norm",
          "embed_tokens",
          "embed_positions.weight",
          true};
}

}  // namespace mi::models

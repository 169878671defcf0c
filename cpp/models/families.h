#pragma once

// The families that are no look-alikes of Llama. Each has a file of its own.

#include "layers/layer.h"
#include "models/model.h"

namespace mi::models {

std::unique_ptr<LanguageModel> build_qwen3_5(const Order& order);
std::unique_ptr<LanguageModel> build_gemma4(const Order& order);
std::unique_ptr<LanguageModel> build_diffusion_gemma(const Order& order);
std::unique_ptr<LanguageModel> build_deepseek_v3(const Order& order);
std::unique_ptr<LanguageModel> build_glm_moe_dsa(const Order& order);
std::unique_ptr<LanguageModel> build_lfm2(const Order& order);

// The kinds of layer that their heads for multi-token prediction have.
layers::Layer qwen3_5_draft_layer(const layers::Site& site, const Json& config, int context_length);
layers::Layer glm_draft_layer(const layers::Site& site, const Json& config, int context_length);

}  // namespace mi::models

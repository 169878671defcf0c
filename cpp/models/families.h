#pragma once

// The families that are no look-alikes of Llama. Each has a file of its own.

#include "models/model.h"

namespace mi::models {

std::unique_ptr<LanguageModel> build_qwen3_5(const Order& order);
std::unique_ptr<LanguageModel> build_gemma4(const Order& order);
std::unique_ptr<LanguageModel> build_deepseek_v3(const Order& order);
std::unique_ptr<LanguageModel> build_glm_moe_dsa(const Order& order);
std::unique_ptr<LanguageModel> build_lfm2(const Order& order);

}  // namespace mi::models

#pragma once

#include "models/model.h"

namespace mi::engine {

// Steps of these many tokens have a GPU compile the kernels that a model's usual calls need.
constexpr int kWarmUpSteps[] = {1, 2, 9, 130};

// Runs one of them, and keeps nothing.
void warm_up(const models::LanguageModel& model, std::shared_ptr<const ops::KvPlan> plan, int tokens);

}  // namespace mi::engine

#pragma once

#include "draft/drafter.h"
#include "models/model.h"

namespace mi::draft {

// Guesses with a smaller model of the same tokenizer. Its caches follow `plan`, and take only memory that is spare.
// `vocab` is that of the model that verifies.
std::unique_ptr<Drafter> second_model_drafter(std::unique_ptr<models::LanguageModel> model,
                                              std::shared_ptr<const ops::KvPlan> plan, int vocab);

}  // namespace mi::draft

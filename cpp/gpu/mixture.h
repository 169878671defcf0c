#pragma once

#include <optional>

#include "cpu/mixture.h"
#include "gpu/runtime.h"

namespace mi::gpu {

// Each token's uint32 experts and their float32 weights, [tokens, chosen]. The arguments are as for cpu::route.
std::vector<mx::array> route(Runtime& runtime, const cpu::Routing& routing, const mx::array& logits,
                             const std::optional<mx::array>& preferences, const std::optional<mx::array>& gains);

// [experts, tokens + 1]: for each, the count of its visits, and then their indices among the choices.
mx::array list_visits(Runtime& runtime, const mx::array& choices, int experts);

// From [tokens * chosen, width] to [tokens, width].
mx::array sum_visits(Runtime& runtime, const mx::array& visits, const mx::array& shares,
                     const std::optional<mx::array>& residual);

Variant route_kernel(mx::Dtype real);

}  // namespace mi::gpu

#pragma once

#include <optional>
#include <span>

#include "cpu/page.h"
#include "gpu/runtime.h"

namespace mi::gpu {

// One layer's attention for some sequences whose caches are in the same arrays.
struct Attention {
  cpu::PageShape shape;
  mx::Dtype real, held;
  // All but the splits, and whether it stores.
  AttentionArguments arguments;
  int sequences, tokens;
  // The most tokens that one sequence has here, and the most positions that one token sees.
  int most_tokens, most_seen;

  // Whether our kernels have what it takes, and are the better choice.
  bool suits(const Runtime& runtime) const;
  // It stands for all its kernels, which are tried together.
  Variant kernel() const;
  // Query heads that are taken together.
  int share() const;
};

struct AttentionInputs {
  // As AttentionArguments describes it.
  mx::array table;
  // The layer's parts. They are written in place, so the result must be evaluated before anything else reads them.
  std::span<const mx::array> cache;
  // The queries, and then any new keys and values, each [tokens, heads * dim].
  std::vector<mx::array> heads;
  std::array<std::optional<mx::array>, 3> gains;
  std::optional<mx::array> frequencies, sinks;
};

mx::array attend(Runtime& runtime, const Attention& attention, const AttentionInputs& inputs);

}  // namespace mi::gpu

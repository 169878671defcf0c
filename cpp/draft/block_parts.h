#pragma once

// What differs among the block drafters: their layers, and how they pick tokens from a block's logits.

#include "draft/head.h"

namespace mi::draft {

struct BlockLayer {
  std::function<mx::array(layers::Pass&, const mx::array&)> run;
  decltype(layers::Mixer::store) store;
};

// `config` has the entries of "dflash_config" at its top, as in the next. `prefix` is that of all the tensors.
std::vector<BlockLayer> load_block_layers(const HeadOrder& order, const Json& config, const std::string& prefix);

// From one depth's hidden states and logits, and the tokens of the depth before.
using Picker = std::function<Level(const mx::array& hidden, const mx::array& logits, const mx::array& before)>;
Picker load_picker(const HeadOrder& order, const Json& config, const std::string& prefix);

inline bool has_gemma_layers(const Json& config) { return config["model_type"].string_or("").starts_with("gemma4"); }
inline bool is_dspark(const Json& config) { return config["markov_rank"].count_or(0, layers::kMaxWidth) > 0; }

}  // namespace mi::draft

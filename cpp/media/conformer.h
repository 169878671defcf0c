#pragma once

#include "media/projection.h"

namespace mi::media {

// From [tokens, hidden] to the same.
using Stage = std::function<mx::array(const mx::array&)>;

// Appends the stages of one of Gemma 4's Conformer blocks: half an MLP, attention to the last few tokens, a causal
// convolution, and another half. `config` has its defaults.
void add_conformer_block(weights::Loader& loader, const Json& config, const std::string& path,
                         std::vector<Stage>& stages);

}  // namespace mi::media

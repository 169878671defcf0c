#pragma once

// Grammars over a model's tokens, by XGrammar. Nothing here touches MLX.

#include <xgrammar/compiler.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace mi::grammar {

// A grammar that has been compiled for one vocabulary. Any thread may match against it.
using Grammar = xgrammar::CompiledGrammar;

class Vocabulary {
 public:
  // Token `id` is `bytes[offsets[id]]` up to `bytes[offsets[id + 1]]`. No grammar allows a token without bytes. There
  // are `size` tokens, whatever the offsets say.
  Vocabulary(std::span<const uint8_t> bytes, std::span<const uint32_t> offsets, int size);

  int size() const { return tokens_.GetVocabSize() - 1; }
  const std::string& bytes_of(uint32_t token) const { return tokens_.GetDecodedVocab()[token]; }
  // Ids and their bytes, in the order of those.
  std::span<const std::pair<int32_t, std::string>> starting_with(std::string_view start) const;

  // Takes XGrammar's structural tag, as JSON, and remembers the result. Throws INVALID_SCHEMA, also for anything that
  // XGrammar would pass over with a warning.
  Grammar compile(const std::string& structural_tag);

 private:
  // After the model's own there is one more, which stands for the end of the text.
  xgrammar::TokenizerInfo tokens_;
  xgrammar::GrammarCompiler compiler_;
};

}  // namespace mi::grammar

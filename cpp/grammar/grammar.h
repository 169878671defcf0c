#pragma once

// Grammars over a model's tokens, by XGrammar. Nothing here touches MLX.

#include <xgrammar/compiler.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace mi::grammar {

// A grammar that has been compiled for one vocabulary. Any thread may match against it.
using Grammar = xgrammar::CompiledGrammar;

class Vocabulary {
 public:
  // Token `id` is `bytes[offsets[id]]` up to `bytes[offsets[id + 1]]`. No grammar allows a token without bytes. There
  // are `size` tokens, whatever the offsets say.
  Vocabulary(std::span<const uint8_t> bytes, std::span<const uint32_t> offsets, int size);

  const std::string& bytes_of(uint32_t token) const { return tokens_.GetDecodedVocab()[token]; }

  // Takes XGrammar's structural tag, as JSON, and remembers the result. Throws INVALID_SCHEMA, also for anything that
  // XGrammar would pass over with a warning.
  Grammar compile(const std::string& structural_tag);

 private:
  // After the model's own there is one more, which stands for the end of the text.
  xgrammar::TokenizerInfo tokens_;
  xgrammar::GrammarCompiler compiler_;
};

// With ", " and ": " as the only whitespace. Throws as `compile` does.
std::string ebnf_of_schema(const std::string& schema);

}  // namespace mi::grammar

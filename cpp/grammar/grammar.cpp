#include "grammar/grammar.h"

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace mi::grammar {
namespace {

constexpr int64_t kCacheBytes = 64 << 20;

thread_local std::optional<std::string> first_warning;

xgrammar::TokenizerInfo describe(std::span<const uint8_t> bytes, std::span<const uint32_t> offsets, int size) {
  std::vector<std::string> tokens(size + 1);
  for (size_t id = 0; id < size_t(size) && id + 1 < offsets.size(); ++id) {
    tokens[id].assign(bytes.begin() + offsets[id], bytes.begin() + offsets[id + 1]);
  }
  return {tokens, xgrammar::VocabType::RAW, std::nullopt, std::vector<int32_t>{size}};
}

}  // namespace

// One thread: XGrammar's own would have small stacks on macOS, and would compete with the model's.
Vocabulary::Vocabulary(std::span<const uint8_t> bytes, std::span<const uint32_t> offsets, int size)
    : tokens_(describe(bytes, offsets, size)), compiler_(tokens_, 1, true, kCacheBytes) {}

std::span<const std::pair<int32_t, std::string>> Vocabulary::starting_with(std::string_view start) const {
  const auto& sorted = tokens_.GetSortedDecodedVocab();
  const auto first =
      std::partition_point(sorted.begin(), sorted.end(), [&](const auto& it) { return it.second < start; });
  return {first,
          std::partition_point(first, sorted.end(), [&](const auto& it) { return it.second.starts_with(start); })};
}

Grammar Vocabulary::compile(const std::string& structural_tag) {
  first_warning.reset();
  try {
    Grammar grammar = compiler_.CompileStructuralTag(structural_tag);
    if (!first_warning) return grammar;
    // It would not warn again of a grammar that it remembers.
    compiler_.ClearCache();
    throw std::runtime_error(*first_warning);
  } catch (const std::runtime_error& error) {
    throw Error(Code::invalid_schema, "The constraint cannot be enforced: ", error.what());
  }
}

}  // namespace mi::grammar

// XGrammar calls these two in place of printing.
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string&, int, const std::string& message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string&, int, int, const std::string& message) {
  if (!mi::grammar::first_warning) mi::grammar::first_warning = message;
}

}  // namespace xgrammar

#include "grammar/grammar.h"

#include <optional>
#include <utility>

#include "base/error.h"

namespace mi::grammar {
namespace {

constexpr int64_t kCacheBytes = 64 << 20;

thread_local std::optional<std::string> first_warning;

// Whatever XGrammar throws, or warns of, is a fault of the grammar.
template <class Body>
auto strictly(Body body) {
  first_warning.reset();
  try {
    auto result = body();
    if (first_warning) throw std::runtime_error(*first_warning);
    return result;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(Code::invalid_schema, "The constraint cannot be enforced: ", error.what());
  }
}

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

Grammar Vocabulary::compile(const std::string& structural_tag) {
  try {
    return strictly([&] { return compiler_.CompileStructuralTag(structural_tag); });
  } catch (...) {
    // It would not warn again of a grammar that it remembers.
    if (first_warning) compiler_.ClearCache();
    throw;
  }
}

std::string ebnf_of_schema(const std::string& schema) {
  return strictly([&] { return xgrammar::Grammar::FromJSONSchema(schema, false).ToString(); });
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

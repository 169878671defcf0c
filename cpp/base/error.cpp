#include "base/error.h"

#include <new>
#include <string_view>

namespace mi {
namespace {

constexpr std::string_view kRelayed = "[mlx-inference] ";

// MLX tells a GPU's refusals from its other errors only by their words.
bool is_lack_of_memory(std::string_view message) {
  const auto says = [&](const char* words) { return message.find(words) != std::string_view::npos; };
  return says("malloc]") || says("Insufficient Memory") || says("out of memory");
}

}  // namespace

const char* name_of(Code code) {
  constexpr const char* names[] = {"INVALID_ARGUMENT",   "UNSUPPORTED",    "NOT_FOUND",        "INVALID_MODEL",
                                   "INVALID_SCHEMA",     "INVALID_OUTPUT", "CONTEXT_OVERFLOW", "OUT_OF_MEMORY",
                                   "QUEUE_FULL",         "NON_FINITE",     "IO_FAILED",        "DISPOSED",
                                   "NATIVE_LOAD_FAILED", "CLUSTER_FAILED", "INTERNAL"};
  return names[static_cast<int>(code)];
}

std::runtime_error Error::relayed() const { return std::runtime_error(join(kRelayed, char('a' + int(code_)), what())); }

Error Error::current() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::out_of_memory, "The system refused more memory. Dispose of other models, or use a smaller one."};
  } catch (const std::exception& error) {
    if (const std::string_view text = error.what(); text.starts_with(kRelayed))
      return {Code(text.at(kRelayed.size()) - 'a'), text.substr(kRelayed.size() + 1)};
    if (is_lack_of_memory(error.what())) {
      return {Code::out_of_memory, "The device has no memory for this (", error.what(),
              "). Close other programs, or use a smaller model or a shorter context."};
    }
    return {Code::internal, "The engine failed: ", error.what()};
  } catch (...) {
    return {Code::internal, "The engine failed with an unknown exception."};
  }
}

}  // namespace mi

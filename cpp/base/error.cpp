#include "base/error.h"

#include <new>
#include <string_view>

namespace mi {
namespace {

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
                                   "NATIVE_LOAD_FAILED", "INTERNAL"};
  return names[static_cast<int>(code)];
}

Error Error::current() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::out_of_memory, "The system refused more memory. Dispose of other models, or use a smaller one."};
  } catch (const std::exception& error) {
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

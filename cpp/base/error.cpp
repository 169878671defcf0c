#include "base/error.h"

#include <new>

namespace mi {

const char* name_of(Code code) {
  constexpr const char* names[] = {"INVALID_ARGUMENT", "UNSUPPORTED",    "NOT_FOUND",        "INVALID_MODEL",
                                   "INVALID_SCHEMA",   "INVALID_OUTPUT", "CONTEXT_OVERFLOW", "OUT_OF_MEMORY",
                                   "QUEUE_FULL",       "NON_FINITE",     "IO_FAILED",        "DISPOSED",
                                   "INTERNAL"};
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
    return {Code::internal, "The engine failed: ", error.what()};
  } catch (...) {
    return {Code::internal, "The engine failed with an unknown exception."};
  }
}

}  // namespace mi

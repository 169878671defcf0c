#pragma once

#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>

namespace mi {

// The part of lib/errors.ts that the core raises.
enum class Code {
  invalid_argument,
  unsupported,
  not_found,
  invalid_model,
  invalid_schema,
  invalid_output,
  context_overflow,
  out_of_memory,
  queue_full,
  non_finite,
  io_failed,
  disposed,
  native_load_failed,
  cluster_failed,
  internal,
};

const char* name_of(Code code);

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

class Error : public std::runtime_error {
 public:
  template <class... Parts>
  Error(Code code, const Parts&... parts) : std::runtime_error(join(parts...)), code_(code) {}

  // The exception being handled, whoever threw it.
  static Error current();

  // Of an exception on one of MLX's threads, MLX passes on only the text. From this one's, `current` restores the code.
  std::runtime_error relayed() const;

  Code code() const { return code_; }

 private:
  Code code_;
};

}  // namespace mi

#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace mi {

// A hash that keeps up with reading from memory. It tells changed data from the same data, but does not resist forgery,
// and a release may change it: store it only where a mismatch costs nothing but time.
struct Digest {
  uint64_t low = 0, high = 0;

  // Of what this one stands for, followed by these bytes.
  Digest then(const void* data, size_t bytes) const;
  Digest then(std::string_view text) const { return then(text.data(), text.size()); }
  Digest then(const Digest& other) const { return then(&other, sizeof other); }

  // 32 digits.
  std::string hex() const;
  auto operator<=>(const Digest&) const = default;
};

}  // namespace mi

#include "base/digest.h"

#include <cstdio>
#include <cstring>

namespace mi {
namespace {

// The fractional parts of the square roots of the first primes.
constexpr uint64_t kOffsets[] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
                                 0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

uint64_t fold(uint64_t a, uint64_t b) {
  const auto product = static_cast<__uint128_t>(a) * b;
  return uint64_t(product) ^ uint64_t(product >> 64);
}

}  // namespace

Digest Digest::then(const void* data, size_t bytes) const {
  uint64_t lanes[4] = {low ^ kOffsets[4], high ^ kOffsets[5], low ^ kOffsets[6], high ^ kOffsets[7]};
  const auto absorb = [&](const uint8_t* block) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      uint64_t words[2];
      std::memcpy(words, block + sizeof words * i, sizeof words);
      lanes[i] += fold(words[0] ^ kOffsets[i], words[1] ^ lanes[i]);
    }
  };
  const auto* next = static_cast<const uint8_t*>(data);
  uint8_t last[64] = {};
  size_t left = bytes;
  for (; left >= sizeof last; left -= sizeof last, next += sizeof last) absorb(next);
  if (left) std::memcpy(last, next, left);
  absorb(last);

  Digest result{low + bytes, high};
  for (int i = 0; i < 4; ++i) {
    result.low = fold(result.low ^ lanes[i], kOffsets[i] | 1);
    result.high = fold(result.high ^ lanes[i], kOffsets[4 + i] | 1);
  }
  return result;
}

std::string Digest::hex() const {
  char text[33];
  std::snprintf(text, sizeof text, "%016llx%016llx", static_cast<unsigned long long>(high),
                static_cast<unsigned long long>(low));
  return text;
}

}  // namespace mi

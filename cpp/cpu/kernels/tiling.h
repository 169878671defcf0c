#pragma once

// How the products use registers and caches.

#include "cpu/simd/simd.h"

namespace mi::cpu {
namespace {

// One or two rows leave registers free for twice as many outputs, which hides the latency of the sums. One row is bound
// by memory, which is slow to give every other line, so on x86 it takes a whole step.
constexpr int vectors_for(int rows, int for_full_block) {
  const int vectors = rows <= 2 ? 2 * for_full_block : for_full_block;
  return rows == 1 && kLanes >= 8 ? kPanelVectors : vectors < kPanelVectors ? vectors : kPanelVectors;
}

// Emits nothing. It stops the compiler from keeping loaded values for later, which it would spill along with the sums.
MI_INLINE void forget_memory() { asm volatile("" ::: "memory"); }

MI_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 3); }

// How far ahead of a product its weights are prefetched. Beside loads of whole lines, prefetching into the first-level
// cache is slower than none, so there they go to the second. More rows read a stretch in several passes, each quickly.
constexpr bool kWholeLines = MI_VECTOR_BYTES == 64;
constexpr size_t prefetch_bytes(int rows) { return kWholeLines || rows > 2 ? 4096 : 1024; }
MI_INLINE void prefetch_weights(const void* address) { __builtin_prefetch(address, 0, kWholeLines ? 2 : 3); }

// Spreads the prefetching of the next chunk of weights over the blocks of rows that use this one.
MI_INLINE void prefetch_share(const uint8_t* chunk, size_t bytes, int row, int rows) {
  const size_t end = bytes * lesser(row + kRowBlock, rows) / rows;
  for (size_t at = bytes * row / rows; at < end; at += 64) __builtin_prefetch(chunk + at, 0, 2);
}

}  // namespace
}  // namespace mi::cpu

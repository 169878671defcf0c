// Instructions of compute capability 8.0. A pair is two values of T in one word, the first in the low half.

#if IS_HALF
#define TYPE "f16"
#else
#define TYPE "bf16"
#endif

inline uint pair_of(float first, float second) {
  uint pair;
  asm("cvt.rn." TYPE "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

inline uint pair_fma(uint a, uint b, uint c) {
  uint pair;
  asm("fma.rn." TYPE "x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

// Byte `index` of each word, in the low bytes of the two halves.
inline uint bytes_of(uint first, uint second, int index) {
  return __byte_perm(first, second, index | (4 + index) << 8);
}

// Half `index` of each word.
inline uint halves_of(uint first, uint second, int index) {
  return __byte_perm(first, second, index ? 0x7632 : 0x5410);
}

// sums[16][8] += a[16][16] b[16][8], over a warp. Lane 4 g + t holds, of `a`, rows g and g + 8 at columns 2 t and 2 t +
// 1, then the same 8 columns on; of `b`, column g at those rows; and of the sums, rows g and g + 8 at columns 2 t and 2
// t + 1.
inline void multiply_tiles(float* sums, uint4 a, uint b0, uint b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// Each eight lanes name the rows of a square of 8 by 8 in shared memory. Lane 4 g + t gets rows 2 t and 2 t + 1 of
// column g of each square.
inline uint4 load_columns(const uint4* row) {
  uint4 pairs;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w)
               : "r"(uint(__cvta_generic_to_shared(row)))
               : "memory");
  return pairs;
}

// To shared memory, in the background. It writes zeros unless `present`.
inline void start_copy(uint4* to, const void* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(uint(__cvta_generic_to_shared(to))), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
}

// The same for a word, of which only the first `bytes` are read.
inline void start_copy(uint* to, const void* from, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(uint(__cvta_generic_to_shared(to))), "l"(from),
               "r"(bytes)
               : "memory");
}

// Makes a batch of those that have been started.
inline void end_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for the whole block's batches, but for so many of the latest.
template <int Pending>
inline void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  __syncthreads();
}

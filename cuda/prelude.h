// The part of Metal's language that metal/ uses, for CUDA.

#define device
#define thread
#define threadgroup

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef __nv_bfloat16 bfloat16_t;

template <typename To, typename From>
inline To as_type(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

enum class mem_flags { mem_threadgroup };
inline void threadgroup_barrier(mem_flags) { __syncthreads(); }

template <typename Value>
inline Value simd_shuffle_xor(Value value, int mask) {
  return __shfl_xor_sync(~0u, value, mask);
}

// The compiler would make two instructions of it.
inline uint and_or(uint bits, uint kept, uint added) {
  uint result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(kept), "r"(added));
  return result;
}

inline void add_to(uint* counter, uint amount) { atomicAdd(counter, amount); }

// The part of Metal's language that metal/ uses, for CUDA.

#define device
#define thread
#define threadgroup

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;

template <typename To, typename From>
inline To as_type(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// CUDA's own two types need its headers, which take longer to compile than a kernel.
struct bfloat16_t {
  bfloat16_t() = default;
  explicit bfloat16_t(float value) {
    const uint whole = as_type<uint>(value);
    bits = value != value ? 0x7fc0 : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return as_type<float>(uint(bits) << 16); }
  ushort bits;
};

struct half {
  half() = default;
  explicit half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  ushort bits;
};

// Of an array, in the type that the kernel wants.
struct Address {
  void* data;
  template <typename Value>
  operator Value*() const {
    return static_cast<Value*>(data);
  }
};

template <typename Place>
inline Place here() {
  return {int(blockIdx.x), int(blockIdx.y), int(blockIdx.z), int(gridDim.x), int(threadIdx.x), int(blockDim.x)};
}

namespace mem_flags {
enum { mem_device = 1, mem_threadgroup = 2 };
}
inline void threadgroup_barrier(int) { __syncthreads(); }
inline void simdgroup_barrier(int) { __syncwarp(); }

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

inline uint add_bytes(uint bytes, uint start) {
  uint result;
  asm("dp4a.u32.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(bytes), "r"(0x01010101u), "r"(start));
  return result;
}

inline void add_to(uint* counter, uint amount) { atomicAdd(counter, amount); }

// A kernel that calls this may start while the one before it runs. Until then, each of its threads may read only what
// is older than that one, and write nothing.
inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Asks for some bytes, in whole sixteens, to be brought into the second-level cache.
inline void fetch_ahead(const void* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

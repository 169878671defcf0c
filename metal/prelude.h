// What the kernels need beside Metal's own library. cuda/prelude.h gives CUDA both.

inline uint and_or(uint bits, uint kept, uint added) { return (bits & kept) | added; }

inline uint add_bytes(uint bytes, uint start) {
  const uint pairs = (bytes & 0xff00ffu) + (bytes >> 8 & 0xff00ffu);
  return start + (pairs * 0x10001u >> 16);
}

inline void add_to(threadgroup uint* counter, uint amount) {
  atomic_fetch_add_explicit((threadgroup atomic_uint*)counter, amount, memory_order_relaxed);
}

inline void await_inputs() {}
inline void fetch_ahead(const device void*, int) {}

// What the kernels need beside Metal's own library. cuda/prelude.h gives CUDA both.

inline uint and_or(uint bits, uint kept, uint added) { return (bits & kept) | added; }

inline void add_to(threadgroup uint* counter, uint amount) {
  atomic_fetch_add_explicit((threadgroup atomic_uint*)counter, amount, memory_order_relaxed);
}

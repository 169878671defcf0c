// cuda/instructions.h, as NVIDIA's guide to PTX defines them.

inline float half_of(uint pair, int index) { return float(as_type<T>(ushort(pair >> 16 * index))); }
inline uint pair_of(float first, float second) {
  return as_type<ushort>(T(first)) | uint(as_type<ushort>(T(second))) << 16;
}

inline uint pair_fma(uint a, uint b, uint c) {
  return pair_of(half_of(a, 0) * half_of(b, 0) + half_of(c, 0), half_of(a, 1) * half_of(b, 1) + half_of(c, 1));
}

inline uint halves_of(uint first, uint second, int index) {
  return (first >> 16 * index & 0xffff) | second >> 16 * index << 16;
}

inline uint bytes_of(uint first, uint second, int index) {
  return (first >> 8 * index & 255) | (second >> 8 * index & 255) << 16 | 0x5a005a00;
}

inline void multiply_tiles(float* sums, uint4 a, uint b0, uint b1) {
  struct Pairs {
    uint a[4], b[2];
  };
  const auto of = exchange(Pairs{{a.x, a.y, a.z, a.w}, {b0, b1}});
  for (int i = 0; i < 4; ++i) {
    const int g = current % 32 / 4, column = current % 4 * 2 + i % 2;
    for (int k = 0; k < 16; ++k) {
      sums[i] += half_of(of(4 * g + k % 8 / 2).a[k / 8 * 2 + i / 2], k % 2) *
                 half_of(of(4 * column + k % 8 / 2).b[k / 8], k % 2);
    }
  }
}

inline uint4 load_columns(const uint4* row) {
  const auto of = exchange(*row);
  uint pairs[4] = {};
  for (int i = 0; i < 8; ++i) {
    const uint4 values = of(i / 2 * 8 + current % 4 * 2 + i % 2);
    pairs[i / 2] |= uint(reinterpret_cast<const ushort*>(&values)[current % 32 / 4]) << i % 2 * 16;
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

inline void start_copy(uint4* to, const void* from, bool present) {
  *to = present ? *static_cast<const uint4*>(from) : uint4{};
}
inline void start_copy(uint* to, const void* from, int bytes) {
  *to = size_t(from) % 4 ? ~0u : 0;
  if (!*to) memcpy(to, from, bytes);
}

inline void end_copies() {}

template <int Pending>
void await_copies() {
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

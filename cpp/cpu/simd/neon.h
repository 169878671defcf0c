#pragma once

#include <arm_neon.h>

namespace mi::cpu {
namespace {

constexpr int kFloatVectors = 4;

MI_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}
MI_INLINE Ints round_to_ints(Floats x) { return (Ints)vcvtnq_s32_f32((float32x4_t)x); }
MI_INLINE Floats from_f16(Halves x) { return (Floats)vcvt_f32_f16((float16x4_t)x); }
MI_INLINE Floats from_bf16(Halves x) { return (Floats)vshll_n_u16((uint16x4_t)x, 16); }
MI_INLINE Halves to_f16(Floats x) { return (Halves)vcvt_f16_f32((float32x4_t)x); }

MI_INLINE Floats look_up(const float (&table)[8], Ints index) {
  return (Floats)vqtbl2q_u8(load<uint8x16x2_t>(table), (uint8x16_t)(index * 0x04040404 + 0x03020100));
}

MI_INLINE Ints to_bytes(const Ints* x) {
  const auto low = (int8x16_t)vuzp1q_s16((int16x8_t)x[0], (int16x8_t)x[1]);
  const auto high = (int8x16_t)vuzp1q_s16((int16x8_t)x[2], (int16x8_t)x[3]);
  return (Ints)vuzp1q_s8(low, high);
}

MI_INLINE Ints from_bytes(const uint8_t* x) {
  return (Ints)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(x)))));
}
MI_INLINE Halves from_signed_bytes(const uint8_t* x) {
  return (Halves)vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(x))));
}

MI_INLINE Words look_up_bytes(const uint8_t* table, Words indices) {
  return (Words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

MI_INLINE Ints sum_bytes(Words x) { return (Ints)vpaddlq_u16(vpaddlq_u8((uint8x16_t)x)); }

// sdot takes signed codes. Narrow ones are valid as they are; wide ones are centred by flipping the top bit.
template <bool Narrow>
struct Dot {
  static constexpr int kVectors = 4;
  static constexpr bool kPaired = false;
  static MI_INLINE int32_t start(int even, int odd) { return Narrow ? -(even + odd) : 0; }
  static MI_INLINE Words prepare(Words codes) { return Narrow ? codes : codes ^ 0x80808080; }
  static MI_INLINE Ints add(Ints sum, Words codes, Ints values) {
    return (Ints)vdotq_s32((int32x4_t)sum, (int8x16_t)codes, (int8x16_t)values);
  }
  static MI_INLINE Ints finish(Ints sum) { return sum; }
};

MI_INLINE Ints add_products(Ints sum, Words small, Ints values) { return Dot<false>::add(sum, small, values); }

}  // namespace
}  // namespace mi::cpu

/* The vector layer on 64-bit Arm: four registers a vector. portable.c says what each operation means. */
#include "simd/lanes.h"

#ifdef PS_ARM
#include <arm_neon.h>

typedef struct {
    float32x4_t quarter[4];
} vec;

typedef struct {
    uint32x4_t quarter[4];
} lanes;

#define EACH_QUARTER(type, expression)                                                                                 \
    type result;                                                                                                       \
    for (int q = 0; q < 4; q++) result.quarter[q] = (expression);                                                      \
    return result

/* Loaded as bytes, because a row may have any alignment. */
ALWAYS_INLINE uint16x4_t four_halves(const uint8_t *at, int q) { return vreinterpret_u16_u8(vld1_u8(at + 8 * q)); }

ALWAYS_INLINE vec v_load(const void *at) {
    EACH_QUARTER(vec, vreinterpretq_f32_u8(vld1q_u8((const uint8_t *)at + 16 * q)));
}
ALWAYS_INLINE vec v_load_float16(const void *at) {
    EACH_QUARTER(vec, vcvt_f32_f16(vreinterpret_f16_u16(four_halves(at, q))));
}
ALWAYS_INLINE vec v_load_bfloat16(const void *at) {
    EACH_QUARTER(vec, vreinterpretq_f32_u32(vshll_n_u16(four_halves(at, q), 16)));
}
ALWAYS_INLINE void v_store(float *at, vec x) {
    for (int q = 0; q < 4; q++) vst1q_f32(at + 4 * q, x.quarter[q]);
}
ALWAYS_INLINE vec v_splat(float x) { EACH_QUARTER(vec, vdupq_n_f32(x)); }

ALWAYS_INLINE vec v_add(vec a, vec b) { EACH_QUARTER(vec, vaddq_f32(a.quarter[q], b.quarter[q])); }
ALWAYS_INLINE vec v_sub(vec a, vec b) { EACH_QUARTER(vec, vsubq_f32(a.quarter[q], b.quarter[q])); }
ALWAYS_INLINE vec v_mul(vec a, vec b) { EACH_QUARTER(vec, vmulq_f32(a.quarter[q], b.quarter[q])); }
ALWAYS_INLINE vec v_max(vec a, vec b) { EACH_QUARTER(vec, vmaxq_f32(a.quarter[q], b.quarter[q])); }
ALWAYS_INLINE vec v_min(vec a, vec b) { EACH_QUARTER(vec, vminq_f32(a.quarter[q], b.quarter[q])); }
ALWAYS_INLINE vec v_carry_nan(vec so_far, vec a, vec b) { return v_add(so_far, v_add(a, b)); }
ALWAYS_INLINE vec v_fused(vec a, vec b, vec c) {
    EACH_QUARTER(vec, vfmaq_f32(c.quarter[q], a.quarter[q], b.quarter[q]));
}
ALWAYS_INLINE vec v_floor(vec x) { EACH_QUARTER(vec, vrndmq_f32(x.quarter[q])); }

ALWAYS_INLINE uint32x4_t exponent_bits(float32x4_t whole) {
    return vshlq_n_u32(vreinterpretq_u32_s32(vcvtq_s32_f32(whole)), 23);
}
ALWAYS_INLINE vec v_scale(lanes wanted, vec x, vec whole) {
    EACH_QUARTER(vec, vreinterpretq_f32_u32(vandq_u32(wanted.quarter[q], vaddq_u32(vreinterpretq_u32_f32(x.quarter[q]),
                                                                                   exponent_bits(whole.quarter[q])))));
}

ALWAYS_INLINE lanes v_at_least(vec a, vec b) { EACH_QUARTER(lanes, vcgeq_f32(a.quarter[q], b.quarter[q])); }
ALWAYS_INLINE lanes v_both(lanes a, lanes b) { EACH_QUARTER(lanes, vandq_u32(a.quarter[q], b.quarter[q])); }
ALWAYS_INLINE vec v_select(lanes which, vec yes, vec no) {
    EACH_QUARTER(vec, vbslq_f32(which.quarter[q], yes.quarter[q], no.quarter[q]));
}
ALWAYS_INLINE vec v_select_bits(const uint16_t *bits, vec yes, vec no) {
    EACH_QUARTER(vec,
                 vbslq_f32(vtstq_u32(vdupq_n_u32(*bits), vld1q_u32(LANE_BITS + 4 * q)), yes.quarter[q], no.quarter[q]));
}

ALWAYS_INLINE vec v_max_bits(const uint16_t *bits, vec a, vec b) {
    return v_max(a, v_select_bits(bits, b, v_splat(-INFINITY)));
}

ALWAYS_INLINE unsigned v_bits(lanes which) {
    uint32x4_t bits = vdupq_n_u32(0);
    for (int q = 0; q < 4; q++) bits = vbslq_u32(vld1q_u32(LANE_BITS + 4 * q), which.quarter[q], bits);
    return vaddvq_u32(bits);
}

ALWAYS_INLINE bool v_any(lanes which) {
    return vmaxvq_u32(vorrq_u32(vorrq_u32(which.quarter[0], which.quarter[1]),
                                vorrq_u32(which.quarter[2], which.quarter[3]))) != 0;
}

ALWAYS_INLINE int32_t v_count(lanes which) {
    uint32x4_t sum =
        vaddq_u32(vaddq_u32(which.quarter[0], which.quarter[1]), vaddq_u32(which.quarter[2], which.quarter[3]));
    return -vaddvq_s32(vreinterpretq_s32_u32(sum));
}

ALWAYS_INLINE double v_sum(vec x) {
    float64x2_t low[4], high[4];
    for (int q = 0; q < 4; q++)
        low[q] = vcvt_f64_f32(vget_low_f32(x.quarter[q])), high[q] = vcvt_high_f64_f32(x.quarter[q]);
    float64x2_t lows = vaddq_f64(vaddq_f64(low[0], low[2]), vaddq_f64(low[1], low[3]));
    float64x2_t highs = vaddq_f64(vaddq_f64(high[0], high[2]), vaddq_f64(high[1], high[3]));
    return vaddvq_f64(vaddq_f64(lows, highs));
}

#define KERNEL_TABLE neon_kernels
#define KERNEL_NAME "neon"
#include "simd/by_lane.h"

#include "simd/body.h"
#endif

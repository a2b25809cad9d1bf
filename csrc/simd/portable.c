/* The vector layer in plain C. It runs anywhere, and defines what the other instruction sets must compute. */
#include "simd/lanes.h"

typedef struct {
    float lane[LANES];
} vec;

/* A choice of lanes: all bits set, or none. */
typedef struct {
    int32_t lane[LANES];
} lanes;

#define EACH_LANE(type, expression)                                                                                    \
    type result;                                                                                                       \
    VECTORISED for (int i = 0; i < LANES; i++) result.lane[i] = (expression);                                          \
    return result

ALWAYS_INLINE vec v_load(const void *at) { EACH_LANE(vec, logit_at(at, PS_FLOAT32, i)); }
ALWAYS_INLINE vec v_load_float16(const void *at) { EACH_LANE(vec, logit_at(at, PS_FLOAT16, i)); }
ALWAYS_INLINE vec v_load_bfloat16(const void *at) { EACH_LANE(vec, logit_at(at, PS_BFLOAT16, i)); }
ALWAYS_INLINE void v_store(float *at, vec x) { memcpy(at, x.lane, sizeof x.lane); }
ALWAYS_INLINE vec v_splat(float x) { EACH_LANE(vec, x); }

ALWAYS_INLINE vec v_add(vec a, vec b) { EACH_LANE(vec, a.lane[i] + b.lane[i]); }
ALWAYS_INLINE vec v_sub(vec a, vec b) { EACH_LANE(vec, a.lane[i] - b.lane[i]); }
ALWAYS_INLINE vec v_mul(vec a, vec b) { EACH_LANE(vec, a.lane[i] * b.lane[i]); }
ALWAYS_INLINE vec v_max(vec a, vec b) { EACH_LANE(vec, a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]); }
ALWAYS_INLINE vec v_min(vec a, vec b) { EACH_LANE(vec, a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]); }

/* NaN where any of the three is. A sum does that, and may also overflow. */
ALWAYS_INLINE vec v_carry_nan(vec so_far, vec a, vec b) { return v_add(so_far, v_add(a, b)); }

/* a * b + c rounded once. Only for arguments whose result is exact in double. */
ALWAYS_INLINE vec v_fused(vec a, vec b, vec c) { EACH_LANE(vec, (float)((double)a.lane[i] * b.lane[i] + c.lane[i])); }

/* For magnitudes below 2^22, where adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits. */
#define ROUND_TO_WHOLE 12582912.0f
ALWAYS_INLINE float floor_of(float x) {
    float nearest = (x + ROUND_TO_WHOLE) - ROUND_TO_WHOLE;
    return nearest - (nearest > x ? 1.0f : 0.0f);
}
ALWAYS_INLINE vec v_floor(vec x) { EACH_LANE(vec, floor_of(x.lane[i])); }

/* x * 2^whole, which must be a normal number, in the wanted lanes; 0 in the others. */
ALWAYS_INLINE vec v_scale(lanes wanted, vec x, vec whole) {
    EACH_LANE(vec, float_from_bits((float_bits(x.lane[i]) + (float_bits(whole.lane[i] + ROUND_TO_WHOLE) << 23)) &
                                   (uint32_t)wanted.lane[i]));
}

ALWAYS_INLINE lanes v_at_least(vec a, vec b) { EACH_LANE(lanes, -(a.lane[i] >= b.lane[i])); }
ALWAYS_INLINE lanes v_both(lanes a, lanes b) { EACH_LANE(lanes, a.lane[i] & b.lane[i]); }
ALWAYS_INLINE vec v_select(lanes which, vec yes, vec no) { EACH_LANE(vec, which.lane[i] ? yes.lane[i] : no.lane[i]); }
ALWAYS_INLINE vec v_select_bits(const uint16_t *bits, vec yes, vec no) {
    EACH_LANE(vec, (*bits & LANE_BITS[i]) ? yes.lane[i] : no.lane[i]);
}

/* The maximum where the bit is set, and `a` elsewhere. */
ALWAYS_INLINE vec v_max_bits(const uint16_t *bits, vec a, vec b) {
    return v_max(a, v_select_bits(bits, b, v_splat(-INFINITY)));
}

ALWAYS_INLINE unsigned v_bits(lanes which) {
    int32_t bits = 0;
    for (int i = 0; i < LANES; i++) bits |= which.lane[i] & (int32_t)LANE_BITS[i];
    return (unsigned)bits;
}

ALWAYS_INLINE bool v_any(lanes which) { return v_bits(which) != 0; }

ALWAYS_INLINE int32_t v_count(lanes which) {
    int32_t count = 0;
    for (int i = 0; i < LANES; i++) count -= which.lane[i];
    return count;
}

/* In double, folding the upper half onto the lower until one is left. */
ALWAYS_INLINE double v_sum(vec x) {
    double sums[LANES / 2];
    for (int i = 0; i < LANES / 2; i++) sums[i] = (double)x.lane[i] + x.lane[i + LANES / 2];
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
}

#define KERNEL_TABLE portable_kernels
#define KERNEL_NAME "portable"
#define KEEP_LOOPS_ROLLED /* unrolled, they are too large for compilers to vectorise */
#include "simd/by_lane.h"

#include "simd/body.h"

/* The vector layer on AVX-512 F, BW and VL: one register a vector. portable.c says what each operation means. */
#include "simd/lanes.h"

#ifdef PS_X86
#include <immintrin.h>

/* By pragma, not by flag: the rest of the library has to run on older CPUs. */
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512vl,popcnt"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx512f,avx512bw,avx512vl,popcnt")
#endif

typedef __m512 vec;
typedef __mmask16 lanes;

ALWAYS_INLINE __m512i lane_numbers(void) {
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

ALWAYS_INLINE vec v_load(const void *at) { return _mm512_loadu_ps(at); }
ALWAYS_INLINE vec v_load_float16(const void *at) { return _mm512_cvtph_ps(_mm256_loadu_si256(at)); }
/* A bfloat16 is the upper half of a float. */
ALWAYS_INLINE vec v_load_bfloat16(const void *at) {
    __m512i to_upper_halves = _mm512_slli_epi32(lane_numbers(), 16),
            halves = _mm512_castsi256_si512(_mm256_loadu_si256(at));
    return _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, to_upper_halves, halves));
}
ALWAYS_INLINE void v_store(float *at, vec x) { _mm512_storeu_ps(at, x); }
ALWAYS_INLINE vec v_splat(float x) { return _mm512_set1_ps(x); }

ALWAYS_INLINE vec v_add(vec a, vec b) { return _mm512_add_ps(a, b); }
ALWAYS_INLINE vec v_sub(vec a, vec b) { return _mm512_sub_ps(a, b); }
ALWAYS_INLINE vec v_mul(vec a, vec b) { return _mm512_mul_ps(a, b); }
ALWAYS_INLINE vec v_max(vec a, vec b) { return _mm512_max_ps(a, b); }
ALWAYS_INLINE vec v_min(vec a, vec b) { return _mm512_min_ps(a, b); }
ALWAYS_INLINE vec v_carry_nan(vec so_far, vec a, vec b) { return v_add(so_far, v_add(a, b)); }
ALWAYS_INLINE vec v_fused(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
ALWAYS_INLINE vec v_floor(vec x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
ALWAYS_INLINE vec v_scale(lanes wanted, vec x, vec whole) { return _mm512_maskz_scalef_ps(wanted, x, whole); }

ALWAYS_INLINE lanes v_at_least(vec a, vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
ALWAYS_INLINE lanes v_both(lanes a, lanes b) { return a & b; }
ALWAYS_INLINE vec v_select(lanes which, vec yes, vec no) { return _mm512_mask_blend_ps(which, no, yes); }
/* A broadcast and a test: on AMD that is quicker than loading a mask register. */
ALWAYS_INLINE vec v_select_bits(const uint16_t *bits, vec yes, vec no) {
    return v_select(_mm512_test_epi32_mask(_mm512_set1_epi32(mask_word(bits)), _mm512_loadu_si512(LANE_BITS)), yes, no);
}
ALWAYS_INLINE vec v_max_bits(const uint16_t *bits, vec a, vec b) { return v_select_bits(bits, v_max(a, b), a); }
ALWAYS_INLINE unsigned v_bits(lanes which) { return which; }
ALWAYS_INLINE bool v_any(lanes which) { return which != 0; }
ALWAYS_INLINE int32_t v_count(lanes which) { return (int32_t)_mm_popcnt_u32(which); }

ALWAYS_INLINE double v_sum(vec x) {
    __m256 upper = _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(x), 1));
    __m512d eight = _mm512_add_pd(_mm512_cvtps_pd(_mm512_castps512_ps256(x)), _mm512_cvtps_pd(upper));
    __m256d four = _mm256_add_pd(_mm512_castpd512_pd256(eight), _mm512_extractf64x4_pd(eight, 1));
    __m128d two = _mm_add_pd(_mm256_castpd256_pd128(four), _mm256_extractf128_pd(four, 1));
    return _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)));
}

/* Compresses in a register and stores it whole: compressing to memory is microcoded on AMD. */
ALWAYS_INLINE int32_t v_compress(unsigned bits, vec x, const int32_t *ids, int32_t first_id, float *kept,
                                 int32_t *kept_ids) {
    __m512i all_ids = ids ? _mm512_loadu_si512(ids) : _mm512_add_epi32(_mm512_set1_epi32(first_id), lane_numbers());
    _mm512_storeu_ps(kept, _mm512_mask_compress_ps(x, (lanes)bits, x));
    _mm512_storeu_si512(kept_ids, _mm512_mask_compress_epi32(all_ids, (lanes)bits, all_ids));
    return v_count((lanes)bits);
}

ALWAYS_INLINE size_t v_compress_doubles(unsigned bits, const double *values, const int32_t *ids, double *kept,
                                        int32_t *kept_ids) {
    __m512d first = _mm512_loadu_pd(values), second = _mm512_loadu_pd(values + 8);
    __m512i all_ids = _mm512_loadu_si512(ids);
    _mm512_storeu_pd(kept, _mm512_mask_compress_pd(first, (__mmask8)bits, first));
    _mm512_storeu_pd(kept + _mm_popcnt_u32(bits & 255), _mm512_mask_compress_pd(second, (__mmask8)(bits >> 8), second));
    _mm512_storeu_si512(kept_ids, _mm512_mask_compress_epi32(all_ids, (lanes)bits, all_ids));
    return (size_t)_mm_popcnt_u32(bits);
}

ALWAYS_INLINE vec v_expand(unsigned bits, const int32_t *numbers) {
    return _mm512_maskz_expand_ps((lanes)bits, _mm512_cvtepi32_ps(_mm512_loadu_si512(numbers)));
}

ALWAYS_INLINE unsigned v_doubles_within(const double *values, double low, double high) {
    unsigned bits = 0;
    for (int h = 0; h < 2; h++) {
        __m512d x = _mm512_loadu_pd(values + 8 * h);
        bits |= (unsigned)(_mm512_cmp_pd_mask(x, _mm512_set1_pd(low), _CMP_GE_OQ) &
                           _mm512_cmp_pd_mask(x, _mm512_set1_pd(high), _CMP_LE_OQ))
                << 8 * h;
    }
    return bits;
}

#define KERNEL_TABLE avx512_kernels
#define KERNEL_NAME "avx512"
#define VECTORS_IN_STEP 8 /* there are registers enough */
#include "simd/body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif

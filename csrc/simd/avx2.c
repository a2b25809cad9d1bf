/* The vector layer on AVX2 with FMA and F16C: two registers a vector. portable.c says what each operation means. */
#include "simd/lanes.h"

#ifdef PS_X86
#include <immintrin.h>

/* By pragma, not by flag: the rest of the library has to run on older CPUs. */
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,popcnt"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,fma,f16c,popcnt")
#endif

typedef struct {
    __m256 half[2];
} vec;
typedef vec lanes;

#define EACH_HALF(expression)                                                                                          \
    vec result;                                                                                                        \
    for (int h = 0; h < 2; h++) result.half[h] = (expression);                                                         \
    return result

ALWAYS_INLINE __m128i eight_halves(const void *at, int h) {
    return _mm_loadu_si128((const void *)((const char *)at + 16 * h));
}

/* Left alone, GCC loads a value again for each use, and loads that cross a cache line are the bottleneck. */
ALWAYS_INLINE __m256 eight_floats(const void *at, int h) {
    __m256 x = _mm256_loadu_ps((const void *)((const char *)at + 32 * h));
#ifdef __GNUC__
    __asm__ volatile("" : "+x"(x));
#endif
    return x;
}

ALWAYS_INLINE vec v_load(const void *at) { EACH_HALF(eight_floats(at, h)); }
ALWAYS_INLINE vec v_load_float16(const void *at) { EACH_HALF(_mm256_cvtph_ps(eight_halves(at, h))); }
ALWAYS_INLINE vec v_load_bfloat16(const void *at) {
    const __m256i to_upper_halves = _mm256_setr_epi32(0x0100ffff, 0x0302ffff, 0x0504ffff, 0x0706ffff, 0x0908ffff,
                                                      0x0b0affff, 0x0d0cffff, 0x0f0effff);
    EACH_HALF(
        _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(eight_halves(at, h)), to_upper_halves)));
}
ALWAYS_INLINE void v_store(float *at, vec x) { _mm256_storeu_ps(at, x.half[0]), _mm256_storeu_ps(at + 8, x.half[1]); }
ALWAYS_INLINE vec v_splat(float x) { EACH_HALF(_mm256_set1_ps(x)); }

ALWAYS_INLINE vec v_add(vec a, vec b) { EACH_HALF(_mm256_add_ps(a.half[h], b.half[h])); }
ALWAYS_INLINE vec v_sub(vec a, vec b) { EACH_HALF(_mm256_sub_ps(a.half[h], b.half[h])); }
ALWAYS_INLINE vec v_mul(vec a, vec b) { EACH_HALF(_mm256_mul_ps(a.half[h], b.half[h])); }
ALWAYS_INLINE vec v_max(vec a, vec b) { EACH_HALF(_mm256_max_ps(a.half[h], b.half[h])); }
ALWAYS_INLINE vec v_min(vec a, vec b) { EACH_HALF(_mm256_min_ps(a.half[h], b.half[h])); }
/* A true comparison is all ones, which is a NaN. Unlike a sum, this leaves the adders to the maxima. */
ALWAYS_INLINE vec v_carry_nan(vec so_far, vec a, vec b) {
    EACH_HALF(_mm256_or_ps(so_far.half[h], _mm256_cmp_ps(a.half[h], b.half[h], _CMP_UNORD_Q)));
}
ALWAYS_INLINE vec v_fused(vec a, vec b, vec c) { EACH_HALF(_mm256_fmadd_ps(a.half[h], b.half[h], c.half[h])); }
ALWAYS_INLINE vec v_floor(vec x) { EACH_HALF(_mm256_floor_ps(x.half[h])); }
/* Adding to the exponent's bits multiplies by a power of two, as long as the result is a normal number. */
ALWAYS_INLINE vec v_scale(lanes wanted, vec x, vec whole) {
    EACH_HALF(_mm256_and_ps(wanted.half[h], _mm256_castsi256_ps(_mm256_add_epi32(
                                                _mm256_castps_si256(x.half[h]),
                                                _mm256_slli_epi32(_mm256_cvtps_epi32(whole.half[h]), 23)))));
}

ALWAYS_INLINE lanes v_at_least(vec a, vec b) { EACH_HALF(_mm256_cmp_ps(a.half[h], b.half[h], _CMP_GE_OQ)); }
ALWAYS_INLINE lanes v_both(lanes a, lanes b) { EACH_HALF(_mm256_and_ps(a.half[h], b.half[h])); }
ALWAYS_INLINE vec v_select(lanes which, vec yes, vec no) {
    EACH_HALF(_mm256_blendv_ps(no.half[h], yes.half[h], which.half[h]));
}

/* A blend reads only the sign, so one shift puts each lane's bit in place. */
ALWAYS_INLINE vec v_select_bits(const uint16_t *bits, vec yes, vec no) {
    const __m256i shifts[2] = {_mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
                               _mm256_setr_epi32(23, 22, 21, 20, 19, 18, 17, 16)};
    __m256i everywhere = _mm256_set1_epi32(mask_word(bits));
    EACH_HALF(_mm256_blendv_ps(no.half[h], yes.half[h], _mm256_castsi256_ps(_mm256_sllv_epi32(everywhere, shifts[h]))));
}

ALWAYS_INLINE vec v_max_bits(const uint16_t *bits, vec a, vec b) {
    return v_max(a, v_select_bits(bits, b, v_splat(-INFINITY)));
}

ALWAYS_INLINE unsigned v_bits(lanes which) {
    return (unsigned)(_mm256_movemask_ps(which.half[0]) | _mm256_movemask_ps(which.half[1]) << 8);
}
ALWAYS_INLINE bool v_any(lanes which) { return _mm256_movemask_ps(_mm256_or_ps(which.half[0], which.half[1])) != 0; }
ALWAYS_INLINE int32_t v_count(lanes which) { return (int32_t)_mm_popcnt_u32(v_bits(which)); }

ALWAYS_INLINE double v_sum(vec x) {
    __m256d first = _mm256_add_pd(_mm256_cvtps_pd(_mm256_castps256_ps128(x.half[0])),
                                  _mm256_cvtps_pd(_mm256_castps256_ps128(x.half[1])));
    __m256d second = _mm256_add_pd(_mm256_cvtps_pd(_mm256_extractf128_ps(x.half[0], 1)),
                                   _mm256_cvtps_pd(_mm256_extractf128_ps(x.half[1], 1)));
    __m256d four = _mm256_add_pd(first, second);
    __m128d two = _mm_add_pd(_mm256_castpd256_pd128(four), _mm256_extractf128_pd(four, 1));
    return _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)));
}

/* Entry b lists the set bits of b, one a byte, lowest first. BITS_BELOW counts bits in a constant expression: the
 * product and mask give each bit a hexadecimal digit of its own, and modulo 15 a number is the sum of its digits. */
#define BITS_BELOW(b, i) ((((b) & ((1 << i) - 1)) * 0x200040008001ull & 0x111111111111111ull) % 15)
#define LISTED(b, i) (((b) >> i & 1ull) * i << 8 * BITS_BELOW(b, i))
#define ENTRY(b)                                                                                                       \
    (LISTED(b, 1) | LISTED(b, 2) | LISTED(b, 3) | LISTED(b, 4) | LISTED(b, 5) | LISTED(b, 6) | LISTED(b, 7))
#define ENTRIES_4(b) ENTRY(b), ENTRY(b + 1), ENTRY(b + 2), ENTRY(b + 3)
#define ENTRIES_16(b) ENTRIES_4(b), ENTRIES_4(b + 4), ENTRIES_4(b + 8), ENTRIES_4(b + 12)
#define ENTRIES_64(b) ENTRIES_16(b), ENTRIES_16(b + 16), ENTRIES_16(b + 32), ENTRIES_16(b + 48)
static const uint64_t SET_BITS[256] = {ENTRIES_64(0), ENTRIES_64(64), ENTRIES_64(128), ENTRIES_64(192)};

ALWAYS_INLINE __m256i set_bits_of(unsigned byte) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&SET_BITS[byte]));
}

ALWAYS_INLINE int32_t v_compress(unsigned bits, vec x, const int32_t *ids, int32_t first_id, float *kept,
                                 int32_t *kept_ids) {
    int32_t count = 0;
    for (int h = 0; h < 2; h++, bits >>= 8) {
        __m256i chosen = set_bits_of(bits & 255);
        __m256i chosen_ids = ids ? _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const void *)(ids + 8 * h)), chosen)
                                 : _mm256_add_epi32(_mm256_set1_epi32(first_id + 8 * h), chosen);
        _mm256_storeu_ps(kept + count, _mm256_permutevar8x32_ps(x.half[h], chosen));
        _mm256_storeu_si256((void *)(kept_ids + count), chosen_ids);
        count += (int32_t)_mm_popcnt_u32(bits & 255);
    }
    return count;
}

/* A double is two floats to the shuffle, so each bit is taken twice. */
ALWAYS_INLINE size_t v_compress_doubles(unsigned bits, const double *values, const int32_t *ids, double *kept,
                                        int32_t *kept_ids) {
    static const uint8_t DOUBLED[16] = {0, 3, 12, 15, 48, 51, 60, 63, 192, 195, 204, 207, 240, 243, 252, 255};
    size_t count = 0;
    for (int q = 0; q < 4; q++, bits >>= 4) {
        __m256 four = _mm256_loadu_ps((const void *)(values + 4 * q));
        __m128 four_ids = _mm_loadu_ps((const void *)(ids + 4 * q));
        _mm256_storeu_ps((void *)(kept + count), _mm256_permutevar8x32_ps(four, set_bits_of(DOUBLED[bits & 15])));
        _mm_storeu_ps((void *)(kept_ids + count),
                      _mm_permutevar_ps(four_ids, _mm256_castsi256_si128(set_bits_of(bits & 15))));
        count += (size_t)_mm_popcnt_u32(bits & 15);
    }
    return count;
}

/* A lane takes the number that the count of set bits below it gives. A table of nibbles counts them. */
ALWAYS_INLINE __m256 expand_eight(unsigned byte, const int32_t *numbers) {
    const __m256i lane_bits = _mm256_loadu_si256((const void *)LANE_BITS), all = _mm256_set1_epi32((int32_t)byte);
    const __m256i counts = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i below = _mm256_and_si256(all, _mm256_sub_epi32(lane_bits, _mm256_set1_epi32(1)));
    __m256i places = _mm256_add_epi32(_mm256_shuffle_epi8(counts, _mm256_and_si256(below, _mm256_set1_epi32(15))),
                                      _mm256_shuffle_epi8(counts, _mm256_srli_epi32(below, 4)));
    __m256i dealt = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const void *)numbers), places);
    return _mm256_cvtepi32_ps(_mm256_and_si256(dealt, _mm256_cmpeq_epi32(_mm256_and_si256(all, lane_bits), lane_bits)));
}

ALWAYS_INLINE vec v_expand(unsigned bits, const int32_t *numbers) {
    return (vec){{expand_eight(bits & 255, numbers), expand_eight(bits >> 8, numbers + _mm_popcnt_u32(bits & 255))}};
}

ALWAYS_INLINE unsigned v_doubles_within(const double *values, double low, double high) {
    unsigned bits = 0;
    for (int q = 0; q < 4; q++) {
        __m256d x = _mm256_loadu_pd(values + 4 * q);
        __m256d inside = _mm256_and_pd(_mm256_cmp_pd(x, _mm256_set1_pd(low), _CMP_GE_OQ),
                                       _mm256_cmp_pd(x, _mm256_set1_pd(high), _CMP_LE_OQ));
        bits |= (unsigned)_mm256_movemask_pd(inside) << 4 * q;
    }
    return bits;
}

#define KERNEL_TABLE avx2_kernels
#define KERNEL_NAME "avx2"
#include "simd/body.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif

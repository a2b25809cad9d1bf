/* Stands in for the compiler's header, so that the AVX-512 kernels run on a CPU without AVX-512. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* What SIMDe 0.7 lacks, and what it gets wrong: its multiply-add is not fused, and its floor keeps halves. */
#undef _mm_popcnt_u32
#undef _mm512_cvtph_ps
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtps_pd
#undef _mm512_cvtepi32_ps
#undef _mm512_maskz_expand_ps
#undef _mm512_fmadd_ps
#undef _mm512_roundscale_ps
#define _mm_popcnt_u32 __builtin_popcount
#define _mm512_cvtph_ps halves_to_floats
#define _mm512_cvtepu16_epi32 widen_integers
#define _mm512_cvtps_pd widen_floats
#define _mm512_cvtepi32_ps integers_to_floats
#define _mm512_maskz_expand_ps expand_floats
#define _mm512_fmadd_ps fused_multiply_add
#define _mm512_roundscale_ps(x, downward) round_down(x)
typedef simde__mmask8 __mmask8;
typedef simde__mmask16 __mmask16;

#define CONVERSION(name, to, to_lane, from, from_lane, convert)                                                        \
    static inline to name(from x) {                                                                                    \
        from_lane in[sizeof(from) / sizeof(from_lane)];                                                                \
        to_lane out[sizeof(to) / sizeof(to_lane)];                                                                     \
        to result;                                                                                                     \
        memcpy(in, &x, sizeof in);                                                                                     \
        for (size_t i = 0; i < sizeof in / sizeof *in; i++) out[i] = convert(in[i]);                                   \
        return memcpy(&result, out, sizeof out), result;                                                               \
    }
CONVERSION(halves_to_floats, __m512, float, __m256i, uint16_t, float_from_half)
CONVERSION(widen_integers, __m512i, int32_t, __m256i, uint16_t, (int32_t))
CONVERSION(widen_floats, __m512d, double, __m256, float, (double))
CONVERSION(integers_to_floats, __m512, float, __m512i, int32_t, (float))
CONVERSION(round_down, __m512, float, __m512, float, floorf)

static inline __m512 expand_floats(__mmask16 lanes, __m512 packed) {
    __m512 result = packed;
    for (int i = 0, next = 0; i < 16; i++) result[i] = lanes >> i & 1 ? packed[next++] : 0;
    return result;
}

static inline __m512 fused_multiply_add(__m512 a, __m512 b, __m512 c) {
    for (int i = 0; i < 16; i++) a[i] = fmaf(a[i], b[i], c[i]);
    return a;
}

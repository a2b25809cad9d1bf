/* Arithmetic that gives the same bits on every machine, which libm's exp and log do not. */
#ifndef PS_NUMBERS_H
#define PS_NUMBERS_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/hot.h"
#include "pysample.h"

#define LN_2 0.6931471805599453
#define LOG2_E 1.4426950408889634

ALWAYS_INLINE int32_t min_int(int32_t a, int32_t b) { return a < b ? a : b; }
ALWAYS_INLINE int32_t max_int(int32_t a, int32_t b) { return a > b ? a : b; }
/* These three answer NaN with their second argument. */
ALWAYS_INLINE double min_double(double a, double b) { return a < b ? a : b; }
ALWAYS_INLINE double max_double(double a, double b) { return a > b ? a : b; }
ALWAYS_INLINE double clamp(double x, double low, double high) { return min_double(max_double(x, low), high); }

#define REINTERPRET(name, to, from)                                                                                    \
    ALWAYS_INLINE to name(from x) {                                                                                    \
        to same_bits;                                                                                                  \
        memcpy(&same_bits, &x, sizeof same_bits);                                                                      \
        return same_bits;                                                                                              \
    }
REINTERPRET(float_bits, uint32_t, float)
REINTERPRET(float_from_bits, float, uint32_t)
REINTERPRET(double_bits, uint64_t, double)
REINTERPRET(double_from_bits, double, uint64_t)

ALWAYS_INLINE int lowest_set_bit(uint64_t bits) {
#ifdef _MSC_VER
    unsigned long index;
    _BitScanForward64(&index, bits);
    return (int)index;
#else
    return __builtin_ctzll(bits);
#endif
}

/* Without the instruction, which the oldest x86-64 CPUs lack. */
ALWAYS_INLINE int32_t count_set_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555u;
    bits = (bits & 0x3333333333333333u) + (bits >> 2 & 0x3333333333333333u);
    return (int32_t)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56);
}

/* The next number that compares greater than a finite x. Some libraries switch the CPU to treat subnormals as zero. */
ALWAYS_INLINE float float_above(float x) {
    float next = float_from_bits(x < 0 ? float_bits(x) - 1 : float_bits(fabsf(x)) + 1);
    return next > x ? next : FLT_MIN;
}

ALWAYS_INLINE double double_above(double x) {
    double next = double_from_bits(x < 0 ? double_bits(x) - 1 : double_bits(fabs(x)) + 1);
    return next > x ? next : DBL_MIN;
}

ALWAYS_INLINE double double_below(double x) { return -double_above(-x); }

ALWAYS_INLINE float float_from_half(uint16_t half) {
    uint32_t magnitude = half & 0x7fffu, rebias = magnitude >= 0x7c00 ? 224u : 112u;
    float normal = float_from_bits((magnitude << 13) + (rebias << 23));
    float subnormal = (float)(int32_t)magnitude * (1.0f / 16777216);
    return float_from_bits(float_bits(magnitude < 0x400 ? subnormal : normal) | (uint32_t)(half & 0x8000u) << 16);
}

/* e^x = power_of_two * e^rest, with `rest` within ln(2) / 2 of 0. Both are 0 below -708 and for NaN. x is at most 709.
 * Adding 1.5 * 2^52 rounds x / ln(2) to a whole number and leaves it in the low bits, from where a shift makes it an
 * exponent. */
typedef struct {
    double power_of_two, rest;
} exp_parts;

ALWAYS_INLINE exp_parts exp_split(double x) {
    const double round_to_whole = 6755399441055744.0;
    double shifted = x * LOG2_E + round_to_whole;
    double power_of_two = double_from_bits((double_bits(shifted) + 1023) << 52);
    double rest = x - (shifted - round_to_whole) * LN_2;
    return (exp_parts){x >= -708 ? power_of_two : 0, x >= -708 ? rest : 0};
}

/* Taylor's series, whose first term left out is below 7e-12. It is summed as a tree, whose branches run at once. */
ALWAYS_INLINE double exp_of_rest(double r) {
    double r2 = r * r, r4 = r2 * r2;
    double low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
    double middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
    double high = 1.0 / 40320 + r * (1.0 / 362880);
    return low + r4 * (middle + r4 * high);
}

/* Within 1e-11, relative. 0 below -708 and for NaN; stops growing at 709. */
ALWAYS_INLINE double exact_exp(double x) {
    exp_parts parts = exp_split(min_double(709, x));
    return exp_of_rest(parts.rest) * parts.power_of_two;
}

/* Within 1e-15, relative. -inf for anything below the smallest normal number. */
static inline double exact_log(double x) {
    if (!(x >= DBL_MIN)) return -INFINITY;
    if (x > DBL_MAX) return x;
    /* x = mantissa * 2^exponent with the mantissa in [0.707, 1.415), where ln is 2 atanh((m - 1) / (m + 1)). */
    int exponent = (int)((double_bits(x) + double_bits(1.0) - double_bits(0.7071)) >> 52) - 1023;
    double mantissa = double_from_bits(double_bits(x) - ((uint64_t)exponent << 52));
    double s = (mantissa - 1) / (mantissa + 1), s2 = s * s, s4 = s2 * s2, s8 = s4 * s4;
    double low = (1 + s2 * (1.0 / 3)) + s4 * (1.0 / 5 + s2 * (1.0 / 7));
    double middle = (1.0 / 9 + s2 * (1.0 / 11)) + s4 * (1.0 / 13 + s2 * (1.0 / 15));
    return exponent * LN_2 + 2 * s * (low + s8 * (middle + s8 * (1.0 / 17 + s2 * (1.0 / 19))));
}

/* The first of `count` ascending ids that is not below `id`, or `count`. */
static inline int32_t lower_bound(const int32_t *ids, int32_t count, int32_t id) {
    int32_t first = 0;
    for (; count > 1; count -= count / 2) first += ids[first + count / 2 - 1] < id ? count / 2 : 0;
    return first + (count == 1 && ids[first] < id);
}

static inline bool has_id(ps_ids set, int32_t id) {
    int32_t at = lower_bound(set.ids, set.count, id);
    return at < set.count && set.ids[at] == id;
}

#endif

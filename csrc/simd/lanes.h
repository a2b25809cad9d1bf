/* What the instruction sets' vector layers share. */
#ifndef PS_LANES_H
#define PS_LANES_H

#include "simd/kernels.h"

/* GCC unrolls a loop over the lanes before it tries to vectorise it, and then fails to. A lower limit puts that off. */
#if defined(__GNUC__) && !defined(__clang__)
#define VECTORISED _Pragma("GCC unroll 4")
#else
#define VECTORISED
#endif

/* For a loop that runs only a few times a call. Unrolled, fetching its code would cost more than running it. */
#if defined(__GNUC__) && !defined(__clang__)
#define ROLLED _Pragma("GCC unroll 1")
#else
#define ROLLED
#endif

static const uint32_t LANE_BITS[LANES] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768};

/* One vector's mask in the low half of a word, which x86 broadcasts as it loads. The scratch has room past the mask. */
ALWAYS_INLINE int32_t mask_word(const uint16_t *bits) {
    int32_t word;
    memcpy(&word, bits, sizeof word);
    return word;
}

#endif

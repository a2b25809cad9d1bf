/* Reads any bytes as a series of choices. The fuzzer supplies them, or a seed does.
 * Every compiler must make the same choices, so no expression holds two of them in an unspecified order. */
#ifndef CHOICES_H
#define CHOICES_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pysample.h"

#define CHECK(condition)                                                                                               \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define COUNT_OF(array) ((int32_t)(sizeof(array) / sizeof *(array)))
#define ONE_OF(c, array) (array)[pick(c, COUNT_OF(array))]

typedef struct {
    const uint8_t *next, *end;
} choices;

/* Zeros, once the bytes run out. */
static inline uint64_t pick_bytes(choices *c, int count) {
    uint64_t bits = 0;
    while (count--) bits = bits << 8 | (c->next < c->end ? *c->next++ : 0);
    return bits;
}

static inline int32_t pick(choices *c, int32_t below) {
    return (int32_t)(pick_bytes(c, below <= 256 ? 1 : below <= 65536 ? 2 : 4) % (uint64_t)below);
}

static inline bool one_in(choices *c, int32_t n) { return pick(c, n) == n - 1; }

/* Long arrays grow from a few chosen bytes, which keeps a wide row within the fuzzer's reach. */
typedef struct {
    uint64_t state;
} noise;

static inline noise pick_noise(choices *c) { return (noise){pick_bytes(c, 2)}; }

static inline uint32_t noise_bits(noise *n) {
    n->state = n->state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((n->state ^ n->state >> 29) * 0x9e3779b97f4a7c15u >> 32);
}

static inline int32_t noise_below(noise *n, int32_t below) {
    return (int32_t)((uint64_t)noise_bits(n) * (uint64_t)below >> 32);
}

/* Of the exact size, so that AddressSanitizer sees a step past the end. */
static inline void *allocate(int64_t count, size_t size) {
    void *memory = malloc(count ? (size_t)count * size : 1);
    CHECK(memory);
    return memory;
}

#endif

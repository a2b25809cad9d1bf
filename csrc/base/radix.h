#ifndef PS_RADIX_H
#define PS_RADIX_H

#include <stdint.h>

/* Stable sort by the high 32 bits, in linear time. Both arrays hold `count` items; returns the one with the result. */
uint64_t *radix_sort(uint64_t *items, uint64_t *spare, int32_t count);

#endif

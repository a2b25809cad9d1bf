/* Handing out the parts of one allocation. */
#ifndef PS_CARVE_H
#define PS_CARVE_H

#include <stddef.h>

/* The first `size` bytes of `rest`, which moves past them. */
static inline void *carve(char **rest, size_t size) {
    *rest += size;
    return *rest - size;
}

#endif

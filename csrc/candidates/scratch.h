#ifndef PS_SCRATCH_H
#define PS_SCRATCH_H

#include "candidates/pool.h"

/* One allocation, a little over 30 bytes a logit. */
struct ps_scratch {
    ps_fault fault;
    int32_t capacity; /* in logits: whole blocks */
    void *allocation;
    size_t allocation_size;

    pool_storage candidates; /* 8 bytes a logit for a narrowed bulk, 12 for the extras */
    /* 10 bytes a logit that a verb may use until it returns. The narrowed bulk comes right after it,
     * and while there is no bulk, `work` may run on into that. */
    char *work;
    size_t work_size;
    float *peaks;
    uint8_t *mask;
    double *block_masses;
};

/* False if memory ran out. */
bool scratch_reserve(ps_scratch *scratch, int32_t width);

#endif

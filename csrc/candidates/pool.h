/* A set of tokens in two parts: the bulk, which the kernels read as it came, and extras, which need double. */
#ifndef PS_POOL_H
#define PS_POOL_H

#include "candidates/list.h"

typedef struct {
    row bulk;
    int32_t bulk_length; /* in positions; straight after a gather, none of them is masked */
    float bulk_top;      /* no logit of the bulk is higher */
    list extras;
} pool;

/* Where a gather writes. The two bulk arrays need room up to a whole block. */
typedef struct {
    float *logits;
    int32_t *ids;
    list extras;
} pool_storage;

/* The values in [low, high] but not in [hole_low, hole_high]. */
typedef struct {
    double low, high, hole_low, hole_high;
} band;

static inline band between(double low, double high) { return (band){low, high, 1, 0}; }
static inline band at_least(double low) { return between(low, DBL_MAX); }
static inline band outside(band hole) { return (band){-DBL_MAX, DBL_MAX, hole.low, hole.high}; }
#define EVERYTHING at_least(-DBL_MAX)
#define NO_LIMIT INT32_MAX

static inline bool pool_has_bulk(const pool *p) { return p->bulk.first_block < p->bulk.end_block; }
/* Only for a pool that has just been gathered. */
static inline int32_t pool_size(const pool *p) { return p->bulk_length + p->extras.count; }

/* Makes the bulk the first `length` tokens in `storage`. */
void pool_set_bulk(pool *p, pool_storage storage, int32_t length);
/* Narrows the pool to a band, keeping its order. Ties at `keep.low` may be left out beyond the `enough` best. */
void pool_gather(pool *p, band keep, int32_t enough, pool_storage into);
/* Appends a gathered pool's bulk to `out`. */
void pool_list_bulk(const pool *p, list *out);

/* These take a band with no hole. A count may stop early once it is above `limit`. */
int32_t pool_count(const pool *p, band range, int32_t limit);
/* Leaves out bulk tokens that weigh less than e^-86 of the bulk's top. */
tally pool_tally(const pool *p, band range, softmax how);
/* The bulk's mass, in all and by block. */
double pool_weigh_bulk(const pool *p, softmax how, double *block_masses);

#endif

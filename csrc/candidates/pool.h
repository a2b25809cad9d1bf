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

/* The floats of a band. Its bounds are rounded inward, so that a float is in it exactly if its double is. */
float_band in_floats(band range);

static inline bool pool_has_bulk(const pool *p) { return p->bulk.first_block < p->bulk.end_block; }
/* Only for a pool that has just been gathered. */
static inline int32_t pool_size(const pool *p) { return p->bulk_length + p->extras.count; }

static inline void pool_drop_bulk(pool *p) { p->bulk = (row){.logits = NULL}, p->bulk_length = 0; }
/* Makes the bulk the first `length` tokens in `storage`. */
void pool_set_bulk(pool *p, pool_storage storage, int32_t length);
/* Narrows the pool to a band, keeping its order. Ties at `keep.low` may be left out beyond the `enough` best. */
void pool_gather(pool *p, band keep, int32_t enough, pool_storage into);
/* Appends the tokens from `low` up to `out`, which has room for SHORT_LIST and a vector more. False if they are more
 * than SHORT_LIST. If the pool has a bulk, that has peaks and `out` is empty. The extras may be `out`'s own memory. */
bool pool_pick(const pool *p, double low, list *out);
/* Writes the tokens of `bulk` from `low` up after the pool's extras, without counting them in, and returns them.
 * `spare` has room for their floats, and may be the bulk's own. */
list pool_gather_after_extras(const pool *p, const row *bulk, double low, int32_t enough, float *spare);
/* Appends a gathered pool's bulk to `out`. */
void pool_list_bulk(const pool *p, list *out);

/* These take a band with no hole. A count may stop early once it is above `limit`. */
int32_t pool_count(const pool *p, band range, int32_t limit);
/* Leaves out bulk tokens that weigh less than e^-86 of the bulk's top. */
tally pool_tally(const pool *p, band range, softmax how);
/* The bulk's mass, in all and by block. */
double pool_weigh_bulk(const pool *p, softmax how, double *block_masses);

#endif

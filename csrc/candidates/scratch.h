/* One thread's working memory. */
#ifndef PS_SCRATCH_H
#define PS_SCRATCH_H

#include "candidates/pool.h"

/* Apart from the short list it is one allocation, a little over 30 bytes a logit, of which a call touches little. */
struct ps_scratch {
    ps_fault fault;
    int32_t capacity; /* in logits: whole blocks */
    void *allocation;
    size_t allocation_size;

    pool_storage candidates; /* 8 bytes a logit for a narrowed bulk, and 12 for the extras */
    char *work;              /* 10 bytes a logit, lent out as the regions below */
    size_t work_size;
    float *peaks;
    uint8_t *mask;
    double *block_masses;

    /* The last few candidates. They stand here, in a page that every call touches anyway. */
    int32_t short_ids[SHORT_LIST + LANES];
    double short_values[SHORT_LIST + LANES], short_weights[SHORT_LIST];
};

/* False if memory ran out. */
bool scratch_reserve(ps_scratch *scratch, int32_t width);

static inline list scratch_short_list(ps_scratch *s) { return (list){s->short_values, s->short_ids, 0}; }

/* ---- The regions of `work`. They overlap, so unless it says otherwise, taking one ends the life of all others. ----
 */

/* For each id of the row, its place among the extras and a sampler's note. These two do not overlap. */
static inline uint32_t *scratch_slots(const ps_scratch *s) { return (uint32_t *)s->work; }
static inline int32_t *scratch_notes(const ps_scratch *s) { return (int32_t *)s->work + s->capacity; }

/* A weight for each candidate. */
static inline double *scratch_weights(const ps_scratch *s) { return (double *)s->work; }

/* Two floats for each candidate. */
static inline float *scratch_floats(const ps_scratch *s) { return (float *)s->work; }

/* Three sums for each block. */
static inline power_sums *scratch_power_sums(const ps_scratch *s) { return (power_sums *)s->work; }

/* A bit for each id, and a copy of the peaks. These stand past the floats, and so outlive them. */
static inline uint64_t *scratch_marks(const ps_scratch *s) {
    return (uint64_t *)(s->work + 17 * (size_t)s->capacity / 2);
}
static inline float *scratch_old_peaks(const ps_scratch *s) { return (float *)(s->work + 9 * (size_t)s->capacity); }

/* An empty list with room for `room` candidates. */
static inline list scratch_list(const ps_scratch *s, int32_t room) {
    return (list){(double *)s->work, (int32_t *)((double *)s->work + room), 0};
}

/* Room for a copy of any part of a pool that has this many extras. With a bulk, those are at most half of the row.
 * Without one they may be more, and the copy runs on into the narrowed bulk's arrays, which come right after `work`. */
static inline pool_storage scratch_slice(const ps_scratch *s, int32_t extras) {
    float *logits = (float *)(s->work + (12 * (size_t)extras + 63) / 64 * 64);
    int32_t bulk_room = (s->capacity - extras + BLOCK) / LANES * LANES;
    return (pool_storage){logits, (int32_t *)(logits + bulk_room), scratch_list(s, extras)};
}

static inline sort_space scratch_sort_space(const ps_scratch *s) { return (sort_space){s->work, s->work_size}; }

/* ---- Not in `work` ---- */

/* A double for each candidate, in the narrowed bulk's two arrays. Only while there is no bulk. */
static inline double *scratch_side_values(const ps_scratch *s) { return (double *)s->candidates.logits; }

#endif

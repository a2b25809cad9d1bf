#include "candidates/pool.h"

/* Bounds are rounded inward, so that a float is in the band exactly if its double is. */
static float float_at_least(double x) {
    if (!(x > LOWEST_LOGIT)) return LOWEST_LOGIT;
    if (x > FLT_MAX) return INFINITY;
    return (float)x < x ? float_above((float)x) : (float)x;
}

static float float_at_most(double x) {
    if (!(x >= LOWEST_LOGIT)) return MASKED_LOGIT;
    if (x > FLT_MAX) return FLT_MAX;
    return (float)x > x ? -float_above(-(float)x) : (float)x;
}

static inline bool in_range(double value, band range) { return (value >= range.low) & (value <= range.high); }

/* A bit for each of the 64 tokens from `first` on. */
static uint64_t extras_in(list extras, int32_t first, double low, double high) {
    return kernels->values_within(extras.values + first, min_int(64, extras.count - first), low, high);
}

void pool_set_bulk(pool *p, pool_storage storage, int32_t length) {
    int32_t blocks = (length + BLOCK - 1) / BLOCK;
    for (int32_t i = length; i < blocks * BLOCK; i++) storage.logits[i] = -INFINITY;
    p->bulk =
        (row){.logits = (const char *)storage.logits, .full_blocks = blocks, .end_block = blocks, .ids = storage.ids};
    p->bulk_length = length;
}

void pool_gather(pool *p, band keep, int32_t enough, pool_storage into) {
    if (pool_has_bulk(p)) {
        float_band floats = {float_at_least(keep.low), float_at_most(keep.high), float_at_least(keep.hole_low),
                             float_at_most(keep.hole_high)};
        pool_set_bulk(p, into, kernels->gather(&p->bulk, floats, enough, into.logits, into.ids));
    }
    list from = p->extras, kept = {into.extras.values, into.extras.ids, 0};
    for (int32_t first = 0; first < from.count; first += 64) {
        uint64_t bits = extras_in(from, first, keep.low, keep.high);
        if (keep.hole_low <= keep.hole_high) bits &= ~extras_in(from, first, keep.hole_low, keep.hole_high);
        if (bits == UINT64_MAX && kept.values + kept.count == from.values + first) bits = 0, kept.count += 64;
        for (; bits; bits &= bits - 1) {
            int32_t i = first + lowest_set_bit(bits);
            list_append(&kept, from.values[i], from.ids[i]);
        }
    }
    p->extras = kept;
}

void pool_list_bulk(const pool *p, list *out) {
    const float *logits = (const float *)p->bulk.logits;
    double *values = out->values + out->count;
    if (!p->bulk_length) return;
    for (int32_t i = 0; i < p->bulk_length; i++) values[i] = logits[i];
    memcpy(out->ids + out->count, p->bulk.ids, (size_t)p->bulk_length * sizeof *out->ids);
    out->count += p->bulk_length;
}

int32_t pool_count(const pool *p, band range, int32_t limit) {
    int32_t count = 0;
    for (int32_t first = 0; first < p->extras.count && count <= limit; first += 64)
        count += count_set_bits(extras_in(p->extras, first, range.low, range.high));
    if (!pool_has_bulk(p)) return count;
    return count + kernels->count(&p->bulk, float_at_least(range.low), float_at_most(range.high), limit - count);
}

/* The kernels weigh against the bulk's own top, which is a float; this factor brings that to the pool's. */
static double bulk_factor(const pool *p, softmax how) { return exact_exp((p->bulk_top - how.top) / how.temperature); }

static weighing bulk_weighing(const pool *p, band range, softmax how) {
    double underflow = p->bulk_top - 86 * how.temperature;
    return (weighing){float_at_least(max_double(range.low, underflow)), float_at_most(range.high), p->bulk_top,
                      (float)(LOG2_E / how.temperature)};
}

tally pool_tally(const pool *p, band range, softmax how) {
    tally all = {0};
    if (pool_has_bulk(p)) {
        double factor = bulk_factor(p, how);
        all = kernels->tally(&p->bulk, bulk_weighing(p, range, how));
        all.moment = factor * (all.moment + all.mass * (p->bulk_top - how.top));
        all.mass *= factor;
    }
    double weights[LIST_CHUNK];
    for (int32_t first = 0; first < p->extras.count; first += LIST_CHUNK) {
        list chunk = list_part(p->extras, first, LIST_CHUNK);
        list_weights(chunk, how, weights);
        for (int32_t i = 0; i < chunk.count; i++) {
            int32_t wanted = in_range(chunk.values[i], range);
            double weight = weights[i] * wanted;
            all.count += wanted;
            all.mass += weight;
            all.moment += weight * max_double(chunk.values[i] - how.top, -DBL_MAX);
        }
    }
    return all;
}

double pool_weigh_bulk(const pool *p, softmax how, double *block_masses) {
    if (!pool_has_bulk(p)) return 0;
    double mass = kernels->weigh(&p->bulk, bulk_weighing(p, EVERYTHING, how), block_masses);
    if (p->bulk_top == how.top) return mass;
    double factor = bulk_factor(p, how);
    for (int32_t b = p->bulk.first_block; b < p->bulk.end_block; b++) block_masses[b] *= factor;
    return mass * factor;
}

#include "candidates/pool.h"

HOT static float float_at_least(double x) {
    if (!(x > LOWEST_LOGIT)) return LOWEST_LOGIT;
    if (x > FLT_MAX) return INFINITY;
    return (float)x < x ? float_above((float)x) : (float)x;
}

HOT static float float_at_most(double x) {
    if (!(x >= LOWEST_LOGIT)) return MASKED_LOGIT;
    if (x > FLT_MAX) return FLT_MAX;
    return (float)x > x ? -float_above(-(float)x) : (float)x;
}

HOT_IN(searches) float_band in_floats(band range) {
    return (float_band){float_at_least(range.low), float_at_most(range.high), float_at_least(range.hole_low),
                        float_at_most(range.hole_high)};
}

HOT_IN(searches) void pool_set_bulk(pool *p, pool_storage storage, int32_t length) {
    int32_t blocks = (length + BLOCK - 1) / BLOCK;
    for (int32_t i = length; i < blocks * BLOCK; i++) storage.logits[i] = -INFINITY;
    p->bulk =
        (row){.logits = (const char *)storage.logits, .full_blocks = blocks, .end_block = blocks, .ids = storage.ids};
    p->bulk_length = length;
}

HOT_IN(searches) void pool_gather(pool *p, band keep, int32_t enough, pool_storage into) {
    if (pool_has_bulk(p))
        pool_set_bulk(p, into, kernels_for(&p->bulk)->gather(&p->bulk, in_floats(keep), enough, into.logits, into.ids));
    p->extras = list_filter(p->extras, keep, into.extras);
}

HOT bool pool_pick(const pool *p, double low, list *out) {
    list from = p->extras, to = *out;
    if (pool_has_bulk(p)) {
        ASSERT(p->bulk.peaks && to.count == 0);
        float logits[SHORT_LIST + LANES];
        to.count = kernels_for(&p->bulk)->pick(&p->bulk, float_at_least(low), SHORT_LIST, logits, to.ids);
        if (to.count > SHORT_LIST) return false;
        for (size_t i = 0; i < whole_groups(to.count); i++) to.values[i] = logits[i];
    }
    if (from.count > SHORT_LIST) {
        if (list_count(from, at_least(low), SHORT_LIST) > SHORT_LIST - to.count) return false;
        from = list_filter(from, at_least(low), list_part(to, to.count, 0));
        out->count = to.count + from.count;
        return true;
    }
    /* Each is written whether it stays or not, which saves a branch that cannot be predicted. */
    for (int32_t i = 0; i < from.count && to.count <= SHORT_LIST; i++) {
        to.values[to.count] = from.values[i], to.ids[to.count] = from.ids[i];
        to.count += from.values[i] >= low;
    }
    out->count = to.count;
    return to.count <= SHORT_LIST;
}

list pool_gather_after_extras(const pool *p, const row *bulk, double low, int32_t enough, float *spare) {
    list after = list_part(p->extras, p->extras.count, 0);
    after.count = kernels_for(bulk)->gather(bulk, in_floats(at_least(low)), enough, spare, after.ids);
    kernels->widen(spare, after.count, after.values);
    return after;
}

HOT_IN(searches) void pool_list_bulk(const pool *p, list *out) {
    if (!p->bulk_length) return;
    kernels->widen((const float *)p->bulk.logits, p->bulk_length, out->values + out->count);
    memcpy(out->ids + out->count, p->bulk.ids, (size_t)p->bulk_length * sizeof *out->ids);
    out->count += p->bulk_length;
}

HOT int32_t pool_count(const pool *p, band range, int32_t limit) {
    int32_t count = list_count(p->extras, range, limit);
    if (!pool_has_bulk(p)) return count;
    return count +
           kernels_for(&p->bulk)->count(&p->bulk, float_at_least(range.low), float_at_most(range.high), limit - count);
}

/* The kernels weigh against the bulk's own top, which is a float; this factor brings that to the pool's. */
HOT_IN(sums) static double bulk_factor(const pool *p, softmax how) {
    return exact_exp((p->bulk_top - how.top) / how.temperature);
}

HOT_IN(sums) static weighing bulk_weighing(const pool *p, band range, softmax how) {
    double underflow = p->bulk_top - 86 * how.temperature;
    return (weighing){float_at_least(max_double(range.low, underflow)), float_at_most(range.high), p->bulk_top,
                      (float)(LOG2_E / how.temperature)};
}

HOT_IN(searches) tally pool_tally(const pool *p, band range, softmax how) {
    tally all = {0};
    if (pool_has_bulk(p)) {
        double factor = bulk_factor(p, how);
        all = kernels_for(&p->bulk)->tally(&p->bulk, bulk_weighing(p, range, how));
        all.moment = factor * (all.moment + all.mass * (p->bulk_top - how.top));
        all.mass *= factor;
    }
    double weights[LIST_CHUNK];
    for (int32_t first = 0; first < p->extras.count; first += LIST_CHUNK) {
        list chunk = list_part(p->extras, first, LIST_CHUNK);
        list_weights(chunk, how, weights);
        for (int32_t i = 0; i < chunk.count; i++) {
            int32_t wanted = in_band(chunk.values[i], range);
            double weight = weights[i] * wanted;
            all.count += wanted;
            all.mass += weight;
            all.moment += weight * max_double(chunk.values[i] - how.top, -DBL_MAX);
        }
    }
    return all;
}

HOT_IN(sums) double pool_weigh_bulk(const pool *p, softmax how, double *block_masses) {
    if (!pool_has_bulk(p)) return 0;
    double mass = kernels_for(&p->bulk)->weigh(&p->bulk, bulk_weighing(p, EVERYTHING, how), block_masses);
    if (p->bulk_top == how.top) return mass;
    double factor = bulk_factor(p, how);
    for (int32_t b = p->bulk.first_block; b < p->bulk.end_block; b++) block_masses[b] *= factor;
    return mass * factor;
}

/* Moving between the forms that candidates take: in the caller's row, narrowed into the scratch, and listed. */
#include "candidates/candidates.h"

static void report_bad_logit(candidates *c) {
    const row *bulk = &c->pool.bulk;
    if (kernels->count(bulk, -INFINITY, FLT_MAX, NO_LIMIT) == (bulk->end_block - bulk->first_block) * BLOCK) return;
    for (int32_t i = bulk->first_block * BLOCK; i < c->pool.bulk_length; i++) {
        if (is_masked(bulk, i) || logit_at(bulk->logits, bulk->dtype, i) <= FLT_MAX) continue;
        candidates_fail(c, PS_BAD_LOGIT, bulk->ids ? bulk->ids[i] : i);
        return;
    }
}

void candidates_index(candidates *c) {
    pool *p = &c->pool;
    c->mass = 0;
    c->softmax.top = list_highest(p->extras);
    if (pool_has_bulk(p)) {
        bool suspect;
        p->bulk_top = kernels->index(&p->bulk, c->scratch->peaks, &suspect);
        p->bulk.peaks = c->scratch->peaks;
        if (suspect) report_bad_logit(c);
        if (p->bulk_top >= LOWEST_LOGIT)
            c->softmax.top = max_double(c->softmax.top, p->bulk_top);
        else
            pool_set_bulk(p, c->scratch->candidates, 0);
    }
    if (c->softmax.top == -INFINITY) candidates_fail(c, PS_NOTHING_LEFT, 0);
}

static void absorb_gathered(candidates *c) {
    pool_list_bulk(&c->pool, &c->pool.extras);
    pool_set_bulk(&c->pool, c->scratch->candidates, 0);
    c->mass = 0;
}

void candidates_absorb(candidates *c) {
    if (!pool_has_bulk(&c->pool)) return;
    pool_gather(&c->pool, EVERYTHING, NO_LIMIT, c->scratch->candidates);
    absorb_gathered(c);
}

list candidates_list(candidates *c) {
    if (!c->listed) {
        candidates_absorb(c);
        list_sort(c->pool.extras, c->order, c->scratch->work, c->scratch->work_size);
        c->listed = true;
    }
    return c->pool.extras;
}

void candidates_narrowed(candidates *c) {
    c->settled = true;
    if (pool_size(&c->pool) <= SHORT_LIST) {
        absorb_gathered(c);
        candidates_list(c);
    }
    candidates_index(c);
}

void candidates_settle(candidates *c) {
    if (c->settled) return;
    c->settled = true;
    if (pool_count(&(pool){.bulk = c->pool.bulk}, EVERYTHING, SPARSE_BULK) > SPARSE_BULK) return;
    pool_gather(&c->pool, EVERYTHING, NO_LIMIT, c->scratch->candidates);
    candidates_narrowed(c);
}

void candidates_order(candidates *c, ordering order) {
    if (order.kind == c->order.kind && order.center == c->order.center) return;
    bool is_short = c->listed && c->pool.extras.count <= SHORT_LIST;
    c->order = order, c->listed = false;
    if (is_short) candidates_list(c);
}

void candidates_divide(candidates *c, double temperature) {
    /* Beyond these bounds every weight is already 0 or 1; within them no later product overflows. */
    c->softmax.temperature = clamp(c->softmax.temperature * temperature, 1e-200, 1e200);
    c->mass = 0;
    bool fits_a_float = c->softmax.temperature > 1e-30 && c->softmax.temperature < 1e30;
    if (!fits_a_float) candidates_absorb(c);
}

/* Moving between the forms that candidates take: in the caller's row, narrowed into the scratch, and listed. */
#include "candidates/internal.h"

/* The index only suspects. A count of what is neither NaN nor +inf clears most rows without a scalar pass. */
OUT_OF_LINE void report_bad_logit(candidates *c) {
    const row *bulk = &c->pool.bulk;
    int32_t positions = (bulk->end_block - bulk->first_block) * BLOCK;
    if (kernels_for(bulk)->count(bulk, -INFINITY, FLT_MAX, NO_LIMIT) == positions) return;
    for (int32_t i = bulk->first_block * BLOCK; i < c->pool.bulk_length; i++) {
        if (is_masked(bulk, i) || logit_at(bulk->logits, bulk->dtype, i) <= FLT_MAX) continue;
        candidates_fail(c, PS_BAD_LOGIT, bulk->ids ? bulk->ids[i] : i);
        return;
    }
}

HOT void index_bulk(candidates *c) {
    pool *p = &c->pool;
    bool suspect;
    if (!p->bulk.peaks) prefetch_code(kernels_for(&p->bulk)->find_code), prefetch_code(kernels->short_code);
    p->bulk_top = kernels_for(&p->bulk)->index(&p->bulk, c->scratch->peaks, &suspect);
    p->bulk.peaks = c->scratch->peaks;
    if (suspect) report_bad_logit(c);
    if (!(p->bulk_top >= LOWEST_LOGIT)) pool_drop_bulk(p);
}

HOT void candidates_index(candidates *c) {
    forget_sums(c);
    if (pool_has_bulk(&c->pool)) index_bulk(c);
    c->softmax.top = top_of(&c->pool);
    if (c->softmax.top == -INFINITY) candidates_fail(c, PS_NOTHING_LEFT, 0);
}

void candidates_absorb(candidates *c) {
    require_indexed(c);
    if (!pool_has_bulk(&c->pool)) return;
    row part = c->pool.bulk;
    for (int32_t end = part.end_block; part.first_block < end; part.first_block = part.end_block) {
        part.end_block = min_int(part.first_block + BLOCKS_AT_ONCE, end);
        c->pool.extras.count +=
            pool_gather_after_extras(&c->pool, &part, -DBL_MAX, NO_LIMIT, scratch_floats(c->scratch)).count;
    }
    pool_drop_bulk(&c->pool);
    forget_sums(c);
}

list candidates_list(candidates *c) {
    if (c->form != LISTED) {
        candidates_absorb(c);
        list_sort(c->pool.extras, c->order, scratch_sort_space(c->scratch));
        c->form = LISTED;
    }
    return c->pool.extras;
}

HOT void candidates_become(candidates *c, list few) {
    pool_drop_bulk(&c->pool);
    list_sort_short(few, c->order);
    c->pool.extras = few, c->form = LISTED;
    candidates_index(c);
}

HOT_IN(searches) void candidates_narrowed(candidates *c) {
    if (c->form == AS_GIVEN) c->form = SETTLED;
    if (c->form != LISTED && pool_size(&c->pool) <= SHORT_LIST) {
        pool_list_bulk(&c->pool, &c->pool.extras);
        candidates_become(c, c->pool.extras);
    } else {
        candidates_index(c);
        if (extras_crowd_out_bulk(c)) candidates_absorb(c);
    }
}

HOT_IN(sums) OUT_OF_LINE void narrow_if_sparse(candidates *c) {
    c->form = SETTLED;
    PREFETCH_CODE(sums), prefetch_code(kernels_for(&c->pool.bulk)->sum_code);
    if (pool_count(&(pool){.bulk = c->pool.bulk}, EVERYTHING, SPARSE_BULK) > SPARSE_BULK) return;
    pool_gather(&c->pool, EVERYTHING, NO_LIMIT, c->scratch->candidates);
    candidates_narrowed(c);
}

HOT void candidates_settle(candidates *c) {
    require_indexed(c);
    if (c->form == AS_GIVEN) narrow_if_sparse(c);
}

HOT void candidates_order(candidates *c, ordering order) {
    require_indexed(c);
    if (order.kind == c->order.kind && order.center == c->order.center) return;
    c->order = order, c->known.weights = NULL;
    if (is_short_list(c))
        list_sort_short(c->pool.extras, order);
    else if (c->form == LISTED)
        c->form = SETTLED;
}

HOT void candidates_divide(candidates *c, double temperature) {
    ASSERT(temperature > 0);
    /* Beyond these bounds every weight is already 0 or 1; within them no later product overflows. */
    temperature = clamp(c->softmax.temperature * temperature, 1e-200, 1e200);
    bool fits_a_float = temperature > 1e-30 && temperature < 1e30;
    if (!fits_a_float) candidates_end_edits(c), candidates_absorb(c);
    c->softmax.temperature = temperature;
    forget_sums(c);
}

/* Changing single candidates, at a cost that follows the number of edits and not the width of the row. */
#include "candidates/internal.h"

/* Where the bulk holds this id, or -1. NaN and +inf count as absent: they stay behind for the index to find. */
ALWAYS_INLINE int32_t bulk_position(const pool *p, int32_t id, float *logit) {
    const row *bulk = &p->bulk;
    int32_t position = bulk->ids ? lower_bound(bulk->ids, p->bulk_length, id) : id;
    if (position < bulk->first_block * BLOCK || position >= p->bulk_length) return -1;
    if (bulk->ids ? bulk->ids[position] != id : is_masked(bulk, position)) return -1;
    *logit = logit_at(bulk->logits, bulk->dtype, position);
    return is_live(*logit) ? position : -1;
}

/* The slots are never cleared, and are written only once they are needed: one counts if its extra has that id. */
OUT_OF_LINE double *find_extra(candidates *c, int32_t id) {
    list extras = c->pool.extras;
    uint32_t *slots = scratch_slots(c->scratch);
    for (int32_t i = c->mapped; i < extras.count; i++) slots[extras.ids[i]] = (uint32_t)i;
    c->mapped = extras.count;
    uint32_t slot = slots[id];
    bool found = slot < (uint32_t)extras.count && extras.ids[slot] == id && extras.values[slot] > -INFINITY;
    return found ? &extras.values[slot] : NULL;
}

HOT void candidates_begin_edits(candidates *c) {
    if (c->phase == RESHAPING) candidates_end_edits(c);
    /* An order that follows from the values cannot outlive them, so it is written down first. */
    if (c->order.kind != BY_ID) {
        candidates_list(c);
        c->order.kind = AS_LISTED;
    }
    c->mapped = 0;
}

HOT_IN(edits) uint16_t *candidates_own_mask(candidates *c) {
    row *bulk = &c->pool.bulk;
    uint16_t *mask = (uint16_t *)c->scratch->mask;
    if (!bulk->ids && !bulk->mask && pool_has_bulk(&c->pool)) {
        size_t size = (size_t)(bulk->end_block - bulk->first_block) * BLOCK / 8;
        prefetch(mask + bulk->first_block * BLOCK_VECTORS, size);
        memset(mask + bulk->first_block * BLOCK_VECTORS, 0xff, size);
        bulk->mask = mask;
    }
    return mask;
}

/* `values` is NULL if no one wants to know where they went. */
ALWAYS_INLINE void take(candidates *c, const int32_t *ids, int32_t count, double **values) {
    list after = list_part(c->pool.extras, c->pool.extras.count, 0);
    size_t room = (size_t)min_int(count, c->scratch->capacity - c->pool.extras.count);
    prefetch(after.values, room * sizeof(double)), prefetch(after.ids, room * sizeof(int32_t));
    uint16_t *mask = candidates_own_mask(c);
    pool p = c->pool; /* a copy, which the compiler can keep in registers */
    for (int32_t i = 0; i < count; i++) {
        float logit;
        int32_t id = ids[i], position = bulk_position(&p, id, &logit);
        if (position < 0) {
            c->pool.extras.count = p.extras.count;
            if (values) values[i] = id < c->input.width ? find_extra(c, id) : NULL;
            continue;
        }
        if (p.bulk.ids)
            c->scratch->candidates.logits[position] = -INFINITY;
        else
            mask[(uint32_t)position / LANES] &= (uint16_t)~(1u << (uint32_t)position % LANES);
        if (values) values[i] = p.extras.values + p.extras.count;
        list_append(&p.extras, logit, id);
    }
    c->pool.extras.count = p.extras.count;
}

void candidates_take(candidates *c, const int32_t *ids, int32_t count) { take(c, ids, count, NULL); }

HOT_IN(edits) void candidates_edit(candidates *c, const int32_t *ids, int32_t count, double **values) {
    ASSERT(c->order.kind == BY_ID || c->order.kind == AS_LISTED);
    if (count == 0) return;
    int32_t first = c->pool.extras.count;
    take(c, ids, count, values);
    if (c->phase == DEFERRING)
        apply_deferred_to(c, list_part(c->pool.extras, first, count));
    else
        c->phase = EDITING;
}

int32_t *candidates_notes(candidates *c) { return scratch_notes(c->scratch); }

HOT void candidates_index_edited(candidates *c) {
    list extras = c->pool.extras;
    if (extras.count && !(kernels->extremes(extras.values, extras.count).low > -INFINITY))
        c->pool.extras = list_filter(extras, EVERYTHING, extras);
    candidates_index(c);
}

HOT void candidates_end_edits(candidates *c) {
    if (c->phase == INDEXED) return;
    if (c->phase == DEFERRING) apply_deferred(c);
    if (c->phase == RESHAPING) apply_reshaping(c);
    c->phase = INDEXED;
    candidates_index_edited(c);
    /* Once half of the candidates are extras, the rest are not worth a part of their own. */
    int32_t extras = c->pool.extras.count;
    if (extras && pool_has_bulk(&c->pool) && !candidates_more_than(c, 2 * extras)) candidates_absorb(c);
    candidates_check(c);
}

list candidates_edit_all(candidates *c) {
    list all = candidates_list(c);
    candidates_begin_edits(c);
    double temperature = c->softmax.temperature;
    for (int32_t i = 0; temperature != 1 && i < all.count; i++)
        all.values[i] = clamp(all.values[i] / temperature, -DBL_MAX, DBL_MAX);
    c->softmax.temperature = 1, c->phase = EDITING;
    return all;
}

double *candidates_side_values(candidates *c) {
    ASSERT(!pool_has_bulk(&c->pool));
    return scratch_side_values(c->scratch);
}

bool candidates_find(const candidates *c, int32_t id, place *found) {
    ASSERT(c->phase != DEFERRING);
    float logit;
    if (bulk_position(&c->pool, id, &logit) >= 0) return *found = (place){logit, id, 0}, true;
    for (int32_t i = 0; i < c->pool.extras.count; i++)
        if (c->pool.extras.ids[i] == id) return *found = list_place(c->pool.extras, i), true;
    return false;
}

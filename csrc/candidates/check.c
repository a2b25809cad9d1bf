/* The candidates' invariants. A row that changes during a call can leave any value anywhere, even NaN, so little is
 * asserted of values. Everything that memory safety rests on is. */
#include "candidates/internal.h"

#ifdef PS_CHECKED
static void check_bulk(const candidates *c) {
    const row *bulk = &c->pool.bulk;
    int32_t length = c->pool.bulk_length;
    ASSERT(c->form != LISTED && c->order.kind != AS_LISTED);
    ASSERT(bulk->first_block * BLOCK < length && length <= c->input.width);
    ASSERT(bulk->end_block == (length + BLOCK - 1) / BLOCK);
    ASSERT(c->softmax.temperature > 1e-30 && c->softmax.temperature < 1e30);
    ASSERT(c->phase != INDEXED || (bulk->peaks && !(c->pool.bulk_top > c->softmax.top)));
    if (!bulk->ids) {
        ASSERT(bulk->logits == c->input.logits && bulk->full_blocks == length / BLOCK);
        ASSERT(!bulk->mask || (const void *)bulk->mask == c->scratch->mask);
        /* A token is in one part only. */
        for (int32_t i = 0; i < c->pool.extras.count; i++) ASSERT(is_masked(bulk, c->pool.extras.ids[i]));
        return;
    }
    ASSERT(bulk->dtype == PS_FLOAT32 && !bulk->mask && bulk->full_blocks == bulk->end_block);
    for (int32_t i = 0; i < length; i++) ASSERT(bulk->ids[i] > (i ? bulk->ids[i - 1] : -1));
    ASSERT(bulk->ids[length - 1] < c->input.width);
    for (int32_t i = length; i < bulk->end_block * BLOCK; i++)
        ASSERT(logit_at(bulk->logits, PS_FLOAT32, i) == -INFINITY);
}

void candidates_check(const candidates *c) {
    if (candidates_status(c)) return;
    list extras = c->pool.extras;
    ASSERT(extras.count >= 0 && extras.count <= c->input.width && c->input.width <= c->scratch->capacity);
    for (int32_t i = 0; i < extras.count; i++) ASSERT(extras.ids[i] >= 0 && extras.ids[i] < c->input.width);
    /* Only a finished list may stand where there is no room to add to it. */
    ASSERT(extras.values == c->scratch->candidates.extras.values || is_short_list(c));
    ASSERT(c->phase != DEFERRING || (c->deferred.edit.only_lowers && c->order.kind == BY_ID && c->form != LISTED));
    ASSERT(c->phase != INDEXED || !c->known.weights || (is_short_list(c) && c->known.mass != 0));
    ASSERT(c->phase != RESHAPING || (c->form == SETTLED && c->order.kind == BY_ID && pool_has_bulk(&c->pool)));
    if (pool_has_bulk(&c->pool)) check_bulk(c);
}
#endif

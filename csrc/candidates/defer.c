/* Editing a large set of tokens, such as all that a long history holds.
 *
 * If the edit only lowers, the row's own logits are upper bounds. So a sampler that keeps only the best needs the edit
 * only for the tokens above some floor: if enough of those are still above it afterwards, no other can be among the
 * best. Any other sampler gets the whole edit. Both ways leave the same tokens in the same parts, bit for bit. */
#include "candidates/internal.h"

/* Among up to 64 of `count` ids. */
static uint64_t members_among(const candidates *c, const int32_t *ids, int32_t count) {
    return c->deferred.edit.select(c->deferred.edit.context, ids, min_int(count, 64));
}

/* The extras from `first` on are all members, in id order. */
static void apply_from(candidates *c, int32_t first) {
    for (; first < c->pool.extras.count; first += LIST_CHUNK)
        c->deferred.edit.apply(c->deferred.edit.context, c->deferred.how, list_part(c->pool.extras, first, LIST_CHUNK),
                               true);
}

HOT void apply_deferred_to(const candidates *c, list tokens) {
    for (int32_t first = 0; first < tokens.count; first += 64) {
        list chunk = list_part(tokens, first, 64);
        uint64_t bits = members_among(c, chunk.ids, chunk.count);
        if (!bits) continue;
        double values[64];
        int32_t ids[64];
        list members = {values, ids, 0};
        for (uint64_t left = bits; left; left &= left - 1)
            list_append(&members, chunk.values[lowest_set_bit(left)], chunk.ids[lowest_set_bit(left)]);
        c->deferred.edit.apply(c->deferred.edit.context, c->deferred.how, members, false);
        for (const double *edited = values; bits; bits &= bits - 1, edited++) {
            double *value = &chunk.values[lowest_set_bit(bits)];
            if (*value != -INFINITY) *value = *edited;
        }
    }
}

/* ---- The whole edit ---- */

static void take_members_one_by_one(candidates *c, const uint64_t *marks, int32_t first_word, int32_t end_word) {
    int32_t ids[LIST_CHUNK + 64], count = 0, first = c->pool.extras.count;
    for (int32_t w = first_word; w < end_word; w++) {
        for (uint64_t word = marks[w]; word; word &= word - 1) ids[count++] = 64 * w + lowest_set_bit(word);
        if (count >= LIST_CHUNK) candidates_take(c, ids, count), count = 0;
    }
    candidates_take(c, ids, count);
    apply_from(c, first);
}

/* The members' bits serve as the mask of a gather. */
static void take_members_by_block(candidates *c, uint64_t *marks) {
    uint64_t *mask = (uint64_t *)candidates_own_mask(c);
    row members = c->pool.bulk;
    members.mask = (const uint16_t *)marks, members.peaks = NULL;
    for (int32_t end = members.end_block; members.first_block < end; members.first_block = members.end_block) {
        members.end_block = min_int(members.first_block + BLOCKS_AT_ONCE, end);
        int32_t first_word = members.first_block * BLOCK_WORDS, end_word = members.end_block * BLOCK_WORDS, marked = 0;
        for (int32_t w = first_word; w < end_word; w++) marked += count_set_bits(marks[w] &= mask[w]);
        if (marked == 0) continue;
        list taken =
            pool_gather_after_extras(&c->pool, &members, -DBL_MAX, NO_LIMIT, scratch_floats_after_marks(c->scratch));
        /* A gather leaves out masked logits and NaN. Those stay in the bulk, where the index will find a NaN. */
        if (taken.count == marked)
            for (int32_t w = first_word; w < end_word; w++) mask[w] &= ~marks[w];
        else
            for (int32_t i = 0; i < taken.count; i++) mask[taken.ids[i] / 64] &= ~(UINT64_C(1) << taken.ids[i] % 64);
        c->pool.extras.count += taken.count;
        apply_from(c, c->pool.extras.count - taken.count);
    }
}

static void take_members_of_narrowed(candidates *c) {
    pool_storage own = c->scratch->candidates;
    int32_t length = c->pool.bulk_length, first_extra = c->pool.extras.count;
    for (int32_t first = 0; first < length; first += 64) {
        for (uint64_t bits = members_among(c, own.ids + first, length - first); bits; bits &= bits - 1) {
            int32_t at = first + lowest_set_bit(bits);
            if (!is_live(own.logits[at])) continue;
            list_append(&c->pool.extras, own.logits[at], own.ids[at]);
            own.logits[at] = -INFINITY;
        }
    }
    apply_from(c, first_extra);
}

/* All three ways append the members in id order. They differ only in speed. */
void apply_deferred(candidates *c) {
    const set_edit *edit = &c->deferred.edit;
    const row *bulk = &c->pool.bulk;
    c->phase = EDITING, c->mapped = 0;
    if (!pool_has_bulk(&c->pool)) return;
    int32_t blocks = bulk->end_block - bulk->first_block;
    if (bulk->ids && edit->size > c->pool.bulk_length / 16) {
        take_members_of_narrowed(c);
        return;
    }
    int32_t first_word = bulk->first_block * BLOCK_WORDS;
    int32_t end = (bulk->ids ? bulk->ids[c->pool.bulk_length - 1] / BLOCK + 1 : bulk->end_block) * BLOCK;
    uint64_t *marks = scratch_marks(c->scratch);
    memset(marks, 0, (size_t)end / 8);
    edit->mark(edit->context, marks, end);
    if (bulk->ids || edit->size < 8 * blocks)
        take_members_one_by_one(c, marks, first_word, end / 64);
    else
        take_members_by_block(c, marks);
}

HOT void candidates_edit_set(candidates *c, const set_edit *edit) {
    if (edit->size == 0) return;
    if (c->phase == DEFERRING) apply_deferred(c);
    c->phase = DEFERRING, c->deferred.edit = *edit, c->deferred.how = c->softmax;
    apply_deferred_to(c, c->pool.extras);
    if (!edit->only_lowers || !pool_has_bulk(&c->pool)) apply_deferred(c);
    candidates_check(c);
}

/* ---- The edit for the best alone ---- */

/* `edited` follows the extras, and holds all that is worth keeping of the bulk. Its members join the extras, and the
 * others become the new bulk. Their values are still floats. */
OUT_OF_LINE void part_members_from_others(candidates *c, list edited, double low) {
    pool_storage own = c->scratch->candidates;
    list extras = c->pool.extras;
    int32_t length = 0;
    edited = list_filter(edited, at_least(low), edited);
    for (int32_t first = 0; first < edited.count; first += 64) {
        list chunk = list_part(edited, first, 64);
        uint64_t members = members_among(c, chunk.ids, chunk.count), all = UINT64_MAX >> (64 - chunk.count);
        for (uint64_t left = all & ~members; left; left &= left - 1, length++)
            own.logits[length] = (float)chunk.values[lowest_set_bit(left)],
            own.ids[length] = chunk.ids[lowest_set_bit(left)];
        for (; members; members &= members - 1)
            list_append(&extras, chunk.values[lowest_set_bit(members)], chunk.ids[lowest_set_bit(members)]);
    }
    c->pool.extras = list_filter(extras, at_least(low), extras);
    pool_set_bulk(&c->pool, own, length);
    candidates_narrowed(c);
}

/* These two give the candidates from `floor` up, with the edit applied; the second gives the other extras too.
 * False if they are too many. */
HOT static bool see_few(const candidates *c, double floor, list *seen) {
    *seen = scratch_short_list(c->scratch);
    pool part = c->pool;
    part.extras.count = 0;
    if (!pool_pick(&part, floor, seen)) return false;
    apply_deferred_to(c, *seen);
    return c->pool.extras.count == 0 || pool_pick(&(pool){.extras = c->pool.extras}, floor, seen);
}

OUT_OF_LINE bool see_many(const candidates *c, double floor, list *seen) {
    int32_t too_many = SPARSE_BULK + c->deferred.edit.size;
    list edited = pool_gather_after_extras(&c->pool, &c->pool.bulk, floor, too_many, scratch_floats(c->scratch));
    if (edited.count >= too_many) return false;
    apply_deferred_to(c, edited);
    *seen = c->pool.extras, seen->count += edited.count;
    return true;
}

/* False if so much of the row must be looked at that the whole edit is cheaper. */
HOT static bool shortlist(candidates *c, int32_t k, double depth) {
    int32_t wanted = k + k / 2;
    double floor = min_double(k == 1 ? DBL_MAX : floor_of_bulk(c, wanted), c->softmax.top - depth);
    for (;;) {
        if (floor <= LOWEST_LOGIT) floor = -DBL_MAX;
        list seen;
        if (!(wanted <= SHORT_LIST && see_few(c, floor, &seen)) && !see_many(c, floor, &seen)) return false;

        /* What these tokens prove: the sampler keeps nothing below `needed`. */
        double top = list_highest(seen), needed = top - depth;
        if (k > 1) {
            bool enough = list_count(seen, at_least(floor), k) >= k;
            needed = min_double(needed, enough ? floor : floor_of_list(c, seen, top, k));
        }
        if (needed >= floor || floor == -DBL_MAX) {
            list few = scratch_short_list(c->scratch);
            c->phase = INDEXED;
            if (pool_pick(&(pool){.extras = seen}, needed, &few))
                candidates_become(c, few);
            else
                part_members_from_others(c, list_part(seen, c->pool.extras.count, NO_LIMIT), needed);
            return true;
        }
        /* Going down to `needed` is sure to do, but after a harsh penalty that is far deeper than the next best. */
        wanted = min_int(3 * max_int(max_int(wanted, seen.count - c->pool.extras.count), 8), PS_MAX_WIDTH);
        floor = max_double(needed, min_double(floor, floor_of_bulk(c, wanted)));
    }
}

HOT void candidates_shortlist(candidates *c, int32_t k, double depth) {
    ASSERT(k >= 1 && depth >= 0);
    if (c->phase != DEFERRING || k > SPARSE_BULK) {
        candidates_end_edits(c);
        return;
    }
    candidates_index_edited(c);
    if (!candidates_status(c) && pool_has_bulk(&c->pool) && !shortlist(c, k, depth)) {
        apply_deferred(c);
        candidates_index_edited(c);
    }
    c->phase = INDEXED;
}

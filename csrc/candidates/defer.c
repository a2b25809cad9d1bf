/* Editing a large set of tokens, such as all that a long history holds. An edit that only lowers is put off, in the
 * hope that shortlist.c can spare most of it. This file does it in full. */
#include "candidates/internal.h"

HOT_IN(penalties) uint64_t members_among(const candidates *c, const int32_t *ids, int32_t count) {
    return c->deferred.edit.select(c->deferred.edit.context, ids, min_int(count, 64));
}

uint64_t *mark_members(const candidates *c, int32_t end) {
    uint64_t *marks = memset(scratch_marks(c->scratch), 0, (size_t)end / 8);
    c->deferred.edit.mark(c->deferred.edit.context, marks, end);
    return marks;
}

void apply_deferred_from(candidates *c, int32_t first) {
    for (; first < c->pool.extras.count; first += LIST_CHUNK)
        c->deferred.edit.apply(c->deferred.edit.context, c->deferred.how, list_part(c->pool.extras, first, LIST_CHUNK),
                               true);
}

HOT_IN(penalties) void apply_deferred_to(const candidates *c, list tokens) {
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

static void take_members_one_by_one(candidates *c, const uint64_t *marks, int32_t first_word, int32_t end_word) {
    int32_t ids[LIST_CHUNK + 64], count = 0, first = c->pool.extras.count;
    for (int32_t w = first_word; w < end_word; w++) {
        for (uint64_t word = marks[w]; word; word &= word - 1) ids[count++] = 64 * w + lowest_set_bit(word);
        if (count >= LIST_CHUNK) candidates_take(c, ids, count), count = 0;
    }
    candidates_take(c, ids, count);
    apply_deferred_from(c, first);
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
        list taken = pool_gather_after_extras(&c->pool, &members, -DBL_MAX, NO_LIMIT, scratch_floats(c->scratch));
        /* A gather leaves out masked logits and NaN. Those stay in the bulk, where the index will find a NaN. */
        if (taken.count == marked)
            for (int32_t w = first_word; w < end_word; w++) mask[w] &= ~marks[w];
        else
            for (int32_t i = 0; i < taken.count; i++) mask[taken.ids[i] / 64] &= ~(UINT64_C(1) << taken.ids[i] % 64);
        c->pool.extras.count += taken.count;
        apply_deferred_from(c, c->pool.extras.count - taken.count);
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
    apply_deferred_from(c, first_extra);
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
    uint64_t *marks = mark_members(c, end);
    if (bulk->ids || edit->size < 8 * blocks)
        take_members_one_by_one(c, marks, first_word, end / 64);
    else
        take_members_by_block(c, marks);
}

HOT_IN(penalties) void candidates_edit_set(candidates *c, const set_edit *edit) {
    if (edit->size == 0) return;
    if (c->phase == DEFERRING) apply_deferred(c);
    c->phase = DEFERRING, c->deferred.edit = *edit, c->deferred.how = c->softmax;
    apply_deferred_to(c, c->pool.extras);
    if (!edit->only_lowers || !pool_has_bulk(&c->pool)) apply_deferred(c);
    candidates_check(c);
}

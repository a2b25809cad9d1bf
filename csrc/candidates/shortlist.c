/* Giving a deferred edit only to the tokens that can matter to a sampler which keeps the best.
 *
 * The edit only lowers, so the row's own logits are upper bounds. Take the tokens above some floor, and edit those: if
 * enough of them are still above it, no other can be among the best. If not, lower the floor. Every way through this
 * file leaves the sampler the same tokens in the same parts, so the choice of way changes no bit of its result. */
#include "candidates/internal.h"

/* Each round looks at about this many times as many tokens. Beyond MANY, a pass over the row is cheaper than a round.
 */
enum { WIDENING = 3, MANY = 2048 };
/* A set this large holds most of the likely tokens, as the tokens of a long text do. */
enum { LARGE_SET = 4096 };
/* In logits. Going MILD deeper than is needed costs less than another round. A HARSH edit sinks its members out of the
 * first few rounds. */
#define MILD 1.0
#define HARSH 4.0

static int32_t widened(int32_t wanted, int32_t seen) {
    return min_int(WIDENING * max_int(max_int(wanted, seen), 8), PS_MAX_WIDTH);
}

static double ceiling_of(const candidates *c, double value) {
    return c->deferred.edit.ceiling(c->deferred.edit.context, c->deferred.how, value);
}

/* No member below the result can reach `value` once edited. The edit's drop changes slowly with the value, so two steps
 * come close to the best such bound; whether they gave one at all is then checked. */
static double least_before_edit(const candidates *c, double value) {
    double guess = value;
    for (int step = 0; step < 2; step++) guess = value + (guess - ceiling_of(c, guess));
    guess -= (guess - value) / 64;
    return guess > value && ceiling_of(c, guess) < value ? guess : value;
}

/* ---- Members and others together ---- */

/* `edited` follows the extras, and holds all that is worth keeping of the bulk. Its members join the extras, and the
 * others become the new bulk. The others' values are still the row's floats. */
OUT_OF_LINE void part_members_from_others(candidates *c, list edited, double low) {
    pool_storage own = c->scratch->candidates;
    list extras = c->pool.extras;
    int32_t length = 0;
    edited = list_filter(edited, at_least(low), edited);
    for (int32_t first = 0; first < edited.count; first += 64) {
        list chunk = list_part(edited, first, 64);
        uint64_t members = members_among(c, chunk.ids, chunk.count), all = UINT64_MAX >> (64 - chunk.count);
        for (uint64_t others = all & ~members; others; others &= others - 1, length++) {
            int i = lowest_set_bit(others);
            own.logits[length] = (float)chunk.values[i], own.ids[length] = chunk.ids[i];
        }
        for (; members; members &= members - 1)
            list_append(&extras, chunk.values[lowest_set_bit(members)], chunk.ids[lowest_set_bit(members)]);
    }
    c->pool.extras = list_filter(extras, at_least(low), extras);
    pool_set_bulk(&c->pool, own, length);
    candidates_narrowed(c);
}

/* These two give the candidates from `floor` up, with the edit applied; the second gives the other extras too.
 * False if they are too many. */
HOT_IN(penalties) static bool see_few(const candidates *c, double floor, list *seen) {
    *seen = scratch_short_list(c->scratch);
    pool part = c->pool;
    part.extras.count = 0;
    if (!pool_pick(&part, floor, seen)) return false;
    apply_deferred_to(c, *seen);
    return c->pool.extras.count == 0 || pool_pick(&(pool){.extras = c->pool.extras}, floor, seen);
}

HOT_IN(penalties) OUT_OF_LINE bool see_many(const candidates *c, double floor, int32_t too_many, list *seen) {
    list edited = pool_gather_after_extras(&c->pool, &c->pool.bulk, floor, too_many, scratch_floats(c->scratch));
    if (edited.count >= too_many) return false;
    apply_deferred_to(c, edited);
    *seen = c->pool.extras, seen->count += edited.count;
    return true;
}

static bool covers_much_of_row(const candidates *c) { return c->deferred.edit.size > c->pool.bulk_length / 5 * 2; }

/* A guess at how far down the sampler will reach. */
HOT_IN(penalties) static double first_floor(const candidates *c, int32_t k, int32_t wanted, double depth) {
    double top = c->softmax.top, floor = k == 1 ? DBL_MAX : floor_of_bulk(c, &c->pool, wanted);
    if (c->deferred.edit.size >= LARGE_SET) {
        prefetch_code(kernels_for(&c->pool.bulk)->gather_code);
        double mild = MILD * c->deferred.how.temperature;
        if (k == 1) top = max_double(ceiling_of(c, top), top - 2 * mild);
        if (k > 1 && covers_much_of_row(c)) floor -= clamp(floor - ceiling_of(c, floor) - mild / 2, 0, 2 * mild);
    }
    return min_double(floor, top - depth);
}

/* A value that at least k of these reach. `floor` will do if it is one, unless a higher one could leave a short list.
 */
HOT_IN(penalties) static double floor_of_seen(const candidates *c, list seen, double top, double floor, int32_t k) {
    int32_t reaching = list_count(seen, at_least(floor), max_int(k, SHORT_LIST));
    if (reaching < k) return floor_of_list(c, seen, top, k);
    return reaching > SHORT_LIST && k <= SHORT_LIST ? max_double(floor, floor_of_list(c, seen, top, k)) : floor;
}

/* False if too much of the row would have to be looked at. */
HOT_IN(penalties) static bool shortlist(candidates *c, int32_t k, double depth) {
    int32_t wanted = k + k / 2;
    double floor = first_floor(c, k, wanted, depth), mild = MILD * c->deferred.how.temperature;
    for (;;) {
        if (floor <= LOWEST_LOGIT) floor = -DBL_MAX;
        list seen;
        if (!(wanted <= SHORT_LIST && see_few(c, floor, &seen)) && !see_many(c, floor, MANY + 4 * k, &seen))
            return false;

        /* What these tokens prove: the sampler keeps nothing below `needed`. */
        double top = list_highest(seen), needed = top - depth;
        if (k > 1) needed = min_double(needed, floor_of_seen(c, seen, top, floor, k));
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
        wanted = widened(wanted, seen.count - c->pool.extras.count);
        double next = floor - needed <= mild ? needed : min_double(floor, floor_of_bulk(c, &c->pool, wanted));
        if (next - needed <= mild) next = needed;
        bool sinks_all = wanted > SHORT_LIST && ceiling_of(c, c->pool.bulk_top) < next;
        if (next > needed && (sinks_all || wanted > MANY + 4 * k)) return false;
        floor = next;
    }
}

/* ---- Members apart ---- */

/* The sampler keeps nothing below this, whichever members have yet to join the candidates. */
static double lowest_kept(candidates *c, int32_t k, double depth) {
    c->softmax.top = top_of(&c->pool);
    return max_double(min_double(c->softmax.top - depth, candidates_floor(c, k)), -DBL_MAX);
}

/* For a harsh edit of all the likely tokens. The members leave the bulk, which is indexed again and is then exact.
 * The rounds concern only the members, and end once even the mildest edit would sink any that has not been seen. */
OUT_OF_LINE void shortlist_apart(candidates *c, int32_t k, double depth) {
    pool members = c->pool;
    row *left = &members.bulk;
    uint64_t *marks = mark_members(c, left->end_block * BLOCK), *mask = (uint64_t *)candidates_own_mask(c);
    for (int32_t w = left->first_block * BLOCK_WORDS; w < left->end_block * BLOCK_WORDS; w++)
        marks[w] &= mask[w], mask[w] &= ~marks[w];
    left->mask = (const uint16_t *)marks;
    left->peaks = memcpy(scratch_old_peaks(c->scratch), left->peaks, (size_t)left->end_block * LANES * sizeof(float));
    prefetch_code(kernels_for(left)->find_code), prefetch_code(kernels_for(left)->gather_code);
    index_bulk(c);

    double floor = DBL_MAX, needed = lowest_kept(c, k, depth), lowest_member = least_before_edit(c, needed);
    for (int32_t wanted = max_int(k, SHORT_LIST); floor > lowest_member;) {
        floor = max_double(lowest_member, min_double(floor, floor_of_bulk(c, &members, wanted)));
        int32_t seen = pool_gather_after_extras(&members, left, floor, NO_LIMIT, scratch_floats(c->scratch)).count;
        c->pool.extras.count = members.extras.count + seen;
        apply_deferred_from(c, members.extras.count);
        if (floor == lowest_member && seen < k) break; /* too few to be worth a new floor */
        needed = max_double(needed, lowest_kept(c, k, depth)), lowest_member = least_before_edit(c, needed);
        wanted = widened(wanted, seen);
    }
    c->softmax.top = top_of(&c->pool);
    c->phase = INDEXED;
    candidates_keep_from(c, needed);
}

/* The ways leave different numbers of extras, so whether those crowd out the bulk must not show in the result. It does
 * not if that is a short list, or if `depth` alone decides, which every way meets exactly. */
static bool crowding_may_show(const candidates *c, int32_t k, double depth) {
    if (k <= (depth > 0 ? 1 : SHORT_LIST)) return false;
    return k > SPARSE_BULK || !candidates_more_than(c, 2 * (c->deferred.edit.size + c->pool.extras.count));
}

/* The edit sinks so many of the best tokens so far that the first round would fail. */
static bool sinks_most(const candidates *c, int32_t k) {
    if (k < 16 || !covers_much_of_row(c) || c->pool.bulk.ids) return false;
    return ceiling_of(c, c->pool.bulk_top) < c->pool.bulk_top - HARSH * c->deferred.how.temperature;
}

HOT_IN(penalties) void candidates_shortlist(candidates *c, int32_t k, double depth) {
    ASSERT(k >= 1 && depth >= 0);
    if (c->phase == DEFERRING) candidates_index_edited(c);
    if (c->phase != DEFERRING || (!candidates_status(c) && crowding_may_show(c, k, depth))) {
        candidates_end_edits(c);
        return;
    }
    if (!candidates_status(c) && pool_has_bulk(&c->pool) && (sinks_most(c, k) || !shortlist(c, k, depth))) {
        if (c->pool.bulk.ids)
            apply_deferred(c), candidates_index_edited(c);
        else
            shortlist_apart(c, k, depth);
    }
    c->phase = INDEXED;
    if (depth == 0 && extras_crowd_out_bulk(c)) candidates_absorb(c);
}

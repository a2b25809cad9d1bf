/* The draw. In an order by value it is a selection; in id order it walks the masses of the blocks. */
#include "candidates/internal.h"

/* The lowest id that belongs to a later block than `b`. */
static int32_t id_after_block(const row *bulk, int32_t b) {
    return b + 1 == bulk->end_block ? INT32_MAX : bulk->ids ? bulk->ids[(b + 1) * BLOCK] : (b + 1) * BLOCK;
}

OUT_OF_LINE list merge_by_id(const float *logits, const int32_t *ids, int32_t count, list extras, list merged) {
    for (int32_t i = 0, e = 0; i < count || e < extras.count;) {
        if (e == extras.count || (i < count && ids[i] < extras.ids[e]))
            list_append(&merged, logits[i], ids[i]), i++;
        else
            list_append(&merged, extras.values[e], extras.ids[e]), e++;
    }
    return merged;
}

/* The block that a draw lands in, the extras among its ids, and the mass to pass from its start. */
typedef struct {
    int32_t block;
    list extras;
    double target;
} landing;

HOT_IN(sums) static place draw_in_block(candidates *c, landing at) {
    list extras = at.extras;
    float logits[BLOCK];
    int32_t ids[BLOCK];
    row block = c->pool.bulk;
    block.first_block = at.block, block.end_block = at.block + 1;
    int32_t count = kernels_for(&block)->pick(&block, LOWEST_LOGIT, BLOCK, logits, ids);

    /* With no extras they stay on the stack, which is likelier than the scratch to be in the cache. */
    double values[BLOCK];
    list merged = {values, ids, count};
    if (extras.count == 0)
        for (size_t i = 0; i < whole_groups(count); i++) values[i] = logits[i];
    else
        merged = merge_by_id(logits, ids, count, extras, scratch_list(c->scratch, count + extras.count));
    if (c->phase != RESHAPING) return list_walk(merged, c->softmax, at.target);
    reshape_list(&c->reshaping, merged);
    return list_walk(merged, (softmax){c->reshaping.top, 1}, at.target);
}

/* The whole mass. It sorts the extras, and leaves each block's part and each extra's weight in the scratch. */
HOT_IN(sums) static double weigh_parts(candidates *c) {
    list extras = c->pool.extras;
    if (extras.count) list_sort(extras, c->order, scratch_sort_space(c->scratch));
    double *extra_weights = scratch_weights(c->scratch);
    if (c->phase == RESHAPING) return c->reshaping.bulk_mass + weigh_reshaped(&c->reshaping, extras, extra_weights);
    double mass = 0;
    for (int32_t first = 0; first < extras.count; first += LIST_CHUNK)
        mass += list_weights(list_part(extras, first, LIST_CHUNK), c->softmax, extra_weights + first);
    return c->known.mass = pool_weigh_bulk(&c->pool, c->softmax, c->scratch->block_masses) + mass;
}

/* If rounding leaves the target out of reach, the last block with any mass answers. */
HOT_IN(sums) static landing walk_parts(const candidates *c, double target) {
    const row *bulk = &c->pool.bulk;
    const double *extra_weights = scratch_weights(c->scratch);
    list extras = c->pool.extras;
    landing at = {bulk->first_block, list_part(extras, 0, 0), target};
    double running = 0;
    for (int32_t b = bulk->first_block, e = 0; b < bulk->end_block && running <= target; b++) {
        double mass = c->scratch->block_masses[b];
        int32_t first_extra = e, end = id_after_block(bulk, b);
        while (e < extras.count && extras.ids[e] < end) mass += extra_weights[e++];
        if (mass > 0) at = (landing){b, list_part(extras, first_extra, e - first_extra), target - running};
        running += mass;
    }
    return at;
}

HOT_IN(sums) OUT_OF_LINE place draw_by_id(candidates *c, double u) {
    return draw_in_block(c, walk_parts(c, u * weigh_parts(c)));
}

int32_t draw_by_id_if_sure(candidates *c, double u, double doubt) {
    require_indexed(c);
    if (u < doubt || u > 1 - doubt) return -1;
    double mass = weigh_parts(c);
    landing low = walk_parts(c, (u - doubt) * mass), high = walk_parts(c, (u + doubt) * mass);
    int32_t id = draw_in_block(c, low).id;
    return id == draw_in_block(c, high).id ? id : -1;
}

HOT place candidates_draw(candidates *c, double u) {
    if (c->form == LISTED && c->pool.extras.count == 1) return list_place(c->pool.extras, 0);
    if (c->phase != RESHAPING) candidates_settle(c);
    if (c->order.kind == BY_ID) {
        if (pool_has_bulk(&c->pool)) return draw_by_id(c, u);
        if (c->form != LISTED) candidates_list(c);
    }
    return candidates_reaching(c, u * candidates_mass(c));
}

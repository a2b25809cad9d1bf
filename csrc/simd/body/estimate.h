/* The kernel that estimates penalised logits. penalise_kernel gives the exact ones. */

/* A penalised logit's gap to the row's top is written as a sum of terms none of which is positive. Nothing cancels, so
 * each rounding is a part in 2^24 of the gap, however large the logit itself is. */
ALWAYS_INLINE vec repeat_gap(vec x, rough_penalty how) {
    vec zero = v_splat(0), top = v_splat(how.top);
    vec above = v_mul(v_sub(v_max(x, zero), v_max(top, zero)), v_splat(how.above_zero));
    vec below = v_mul(v_sub(v_min(x, zero), v_min(top, zero)), v_splat(how.below_zero));
    return v_add(v_add(above, below), v_splat(how.at_top));
}

ALWAYS_INLINE vec cost_of_uses(vec uses, rough_penalty how) {
    vec first = v_min(uses, v_splat(1));
    return v_add(v_mul(first, v_splat(how.first_use)), v_mul(v_sub(uses, first), v_splat(how.later_use)));
}

ALWAYS_INLINE float estimate_block(format f, const row *r, int32_t b, const rough_penalty *amounts,
                                   const penalised_block *tokens, float *gaps, float *peaks) {
    const rough_penalty how = *amounts;
    penalised_block who = *tokens;
    block from = block_at(f, r, b);
    vec peak = v_splat(-INFINITY);
    ROLLED
    for (int i = 0; i < BLOCK_VECTORS; i++) {
        vec x = load(from, i), penalised = repeat_gap(x, how);
        if (who.uses) {
            penalised = v_sub(penalised, cost_of_uses(v_expand(who.counted[i], who.uses), how));
            who.uses += count_set_bits(who.counted[i]);
        }
        vec gap = v_select_bits(who.members + i, penalised, v_sub(x, v_splat(how.top)));
        /* The upper bound holds anyway, unless the row has changed since its top was found. */
        gap = v_select(within(x, LOWEST_LOGIT, how.top), gap, v_splat(-INFINITY));
        v_store(gaps + b * BLOCK + i * LANES, gap);
        peak = v_max(peak, gap);
    }
    v_store(peaks + b * LANES, peak);
    return highest_lane(peak);
}

/* The kernels that find logits: they only compare, so they are exact. */

/* Instruction sets disagree on the maximum of a NaN, but all carry it through a sum. So the sum finds NaN, and the
 * peaks find +inf. A sum that overflows is only a false alarm. */
typedef struct {
    vec peak, sum;
} block_summary;

ALWAYS_INLINE vec raise_peak(block from, int vector, vec peak, vec x) {
    return from.format.masked ? v_max_bits(from.mask + vector, peak, x) : v_max(peak, x);
}

/* The sum ignores the mask, which saves a step. A masked NaN then only costs a second look. */
ALWAYS_INLINE block_summary summarise_floats(block from) {
    vec odd_peak = v_splat(-INFINITY), even_peak = odd_peak, sum = v_splat(0);
    UNROLLED
    for (int i = BLOCK_VECTORS - 2; i >= 0; i -= 2) {
        vec odd = load(unmasked(from), i + 1), even = load(unmasked(from), i);
        odd_peak = raise_peak(from, i + 1, odd_peak, odd), even_peak = raise_peak(from, i, even_peak, even);
        sum = v_carry_nan(sum, even, odd);
    }
    return (block_summary){v_max(even_peak, odd_peak), sum};
}

/* Converting 16-bit floats costs more than comparing them, so they are compared as integers. Floats are a sign and a
 * magnitude: positive ones order as signed integers do, and if all are negative, the highest has the least bits.
 * A NaN has a greater magnitude than any number, so it is the signed maximum if positive, and else the unsigned. */
ALWAYS_INLINE block_summary summarise_halves(block from) {
    uint16_t ends[2 * LANES];
    VECTORISED
    for (int lane = 0; lane < LANES; lane++) {
        int16_t signed_max = INT16_MIN;
        uint16_t unsigned_min = UINT16_MAX, unsigned_max = 0;
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            uint16_t bits;
            memcpy(&bits, from.logits + (size_t)(i * LANES + lane) * sizeof bits, sizeof bits);
            signed_max = (int16_t)bits > signed_max ? (int16_t)bits : signed_max;
            unsigned_min = bits < unsigned_min ? bits : unsigned_min;
            unsigned_max = bits > unsigned_max ? bits : unsigned_max;
        }
        ends[lane] = signed_max >= 0 ? (uint16_t)signed_max : unsigned_min;
        ends[LANES + lane] = unsigned_max;
    }
    from.logits = (const char *)ends;
    return (block_summary){load(from, 0), v_add(load(from, 0), load(from, 1))};
}

ALWAYS_INLINE float index_row(format f, const row *source, float *peaks, bool *suspect) {
    const row r = *source;
    vec top = v_splat(-INFINITY), sum = v_splat(0);
    /* Stores that miss the cache are served one after another, and prefetches all at once. */
    prefetch(peaks + r.first_block * LANES, (size_t)(r.end_block - r.first_block) * sizeof(vec));
    /* Backwards: the end of the row was written last and is still in cache, and likely tokens, which are read again,
     * have low ids. */
    for (int32_t b = r.end_block - 1; b >= r.first_block; b--) {
        block from = block_at(f, &r, b);
        block_summary summary = f.dtype == PS_FLOAT32 || f.masked ? summarise_floats(from) : summarise_halves(from);
        v_store(peaks + b * LANES, summary.peak);
        top = v_max(top, summary.peak);
        sum = v_add(sum, summary.sum);
    }
    *suspect = v_count(v_at_least(v_splat(FLT_MAX), v_add(sum, top))) != LANES;
    return highest_lane(top);
}

static int32_t cells_reaching(const float *cells, int32_t vectors, float low) {
    int32_t count = 0;
    for (int32_t i = 0; i < vectors; i++) count += v_count(v_at_least(v_load(cells + i * LANES), v_splat(low)));
    return count;
}

/* If the maxima of k disjoint slices reach a logit, so do k logits. So the peaks are folded into a few slices, and
 * bisection finds a logit that just over k of those reach. `low` is such a logit at every step, so it may stop
 * anywhere. */
HOT_IN(KERNEL_GROUP(short)) static float floor_kernel(const row *r, float top, int32_t k, float *spare) {
    const float *cells = r->peaks + r->first_block * LANES;
    int32_t blocks = r->end_block - r->first_block, vectors = min_int(blocks, floor_vectors(k));
    /* A slice is one lane of every `vectors`-th block. They interleave because likely ids cluster. */
    vec least = v_splat(top);
    for (int32_t i = 0; i < vectors; i++) {
        vec peak = v_load(cells + i * LANES);
        for (int32_t b = i + vectors; b < blocks; b += vectors) peak = v_max(peak, v_load(cells + b * LANES));
        v_store(spare + i * LANES, peak);
        least = v_select(within(peak, LOWEST_LOGIT, INFINITY), v_min(least, peak), least);
    }
    int32_t reached = cells_reaching(spare, vectors, LOWEST_LOGIT);
    if (reached < k) return LOWEST_LOGIT;

    float low = lowest_lane(least), high = top;
    for (int step = 0; step < 16 && reached > k + k / 8 && low < high; step++) {
        float middle = low + (high - low) / 2;
        int32_t count = cells_reaching(spare, vectors, middle);
        if (count >= k)
            low = middle, reached = count;
        else
            high = middle;
    }
    return low > LOWEST_LOGIT ? low : LOWEST_LOGIT;
}

ALWAYS_INLINE int32_t count_row(format f, const row *r, float low, float high, int32_t limit) {
    int32_t count = 0;
    for (int32_t b = r->first_block; b < r->end_block && count <= limit; b++) {
        if (!may_reach(r, b, low)) continue;
        block from = block_at(f, r, b);
        UNROLLED
        for (int i = 0; i < BLOCK_VECTORS; i++) count += v_count(within(load(from, i), low, high));
    }
    return count;
}

ALWAYS_INLINE unsigned bits_in_band(block from, int vector, float_band keep) {
    vec x = load(unmasked(from), vector);
    unsigned bits = v_bits(within(x, keep.low, keep.high)) & (from.format.masked ? from.mask[vector] : 0xffffu);
    return keep.hole_low <= keep.hole_high ? bits & ~v_bits(within(x, keep.hole_low, keep.hole_high)) : bits;
}

ALWAYS_INLINE int32_t copy_lanes(const row *r, block from, int vector, int32_t first, unsigned bits, float *logits,
                                 int32_t *ids) {
    int32_t position = first + vector * LANES;
    return v_compress(bits, load(unmasked(from), vector), r->ids ? r->ids + position : NULL, position, logits, ids);
}

/* A bit for each of the 64 blocks from `first` on, and for each vector of a block. Hits are rare and fall anywhere, so
 * a branch on each would be mispredicted. Visiting a word's set bits costs one misprediction for all of them. */
ALWAYS_INLINE uint64_t blocks_reaching(const row *r, int32_t first, float low) {
    uint64_t blocks = 0;
    for (int32_t b = min_int(first + 64, r->end_block) - 1; b >= first; b--) blocks = 2 * blocks + may_reach(r, b, low);
    return blocks;
}

ALWAYS_INLINE unsigned vectors_reaching(block from, float low) {
    unsigned vectors = 0;
    UNROLLED
    for (int i = BLOCK_VECTORS - 1; i >= 0; i--) vectors = 2 * vectors + v_any(v_at_least(load(from, i), v_splat(low)));
    return vectors;
}

ALWAYS_INLINE int32_t pick_row(format f, const row *source, float low, int32_t room, float *logits, int32_t *ids) {
    const row r = *source;
    int32_t count = 0;
    for (int32_t first = r.first_block; first < r.end_block; first += 64) {
        for (uint64_t blocks = blocks_reaching(&r, first, low); blocks; blocks &= blocks - 1) {
            int32_t b = first + lowest_set_bit(blocks);
            block from = block_at(f, &r, b);
            for (unsigned vectors = vectors_reaching(from, low); vectors; vectors &= vectors - 1) {
                int i = lowest_set_bit(vectors);
                unsigned bits = bits_in_band(from, i, (float_band){low, FLT_MAX, 1, 0});
                count += copy_lanes(&r, from, i, b * BLOCK, bits, logits + count, ids + count);
                if (count > room) return count;
            }
        }
    }
    return count;
}

ALWAYS_INLINE int32_t gather_few(const row *r, block from, int32_t first, float_band keep, float *logits,
                                 int32_t *ids) {
    int32_t count = 0;
    for (unsigned vectors = vectors_reaching(from, keep.low); vectors; vectors &= vectors - 1) {
        int i = lowest_set_bit(vectors);
        count += copy_lanes(r, from, i, first, bits_in_band(from, i, keep), logits + count, ids + count);
    }
    return count;
}

/* Where a store goes depends on all the comparisons before it, and on many servers a load waits until every earlier
 * store's address is known. So eight vectors are compared before any is stored. */
ALWAYS_INLINE int32_t gather_many(const row *r, block from, int32_t first, float_band keep, float *logits,
                                  int32_t *ids) {
    int32_t count = 0;
    for (int half = 0; half < BLOCK_VECTORS; half += 8) {
        unsigned bits[8];
        UNROLLED
        for (int i = 0; i < 8; i++) bits[i] = bits_in_band(from, half + i, keep);
        UNROLLED
        for (int i = 0; i < 8; i++) count += copy_lanes(r, from, half + i, first, bits[i], logits + count, ids + count);
    }
    return count;
}

ALWAYS_INLINE int32_t gather_row(format f, const row *source, float_band keep, int32_t enough, float *logits,
                                 int32_t *ids) {
    const row r = *source;
    int32_t count = 0;
    for (int32_t first = r.first_block; first < r.end_block; first += 64) {
        for (uint64_t blocks = blocks_reaching(&r, first, keep.low); blocks; blocks &= blocks - 1) {
            int32_t b = first + lowest_set_bit(blocks);
            block from = block_at(f, &r, b);
            /* With few cells in reach, most of the block's vectors have nothing to store. */
            if (r.peaks && v_count(v_at_least(v_load(r.peaks + b * LANES), v_splat(keep.low))) <= 6)
                count += gather_few(&r, from, b * BLOCK, keep, logits + count, ids + count);
            else
                count += gather_many(&r, from, b * BLOCK, keep, logits + count, ids + count);
            /* Ties are ranked by id and the row is read in id order, so a later tie cannot be among the best. */
            if (count >= enough) keep.low = float_above(keep.low), enough = INT32_MAX;
        }
    }
    return count;
}

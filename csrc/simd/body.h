/* The kernels, written once. Each instruction set's file defines the vector layer (see portable.c), then
 * KERNEL_TABLE and KERNEL_NAME, and includes this. Every sum is taken in the order written. */

#if defined(__GNUC__) && !defined(KEEP_LOOPS_ROLLED)
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define UNROLLED
#endif

typedef struct {
    ps_dtype dtype;
    bool masked;
} format;

/* Compiles a kernel once for each format, so that its inner loop holds no test of it. */
#define WITH_MASKING(kernel, dtype, r, ...)                                                                            \
    ((r)->mask ? kernel((format){dtype, true}, r, __VA_ARGS__) : kernel((format){dtype, false}, r, __VA_ARGS__))
#define WITH_FORMAT(kernel, r, ...)                                                                                    \
    ((r)->dtype == PS_FLOAT32   ? WITH_MASKING(kernel, PS_FLOAT32, r, __VA_ARGS__)                                     \
     : (r)->dtype == PS_FLOAT16 ? WITH_MASKING(kernel, PS_FLOAT16, r, __VA_ARGS__)                                     \
                                : WITH_MASKING(kernel, PS_BFLOAT16, r, __VA_ARGS__))

typedef struct {
    format format;
    const char *logits;
    const uint16_t *mask;
} block;

ALWAYS_INLINE block block_at(format f, const row *r, int32_t b) {
    return (block){f, b < r->full_blocks ? r->logits + (size_t)b * BLOCK * logit_size(f.dtype) : r->tail,
                   f.masked ? r->mask + b * BLOCK_VECTORS : NULL};
}

ALWAYS_INLINE vec load(block from, int vector) {
    ps_dtype dtype = from.format.dtype;
    const char *at = from.logits + (size_t)vector * LANES * logit_size(dtype);
    vec x = dtype == PS_FLOAT32 ? v_load(at) : dtype == PS_FLOAT16 ? v_load_float16(at) : v_load_bfloat16(at);
    return from.format.masked ? v_select_bits(from.mask + vector, x, v_splat(-INFINITY)) : x;
}

ALWAYS_INLINE lanes within(vec x, float low, float high) {
    return v_both(v_at_least(x, v_splat(low)), v_at_least(v_splat(high), x));
}

ALWAYS_INLINE bool may_reach(const row *r, int32_t b, float low) {
    return !r->peaks || v_bits(v_at_least(v_load(r->peaks + b * LANES), v_splat(low)));
}

ALWAYS_INLINE float highest_lane(vec x) {
    float lane[LANES];
    v_store(lane, x);
    for (int half = LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) lane[i] = lane[i] > lane[i + half] ? lane[i] : lane[i + half];
    return lane[0];
}

ALWAYS_INLINE float lowest_lane(vec x) { return -highest_lane(v_sub(v_splat(0), x)); }

/* ---- Finding logits ---- */

ALWAYS_INLINE float index_row(format f, const row *source, float *peaks, bool *suspect) {
    const row r = *source;
    vec top = v_splat(-INFINITY), sum = v_splat(0);
    for (int32_t b = r.first_block; b < r.end_block; b++) {
        block from = block_at(f, &r, b);
        vec peak = v_splat(-INFINITY), block_sum = v_splat(0);
        UNROLLED
        for (int i = 0; i < BLOCK_VECTORS; i += 2) {
            vec even = load(from, i), odd = load(from, i + 1);
            peak = v_max(peak, v_max(even, odd));
            block_sum = v_add(block_sum, v_add(even, odd));
        }
        v_store(peaks + b * LANES, peak);
        top = v_max(top, peak);
        sum = v_add(sum, block_sum);
    }
    /* Instruction sets disagree on the maximum of a NaN, but all carry it through a sum. */
    *suspect = v_count(v_at_least(v_splat(FLT_MAX), sum)) != LANES;
    return highest_lane(top);
}

static int32_t cells_reaching(const float *cells, int32_t vectors, float low) {
    int32_t count = 0;
    for (int32_t i = 0; i < vectors; i++) count += v_count(v_at_least(v_load(cells + i * LANES), v_splat(low)));
    return count;
}

/* If k maxima of disjoint slices reach a logit, so do k logits. */
static float floor_kernel(const row *r, float top, int32_t k, float *spare) {
    if (k == 1) return top > LOWEST_LOGIT ? top : LOWEST_LOGIT;
    const float *cells = r->peaks + r->first_block * LANES;
    int32_t blocks = r->end_block - r->first_block, vectors = min_int(blocks, k / 4 + 2);
    /* Four slices for each logit wanted: two of the best rarely share one. They interleave, as likely ids cluster. */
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

ALWAYS_INLINE unsigned bits_in_band(vec x, float_band band) {
    unsigned bits = v_bits(within(x, band.low, band.high));
    return band.hole_low <= band.hole_high ? bits & ~v_bits(within(x, band.hole_low, band.hole_high)) : bits;
}

/* Blocks, then vectors, are marked in a word and visited by its set bits: a test of each would be mispredicted. */
ALWAYS_INLINE int32_t gather_row(format f, const row *source, float_band band, int32_t enough, float *logits,
                                 int32_t *ids) {
    const row r = *source;
    int32_t count = 0;
    for (int32_t first = r.first_block; first < r.end_block; first += 64) {
        uint64_t blocks = 0;
        for (int32_t b = min_int(first + 64, r.end_block) - 1; b >= first; b--)
            blocks = 2 * blocks + may_reach(&r, b, band.low);

        for (; blocks; blocks &= blocks - 1) {
            int32_t b = first + lowest_set_bit(blocks);
            block from = block_at(f, &r, b);
            unsigned vectors = 0;
            UNROLLED
            for (int i = BLOCK_VECTORS - 1; i >= 0; i--)
                vectors = 2 * vectors + (v_bits(v_at_least(load(from, i), v_splat(band.low))) != 0);

            for (; vectors; vectors &= vectors - 1) {
                int i = lowest_set_bit(vectors);
                int32_t position = b * BLOCK + i * LANES;
                vec x = load(from, i);
                count += v_compress(bits_in_band(x, band), x, r.ids ? r.ids + position : NULL, position, logits + count,
                                    ids + count);
            }
            if (count >= enough) band.low = float_above(band.low), enough = INT32_MAX;
        }
    }
    return count;
}

/* ---- Weighing them ---- */

/* 2^y within 1.5e-7, for y from -125 to 0; 0 in the other lanes. The fraction is a multiple of 2^-24, so each step
 * of the polynomial is exact in double, and the portable path can fuse it without the instruction. */
ALWAYS_INLINE vec power_of_two(lanes wanted, vec y) {
    vec whole = v_floor(y), fraction = v_sub(y, whole);
    vec p = v_fused(v_splat(0.00186712632f), fraction, v_splat(0.00901703816f));
    p = v_fused(p, fraction, v_splat(0.0557999089f));
    p = v_fused(p, fraction, v_splat(0.240164459f));
    p = v_fused(p, fraction, v_splat(0.693151295f));
    return v_scale(wanted, v_fused(p, fraction, v_splat(1)), whole);
}

ALWAYS_INLINE vec weights_of(vec x, weighing how) {
    return power_of_two(v_at_least(x, v_splat(how.low)), v_mul(v_sub(x, v_splat(how.top)), v_splat(how.scale)));
}

/* float32 sums stop at 16 terms, added in pairs; from there they are double. */
ALWAYS_INLINE double weigh_row(format f, const row *source, weighing how, double *block_masses) {
    const row r = *source;
    double mass = 0;
    for (int32_t b = r.first_block; b < r.end_block; b++) {
        block_masses[b] = 0;
        if (!may_reach(&r, b, how.low)) continue;
        block from = block_at(f, &r, b);
        vec sum = v_splat(0);
        UNROLLED
        for (int i = 0; i < BLOCK_VECTORS; i += 2)
            sum = v_add(sum, v_add(weights_of(load(from, i), how), weights_of(load(from, i + 1), how)));
        mass += block_masses[b] = v_sum(sum);
    }
    return mass;
}

ALWAYS_INLINE tally tally_row(format f, const row *source, weighing how) {
    const row r = *source;
    tally all = {0};
    for (int32_t b = r.first_block; b < r.end_block; b++) {
        if (!may_reach(&r, b, how.low)) continue;
        block from = block_at(f, &r, b);
        vec mass = v_splat(0), moment = v_splat(0);
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            vec x = load(from, i);
            lanes wanted = within(x, how.low, how.high);
            vec gap = v_select(wanted, v_sub(x, v_splat(how.top)), v_splat(0));
            vec weight = power_of_two(wanted, v_mul(gap, v_splat(how.scale)));
            mass = v_add(mass, weight);
            moment = v_add(moment, v_mul(weight, gap));
            all.count += v_count(wanted);
        }
        all.mass += v_sum(mass);
        all.moment += v_sum(moment);
    }
    return all;
}

/* In double throughout: the variance is a small difference of these sums. */
ALWAYS_INLINE spread spread_row(format f, const row *r, float top) {
    spread all = {0};
    double sums[LANES] = {0}, squares[LANES] = {0};
    vec least = v_splat(top);
    for (int32_t b = r->first_block; b < r->end_block; b++) {
        if (!may_reach(r, b, LOWEST_LOGIT)) continue;
        block from = block_at(f, r, b);
        float logits[BLOCK];
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            vec x = load(from, i);
            lanes alive = v_at_least(x, v_splat(LOWEST_LOGIT));
            x = v_select(alive, x, v_splat(top));
            all.count += v_count(alive);
            least = v_min(least, x);
            v_store(logits + i * LANES, x);
        }
        for (int i = 0; i < BLOCK; i += LANES)
            for (int lane = 0; lane < LANES; lane++) {
                double gap = (double)logits[i + lane] - top;
                sums[lane] += gap, squares[lane] += gap * gap;
            }
    }
    for (int lane = 0; lane < LANES; lane++) all.sum += sums[lane], all.squares += squares[lane];
    all.least = (double)lowest_lane(least) - top;
    return all;
}

/* ---- Lists: plain loops, which the compiler vectorises for this file's target ---- */

static double exponentials_kernel(const double *values, int32_t count, double top, double scale, double *weights) {
    for (int32_t i = 0; i < count; i++) weights[i] = exact_exp((values[i] - top) * scale);
    double sums[4] = {0};
    int32_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++) sums[lane] += weights[i + lane];
    for (; i < count; i++) sums[0] += weights[i];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static void count_below_kernel(const int32_t *restrict keys, int32_t count, int32_t *restrict below) {
    for (int32_t i = 0; i < count; i++) {
        int32_t lower = 0, padded = (count + LANES - 1) / LANES * LANES;
        for (int32_t j = 0; j < padded; j++) lower += keys[j] < keys[i];
        below[i] = lower;
    }
}

/* ---- The table ---- */

static float index_kernel(const row *r, float *peaks, bool *suspect) {
    return WITH_FORMAT(index_row, r, peaks, suspect);
}

static int32_t count_kernel(const row *r, float low, float high, int32_t limit) {
    return WITH_FORMAT(count_row, r, low, high, limit);
}

static int32_t gather_kernel(const row *r, float_band band, int32_t enough, float *logits, int32_t *ids) {
    return WITH_FORMAT(gather_row, r, band, enough, logits, ids);
}

static double weigh_kernel(const row *r, weighing how, double *block_masses) {
    return WITH_FORMAT(weigh_row, r, how, block_masses);
}

static tally tally_kernel(const row *r, weighing how) { return WITH_FORMAT(tally_row, r, how); }

static spread spread_kernel(const row *r, float top) { return WITH_FORMAT(spread_row, r, top); }

const kernel_table KERNEL_TABLE = {KERNEL_NAME,  index_kernel, floor_kernel,  count_kernel,        gather_kernel,
                                   weigh_kernel, tally_kernel, spread_kernel, exponentials_kernel, count_below_kernel};

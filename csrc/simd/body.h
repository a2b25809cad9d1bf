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
    return !r->peaks || v_any(v_at_least(v_load(r->peaks + b * LANES), v_splat(low)));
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

/* Instruction sets disagree on the maximum of a NaN, but all carry it through a sum. */
typedef struct {
    vec peak, sum;
} block_summary;

ALWAYS_INLINE block_summary summarise_floats(block from) {
    block_summary all = {v_splat(-INFINITY), v_splat(0)};
    UNROLLED
    for (int i = BLOCK_VECTORS - 2; i >= 0; i -= 2) {
        vec odd = load(from, i + 1), even = load(from, i);
        all.peak = v_max(all.peak, v_max(even, odd));
        all.sum = v_add(all.sum, v_add(even, odd));
    }
    return all;
}

/* Converting 16-bit floats costs more than comparing them, so they are compared as integers. The highest is the signed
 * maximum if that is positive, and else the unsigned minimum. A NaN is the signed or the unsigned maximum. */
ALWAYS_INLINE block_summary summarise_halves(block from) {
    uint16_t extremes[2 * LANES];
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
        extremes[lane] = signed_max >= 0 ? (uint16_t)signed_max : unsigned_min;
        extremes[LANES + lane] = unsigned_max;
    }
    from.logits = (const char *)extremes;
    return (block_summary){load(from, 0), v_add(load(from, 0), load(from, 1))};
}

ALWAYS_INLINE float index_row(format f, const row *source, float *peaks, bool *suspect) {
    const row r = *source;
    vec top = v_splat(-INFINITY), sum = v_splat(0);
    /* Backwards: the end of the row was written last and is still in cache, and likely tokens, which are read again,
     * have low ids. */
    for (int32_t b = r.end_block - 1; b >= r.first_block; b--) {
        block from = block_at(f, &r, b);
        block_summary summary = f.dtype == PS_FLOAT32 || f.masked ? summarise_floats(from) : summarise_halves(from);
        v_store(peaks + b * LANES, summary.peak);
        top = v_max(top, summary.peak);
        sum = v_add(sum, summary.sum);
    }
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

ALWAYS_INLINE int32_t copy_lanes(const row *r, block from, int vector, int32_t first, unsigned bits, float *logits,
                                 int32_t *ids) {
    int32_t position = first + vector * LANES;
    return v_compress(bits, load(from, vector), r->ids ? r->ids + position : NULL, position, logits, ids);
}

/* The vectors with a hit are marked in a word and visited by its set bits: a test of each would be mispredicted. */
ALWAYS_INLINE int32_t gather_few(const row *r, block from, int32_t first, float_band band, float *logits,
                                 int32_t *ids) {
    unsigned vectors = 0;
    UNROLLED
    for (int i = BLOCK_VECTORS - 1; i >= 0; i--)
        vectors = 2 * vectors + v_any(v_at_least(load(from, i), v_splat(band.low)));
    int32_t count = 0;
    for (; vectors; vectors &= vectors - 1) {
        int i = lowest_set_bit(vectors);
        count += copy_lanes(r, from, i, first, bits_in_band(load(from, i), band), logits + count, ids + count);
    }
    return count;
}

/* Comparing comes first, so that each store's address is known early. On many servers loads wait for those addresses.
 */
ALWAYS_INLINE int32_t gather_many(const row *r, block from, int32_t first, float_band band, float *logits,
                                  int32_t *ids) {
    int32_t count = 0;
    for (int half = 0; half < BLOCK_VECTORS; half += 8) {
        unsigned bits[8];
        UNROLLED
        for (int i = 0; i < 8; i++) bits[i] = bits_in_band(load(from, half + i), band);
        UNROLLED
        for (int i = 0; i < 8; i++) count += copy_lanes(r, from, half + i, first, bits[i], logits + count, ids + count);
    }
    return count;
}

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
            if (r.peaks && v_count(v_at_least(v_load(r.peaks + b * LANES), v_splat(band.low))) <= 6)
                count += gather_few(&r, from, b * BLOCK, band, logits + count, ids + count);
            else
                count += gather_many(&r, from, b * BLOCK, band, logits + count, ids + count);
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
    enum { QUARTER = BLOCK / 4 };
    double sums[QUARTER] = {0}, squares[QUARTER] = {0};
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
        for (int i = 0; i < QUARTER; i++) {
            double gaps[4];
            for (int q = 0; q < 4; q++) gaps[q] = (double)logits[q * QUARTER + i] - top;
            sums[i] += (gaps[0] + gaps[1]) + (gaps[2] + gaps[3]);
            squares[i] += (gaps[0] * gaps[0] + gaps[1] * gaps[1]) + (gaps[2] * gaps[2] + gaps[3] * gaps[3]);
        }
    }
    for (int i = 0; i < QUARTER; i++) all.sum += sums[i], all.squares += squares[i];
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

static uint64_t values_within_kernel(const double *values, int32_t count, double low, double high) {
    uint64_t bits = 0;
    for (uint64_t i = 0; i < (uint64_t)count; i++) bits |= (uint64_t)((values[i] >= low) & (values[i] <= high)) << i;
    return bits;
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

const kernel_table KERNEL_TABLE = {KERNEL_NAME,         index_kernel,         floor_kernel,      count_kernel,
                                   gather_kernel,       weigh_kernel,         tally_kernel,      spread_kernel,
                                   exponentials_kernel, values_within_kernel, count_below_kernel};

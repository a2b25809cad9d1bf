/* The loops over a whole row. Every instruction set gives the same bits, and a sum depends only on which
 * logit stands at which position: masking or padding adds exact zeros and moves nothing. */
#ifndef PS_KERNELS_H
#define PS_KERNELS_H

#include "base/numbers.h"
#include "pysample.h"

/* A row is read in blocks of 16 vectors. A cell is the 16 logits of a block that share a lane. */
enum { LANES = 16, BLOCK_VECTORS = 16, BLOCK = LANES * BLOCK_VECTORS, BLOCK_WORDS = BLOCK / 64 };

/* Doubles are worked on in groups. What stands in the rest of the last group changes no result. */
enum { GROUP = 8 };
ALWAYS_INLINE size_t whole_groups(int32_t count) { return ((size_t)count + GROUP - 1) / GROUP * GROUP; }

/* Runtimes write float16's lowest number, or something lower, for "masked". */
#define MASKED_LOGIT (-65504.0f)
#define LOWEST_LOGIT (-65503.996f)

typedef struct {
    const char *logits;
    const char *tail; /* stands in for block `full_blocks`, padded with -inf */
    ps_dtype dtype;
    int32_t first_block, full_blocks, end_block;
    const uint16_t *mask; /* a bit for each position, or NULL */
    const int32_t *ids;   /* ascending; NULL where the position is the id */
    const float *peaks;   /* each cell's maximum, or NULL: lets kernels skip blocks */
} row;

/* The values in [low, high] but not in [hole_low, hole_high]. */
typedef struct {
    double low, high, hole_low, hole_high;
} band;

ALWAYS_INLINE bool in_band(double value, band range) {
    return (value >= range.low) & (value <= range.high) & !((value >= range.hole_low) & (value <= range.hole_high));
}

typedef struct {
    double low, high;
} extremes;

/* A band of logits. `low` is at least LOWEST_LOGIT. */
typedef struct {
    float low, high, hole_low, hole_high;
} float_band;

/* A logit x weighs 2^((x - top) * scale). The caller's bounds keep that between 2^-125 and 1. */
typedef struct {
    float low, high, top, scale;
} weighing;

/* With gap = (top - x + offset) * scale, a logit x weighs 2^-(square * gap^2 + cube * gap^3). */
typedef struct {
    float offset, square, cube;
} curve;

typedef struct {
    double count, weights, squares;
} power_sums;

typedef struct {
    int32_t count;
    double mass, moment; /* sums of weight, and of weight * (x - top) */
} tally;

typedef struct {
    int32_t count;
    double sum, squares, least; /* of x - top */
} spread;

/* A value is its logit times `temperature`. Neither step changes a logit by more than `largest`. */
typedef struct {
    double repeat, frequency, presence, largest, temperature;
} penalty;

/* A penalty in float, for a row whose highest logit is `top`. The repeat penalty multiplies the part of a logit that is
 * above zero, and the part below. It moves `top` itself by `at_top`. Then each use costs what is given. */
typedef struct {
    float top, above_zero, below_zero, at_top, first_use, later_use;
} rough_penalty;

/* A bit for each position of a block. `uses` has a number for each that is `counted`, and room for a vector more. */
typedef struct {
    const uint16_t *members, *counted;
    const int32_t *uses; /* NULL if they cost nothing */
} penalised_block;

/* The kernels that read a row, for one type of logit, with or without a mask. */
typedef struct {
    /* Writes the peaks and returns the maximum. `suspect` is set for every NaN and +inf, even a masked one, and for
     * some rows of huge logits. */
    float (*index)(const row *row, float *peaks, bool *suspect);
    /* A small gather of the logits from `low` up, for a row with peaks. It stops once it has more than `room`. */
    int32_t (*pick)(const row *row, float low, int32_t room, float *logits, int32_t *ids);
    /* May stop early once it has counted more than `limit`. */
    int32_t (*count)(const row *row, float low, float high, int32_t limit);
    /* Copies a band, in order; the output may be the row itself. Once it has `enough` it may skip logits equal
     * to `keep.low`. Like `pick`, it writes up to a vector past the count that it returns. */
    int32_t (*gather)(const row *row, float_band keep, int32_t enough, float *logits, int32_t *ids);
    /* The mass from `low` up, in all and by block. */
    double (*weigh)(const row *row, weighing how, double *block_masses);
    double (*weigh_bent)(const row *row, weighing how, curve shape, double *block_masses);
    /* For each block, in double: the sums of 1, w and w^2, where w = e^((x - top) * scale). Returns the sum of all w.
     */
    double (*sum_powers)(const row *row, double top, double scale, power_sums *blocks);
    tally (*tally)(const row *row, weighing how);
    spread (*spread)(const row *row, float top);
    /* Writes one block's logits, with the members penalised, less the top; and their peaks. Returns the highest. */
    float (*estimate)(const row *row, int32_t block, const rough_penalty *how, const penalised_block *tokens,
                      float *gaps, float *peaks);
    hot_code find_code, gather_code, sum_code; /* of index, pick and count; of gather; of weigh and tally */
} row_kernels;

typedef struct {
    const char *name;
    hot_code short_code, edited_code; /* of the kernels that every short chain needs, and those that edits add */
    /* A logit that at least k of a row with peaks reach, and few more; LOWEST_LOGIT if none is easily found.
     * `spare` has room for the peaks, or for floor_vectors(k) vectors if that is less. */
    float (*floor)(const row *row, float top, int32_t k, float *spare);
    /* weights[i] = e^((values[i] - top) * scale). Returns their sum. Both arrays have room for whole groups. */
    double (*exponentials)(const double *values, int32_t count, double top, double scale, double *weights);
    /* below[i] = how many keys are less than keys[i]. Both arrays have room for whole vectors. */
    void (*count_below)(const int32_t *keys, int32_t count, int32_t *below);
    /* Rewrites whole groups of values. One with 0 `uses` gets only the repeat penalty. If `uses` is NULL,
     * each has some and `frequency` is 0. */
    void (*penalise)(double *values, const int32_t *uses, int32_t count, penalty how);
    int32_t (*count_list)(const double *values, int32_t count, double low, double high);
    /* Copies a band, in order; the output may be the input. It writes up to a vector past the count that it returns,
     * but never past `count`. */
    int32_t (*filter_list)(const double *values, const int32_t *ids, int32_t count, band keep, double *kept,
                           int32_t *kept_ids);
    extremes (*extremes)(const double *values, int32_t count);
    void (*widen)(const float *logits, int32_t count, double *values);
    /* values[i] = (values[i] - top) / temperature - shift, and no lower than the lowest double. */
    void (*to_logits)(double *values, int32_t count, double top, double temperature, double shift);
    row_kernels rows[3][2]; /* by type, and by whether there is a mask */
} kernel_table;

extern const kernel_table *kernels;

extern const kernel_table portable_kernels, avx2_kernels, avx512_kernels, neon_kernels;

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define PS_X86
#elif defined(__aarch64__) || defined(_M_ARM64)
#define PS_ARM
#endif

ALWAYS_INLINE const row_kernels *kernels_for(const row *r) { return &kernels->rows[r->dtype][r->mask != NULL]; }

/* Four slices for each logit wanted, so that two of the best rarely share one. */
ALWAYS_INLINE int32_t floor_vectors(int32_t k) { return k / 4 + 2; }

/* Neither masked, nor NaN, nor +inf. */
ALWAYS_INLINE bool is_live(float logit) { return logit >= LOWEST_LOGIT && logit <= FLT_MAX; }

ALWAYS_INLINE bool is_masked(const row *r, int32_t position) {
    return r->mask && !(r->mask[(uint32_t)position / LANES] >> (uint32_t)position % LANES & 1);
}

ALWAYS_INLINE size_t logit_size(ps_dtype dtype) { return dtype == PS_FLOAT32 ? 4 : 2; }

ALWAYS_INLINE float logit_at(const char *logits, ps_dtype dtype, int32_t position) {
    const char *at = logits + (size_t)position * logit_size(dtype);
    float single;
    uint16_t half;
    if (dtype == PS_FLOAT32) return memcpy(&single, at, sizeof single), single;
    memcpy(&half, at, sizeof half);
    return dtype == PS_FLOAT16 ? float_from_half(half) : float_from_bits((uint32_t)half << 16);
}

#endif

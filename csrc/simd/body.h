/* The kernels, written once. Each instruction set's file defines the vector layer (see portable.c), then
 * KERNEL_TABLE and KERNEL_NAME, and includes this. */

/* Each instruction set has groups of its own, so that only the one in use is fetched. */
#define JOINED(table, part) table##_##part
#define GROUP_IN(table, part) JOINED(table, part)
#define KERNEL_GROUP(part) GROUP_IN(KERNEL_TABLE, part)
DECLARE_HOT(KERNEL_GROUP(short));
DECLARE_HOT(KERNEL_GROUP(edited));

#include "simd/body/blocks.h"
#include "simd/body/estimate.h"
#include "simd/body/find.h"
#include "simd/body/lists.h"
#include "simd/body/weigh.h"

/* Each format gets functions of its own. Their inner loops then hold no test of it, and a call runs through one short
 * stretch of code. */
#define DEFINE_ROW_KERNELS(name, dtype, masked)                                                                        \
    DECLARE_HOT(KERNEL_GROUP(find_##name));                                                                            \
    DECLARE_HOT(KERNEL_GROUP(gather_##name));                                                                          \
    DECLARE_HOT(KERNEL_GROUP(sum_##name));                                                                             \
    HOT_IN(KERNEL_GROUP(find_##name)) static float index_##name(const row *r, float *peaks, bool *suspect) {           \
        return index_row((format){dtype, masked}, r, peaks, suspect);                                                  \
    }                                                                                                                  \
    HOT_IN(KERNEL_GROUP(find_##name))                                                                                  \
    static int32_t pick_##name(const row *r, float low, int32_t room, float *logits, int32_t *ids) {                   \
        return pick_row((format){dtype, masked}, r, low, room, logits, ids);                                           \
    }                                                                                                                  \
    HOT_IN(KERNEL_GROUP(find_##name))                                                                                  \
    static int32_t count_##name(const row *r, float low, float high, int32_t limit) {                                  \
        return count_row((format){dtype, masked}, r, low, high, limit);                                                \
    }                                                                                                                  \
    HOT_IN(KERNEL_GROUP(gather_##name))                                                                                \
    static int32_t gather_##name(const row *r, float_band keep, int32_t enough, float *logits, int32_t *ids) {         \
        return gather_row((format){dtype, masked}, r, keep, enough, logits, ids);                                      \
    }                                                                                                                  \
    HOT_IN(KERNEL_GROUP(sum_##name)) static double weigh_##name(const row *r, weighing how, double *block_masses) {    \
        return weigh_row((format){dtype, masked}, r, how, NULL, block_masses);                                         \
    }                                                                                                                  \
    static double weigh_bent_##name(const row *r, weighing how, curve shape, double *block_masses) {                   \
        return weigh_row((format){dtype, masked}, r, how, &shape, block_masses);                                       \
    }                                                                                                                  \
    static double sum_powers_##name(const row *r, double top, double scale, power_sums *blocks) {                      \
        return sum_powers_row((format){dtype, masked}, r, top, scale, blocks);                                         \
    }                                                                                                                  \
    HOT_IN(KERNEL_GROUP(sum_##name)) static tally tally_##name(const row *r, weighing how) {                           \
        return tally_row((format){dtype, masked}, r, how);                                                             \
    }                                                                                                                  \
    static spread spread_##name(const row *r, float top) { return spread_row((format){dtype, masked}, r, top); }       \
    static float estimate_##name(const row *r, int32_t b, const rough_penalty *how, const penalised_block *tokens,     \
                                 float *gaps, float *peaks) {                                                          \
        return estimate_block((format){dtype, masked}, r, b, how, tokens, gaps, peaks);                                \
    }

#define ROW_KERNELS(name)                                                                                              \
    {index_##name,                                                                                                     \
     pick_##name,                                                                                                      \
     count_##name,                                                                                                     \
     gather_##name,                                                                                                    \
     weigh_##name,                                                                                                     \
     weigh_bent_##name,                                                                                                \
     sum_powers_##name,                                                                                                \
     tally_##name,                                                                                                     \
     spread_##name,                                                                                                    \
     estimate_##name,                                                                                                  \
     CODE_OF(KERNEL_GROUP(find_##name)),                                                                               \
     CODE_OF(KERNEL_GROUP(gather_##name)),                                                                             \
     CODE_OF(KERNEL_GROUP(sum_##name))}

DEFINE_ROW_KERNELS(float32, PS_FLOAT32, false)
DEFINE_ROW_KERNELS(float16, PS_FLOAT16, false)
DEFINE_ROW_KERNELS(bfloat16, PS_BFLOAT16, false)
DEFINE_ROW_KERNELS(masked_float32, PS_FLOAT32, true)
DEFINE_ROW_KERNELS(masked_float16, PS_FLOAT16, true)
DEFINE_ROW_KERNELS(masked_bfloat16, PS_BFLOAT16, true)

const kernel_table KERNEL_TABLE = {.name = KERNEL_NAME,
                                   .short_code = CODE_OF(KERNEL_GROUP(short)),
                                   .edited_code = CODE_OF(KERNEL_GROUP(edited)),
                                   .floor = floor_kernel,
                                   .exponentials = exponentials_kernel,
                                   .count_below = count_below_kernel,
                                   .penalise = penalise_kernel,
                                   .count_list = count_list_kernel,
                                   .filter_list = filter_list_kernel,
                                   .extremes = extremes_kernel,
                                   .widen = widen_kernel,
                                   .to_logits = to_logits_kernel,
                                   .rows = {[PS_FLOAT32] = {ROW_KERNELS(float32), ROW_KERNELS(masked_float32)},
                                            [PS_FLOAT16] = {ROW_KERNELS(float16), ROW_KERNELS(masked_float16)},
                                            [PS_BFLOAT16] = {ROW_KERNELS(bfloat16), ROW_KERNELS(masked_bfloat16)}}};

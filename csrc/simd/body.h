/* The kernels, written once. Each instruction set's file defines the vector layer (see portable.c), then
 * KERNEL_TABLE and KERNEL_NAME, and includes this. */
#include "simd/body/blocks.h"
#include "simd/body/find.h"
#include "simd/body/lists.h"
#include "simd/body/weigh.h"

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

#include "candidates/scratch.h"

#include <stdlib.h>

#include "base/carve.h"

ps_scratch *ps_scratch_new(void) { return calloc(1, sizeof(ps_scratch)); }

void ps_scratch_free(ps_scratch *scratch) {
    if (scratch) free(scratch->allocation);
    free(scratch);
}

ps_fault ps_scratch_fault(const ps_scratch *scratch) { return scratch->fault; }

bool scratch_reserve(ps_scratch *scratch, int32_t width) {
    if (width <= scratch->capacity) return true;
    size_t blocks = ((size_t)width + BLOCK - 1) / BLOCK, n = blocks * BLOCK;
    size_t work_size = 10 * n + 8 * BLOCK + 2 * CACHE_LINE;
    /* A gather that writes after the extras may run a vector past the last of them. */
    size_t extras = n + LANES;
    size_t size =
        CACHE_LINE + 12 * extras + 8 * n + work_size + blocks * (LANES * sizeof(float) + BLOCK / 8 + sizeof(double));
    /* Zeroed, because the slots are read before they are written. Pages that are never touched cost nothing. */
    char *rest = calloc(1, size);
    if (!rest) return false;
    free(scratch->allocation);
    *scratch =
        (ps_scratch){.capacity = (int32_t)n, .allocation = rest, .allocation_size = size, .work_size = work_size};
    carve(&rest, CACHE_LINE - (uintptr_t)rest % CACHE_LINE);
    scratch->candidates.extras.values = carve(&rest, extras * sizeof(double));
    scratch->candidates.extras.ids = carve(&rest, extras * sizeof(int32_t));
    scratch->work = carve(&rest, work_size);
    scratch->candidates.logits = carve(&rest, n * sizeof(float));
    scratch->candidates.ids = carve(&rest, n * sizeof(int32_t));
    scratch->peaks = carve(&rest, blocks * LANES * sizeof(float));
    scratch->mask = carve(&rest, n / 8);
    scratch->block_masses = carve(&rest, blocks * sizeof(double));
    return true;
}

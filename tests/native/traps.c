/* Makes visible what a sanitizer alone would miss. The only file here that looks inside the core. */
#include "candidates/scratch.h"
#include "scenario.h"

split_scratch split_scratch_new(int32_t width) {
    split_scratch split = {.scratch = ps_scratch_new()};
    ps_scratch *s = split.scratch;
    CHECK(s && scratch_reserve(s, width));
    /* A part runs up to the next one. The narrowed bulk stays behind `work`, which may run on into it. */
    char *starts[] = {s->work,
                      (char *)s->candidates.extras.values,
                      (char *)s->candidates.extras.ids,
                      (char *)s->peaks,
                      (char *)s->mask,
                      (char *)s->block_masses};
    for (int32_t i = 0; i < COUNT_OF(starts); i++) {
        char *end = (char *)s->allocation + s->allocation_size;
        for (int32_t j = 0; j < COUNT_OF(starts); j++)
            if (starts[j] > starts[i] && starts[j] < end) end = starts[j];
        if (starts[i] == (char *)s->mask) end += sizeof(uint16_t); /* its last word is read as half of a wider one */
        /* Not zeros: a scratch in use holds whatever the last row left. */
        split.parts[i] = memset(allocate(end - starts[i], 1), 0x7f, (size_t)(end - starts[i]));
    }
    char *work = split.parts[0];
    s->candidates.logits = (void *)(work + ((char *)s->candidates.logits - s->work));
    s->candidates.ids = (void *)(work + ((char *)s->candidates.ids - s->work));
    s->work = work, s->candidates.extras.values = split.parts[1], s->candidates.extras.ids = split.parts[2];
    s->peaks = split.parts[3], s->mask = split.parts[4], s->block_masses = split.parts[5];
    return split;
}

void split_scratch_free(split_scratch *s) {
    for (int32_t i = 0; i < COUNT_OF(s->parts); i++) free(s->parts[i]);
    ps_scratch_free(s->scratch);
}

static struct {
    test_row *read, *other;
    int32_t countdown, period, swaps_left;
} rewriter;

void start_rewriting(test_row *read, test_row *other, int32_t first, int32_t period) {
    rewriter.read = read, rewriter.other = other;
    rewriter.countdown = first, rewriter.period = period, rewriter.swaps_left = 50;
}

void stop_rewriting(void) { rewriter.swaps_left = 0; }

void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

void __cyg_profile_func_enter(void *function, void *caller) {
    (void)function, (void)caller;
    if (!rewriter.swaps_left || --rewriter.countdown > 0) return;
    swap_contents(rewriter.read, rewriter.other);
    rewriter.countdown = rewriter.period, rewriter.swaps_left--;
}

void __cyg_profile_func_exit(void *function, void *caller) { (void)function, (void)caller; }

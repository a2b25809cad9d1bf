/* Tail-free sampling from a head of the ranking. The second differences beyond the head have a bounded sum,
 * so the head is widened only until both ends of that bound give the same cut. */
#include "samplers/samplers.h"

#define FLAT 1e-6

static double bend(const double *weights, int32_t i) {
    return fabs((weights[i] - weights[i + 1]) - (weights[i + 1] - weights[i + 2]));
}

/* The first index from `keep` on where the running sum of bends exceeds `target`, or 0. */
static int32_t cut_for(const double *weights, int32_t count, double target, int32_t keep) {
    double running = 0;
    for (int32_t i = 0; i + 2 < count; i++)
        if ((running += bend(weights, i)) > target && i >= keep) return i;
    return 0;
}

void tail_free(candidates *c, step *s) {
    if (!candidates_more_than(c, 2)) return;
    double z = s->settings->tfs_z, lightest = 0;
    int32_t keep = s->settings->min_keep, n = 0;
    double flat_below = -1;

    for (int32_t size = SHORT_LIST / 2;;) {
        list head = candidates_head(c, size);
        const double *weights = candidates_head_weights(c, head);
        double least = 0, most;
        for (int32_t i = 0; i + 2 < head.count; i++) least += bend(weights, i);
        bool is_all = head.count < size;
        most = is_all ? least : least + 2 * (weights[size - 2] - lightest);

        /* The mass costs a pass over the row, and matters only if the row may be flat. It is at most the count. */
        if (n == 0 && candidates_more_than(c, (int32_t)clamp(least / FLAT - 1, 0, PS_MAX_WIDTH))) {
            spread gaps = candidates_spread(c);
            n = max_int(gaps.count, 1), lightest = exact_exp(gaps.least / c->softmax.temperature);
            flat_below = FLAT * candidates_mass(c);
            continue; /* the same head, with better bounds */
        }
        if (most <= flat_below) {
            int32_t cut = max_int((int32_t)(z * (n - 2)), keep);
            if (cut < n - 2) candidates_keep_best(c, cut);
            return;
        } else if (least > flat_below) {
            int32_t cut = cut_for(weights, head.count, z * least, keep);
            if (is_all || (cut && cut == cut_for(weights, head.count, z * most, keep))) {
                if (cut) candidates_keep_best(c, cut);
                return;
            }
        } else if (is_all) {
            return; /* NaN, from a row that changed during the call */
        }
        /* Bounds that are far apart mean a flat ranking, most of which will be needed. */
        size = min_int(size * (most > 2 * least ? 16 : 4), PS_MAX_WIDTH + 1);
    }
}

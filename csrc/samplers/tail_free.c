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

static double sum_of_bends(const double *weights, int32_t count) {
    double sum = 0;
    for (int32_t i = 0; i + 2 < count; i++) sum += bend(weights, i);
    return sum;
}

void tail_free(candidates *c, step *s) {
    if (!candidates_more_than(c, 2)) return;
    double z = s->settings->tfs_z, lightest = 0, flat_below = -1, nats = 0;
    int32_t keep = s->settings->min_keep, n = 0;
    list head = candidates_head(c, SHORT_LIST / 2);

    /* Each round lengthens the head or doubles `nats`, so only a row that changes under the call gets to the end. */
    while (head.count > 2 && nats < INFINITY) {
        bool is_all = !candidates_more_than(c, head.count);
        const double *weights = candidates_head_weights(c, head);
        double least = sum_of_bends(weights, head.count);
        double most = is_all ? least : least + 2 * (weights[head.count - 2] - lightest);

        /* The mass costs a pass over the row, and matters only if the row may be flat. It is at most the count. */
        if (n == 0 && candidates_more_than(c, (int32_t)clamp(least / FLAT - 1, 0, PS_MAX_WIDTH))) {
            spread gaps = candidates_spread(c);
            n = max_int(gaps.count, 1), lightest = exact_exp(gaps.least / c->softmax.temperature);
            flat_below = FLAT * candidates_mass(c);
            head = candidates_head(c, head.count); /* summing may have changed their form */
            continue;
        }
        if (most <= flat_below) {
            int32_t cut = max_int((int32_t)(z * (n - 2)), keep);
            if (cut < n - 2) candidates_keep_best(c, cut);
            return;
        }
        int32_t cut = least > flat_below ? cut_for(weights, head.count, z * least, keep) : 0;
        if (is_all || (cut && cut == cut_for(weights, head.count, z * most, keep))) {
            if (cut) candidates_keep_best(c, cut);
            return;
        }

        /* The bound falls with the last weight. Steps shorten as they get dearer, and lengthen across a gap. */
        int32_t before = head.count;
        nats = max_double(nats, before < 1000 ? 2 : 1);
        head = candidates_widen_head(c, head, head.values[before - 1] - nats * c->softmax.temperature);
        if (head.count < before) return; /* the row has changed under the call, and the head might never settle */
        nats = head.count > before + before / 2 ? 0 : 2 * nats;
    }
}

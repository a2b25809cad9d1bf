/* The samplers that remove candidates and leave the rest as they are. */
#include "samplers/samplers.h"

/* Logits are float32, so probabilities that were meant to meet a threshold miss it by about this much. */
#define MARGIN 2e-7

static double log_with_margin(double probability) { return exact_log(probability * (1 - MARGIN)); }

void top_n_sigma(candidates *c, step *s) {
    spread gaps = candidates_spread(c);
    double mean = gaps.sum / gaps.count, variance = min_double(gaps.squares / gaps.count - mean * mean, INFINITY);
    candidates_keep_from(c, c->softmax.top - s->settings->top_n_sigma * sqrt(max_double(variance, 0)));
}

/* Top-h looks at this many of the best. Further than WEIGHTLESS below the top, a logit has no weight to sum. */
enum { TOP_H_HEAD = 100, WEIGHTLESS = 700 };

/* How many of the head hold at most this share of its entropy. */
static int32_t count_within_entropy(list head, softmax how, double share) {
    double weights[SHORT_LIST], running[TOP_H_HEAD], rest = 0, total = 0;
    list_weights(head, how, weights);
    for (int32_t i = 1; i < head.count; i++) rest += weights[i];
    double log_mass = rest < 1e-8 ? rest : exact_log(1 + rest); /* 1 + rest would round a small rest away */
    int32_t count = 0;
    for (; count < head.count; count++) {
        double gap = (how.top - head.values[count]) / how.temperature;
        if (gap > WEIGHTLESS) break;
        running[count] = total += weights[count] * (gap + log_mass);
    }
    while (count > 0 && running[count - 1] > share * (1 + MARGIN) * total) count--;
    return count;
}

void top_h(candidates *c, step *s) {
    int32_t keep = s->settings->min_keep;
    candidates_keep_best(c, max_int(TOP_H_HEAD, keep));
    list head = candidates_head(c, TOP_H_HEAD);
    candidates_keep_best(c, max_int(count_within_entropy(head, c->softmax, s->settings->top_h), keep));
}

HOT void top_k(candidates *c, step *s) { candidates_keep_best(c, s->settings->top_k); }

void typical(candidates *c, step *s) {
    /* -ln p equals the entropy at the mean value, so the distance from one is the distance from the other. */
    moments all = candidates_moments(c);
    candidates_order(c, (ordering){BY_DISTANCE, all.mean});
    candidates_keep_mass(c, s->settings->typical_p * all.mass, s->settings->min_keep);
}

HOT void top_p(candidates *c, step *s) {
    double removed = candidates_shortlist_mass(c, s->settings->top_p, s->settings->min_keep);
    if (candidates_status(c)) return;
    candidates_order(c, RANKED);
    double target = (s->settings->top_p - MARGIN) * (candidates_mass(c) + removed);
    candidates_keep_mass(c, double_below(target), s->settings->min_keep);
}

HOT static void keep_share_of_best(candidates *c, double share, int32_t keep) {
    double depth = max_double(-log_with_margin(share) * c->softmax.temperature, 0);
    candidates_shortlist(c, keep, depth);
    double threshold = c->softmax.top - depth;
    if (keep > 1 && candidates_count(c, threshold) < keep)
        candidates_keep_best(c, keep);
    else
        candidates_keep_from(c, threshold);
}

HOT void min_p(candidates *c, step *s) { keep_share_of_best(c, s->settings->min_p, s->settings->min_keep); }

/* The best token weighs 1, so its probability is 1 / mass. */
void top_a(candidates *c, step *s) {
    keep_share_of_best(c, s->settings->top_a / candidates_mass(c), s->settings->min_keep);
}

/* As in transformers, the best `keep` stay along with their ties, and nothing is ranked. */
static void keep_probability(candidates *c, double probability, int32_t keep) {
    double threshold = candidates_value_at(c, log_with_margin(probability));
    if (keep > 1) threshold = min_double(threshold, candidates_at(c, RANKED, keep - 1).value);
    candidates_keep_from(c, threshold);
}

void epsilon(candidates *c, step *s) { keep_probability(c, s->settings->epsilon_cutoff, s->settings->min_keep); }

void eta(candidates *c, step *s) {
    double cutoff = s->settings->eta_cutoff, by_entropy = sqrt(cutoff) * exact_exp(-candidates_moments(c).entropy);
    keep_probability(c, min_double(cutoff, by_entropy), s->settings->min_keep);
}

/* Removes the best `count` one by one, as edits. */
static void drop_best_but(candidates *c, int32_t count, ps_ids exempt) {
    int32_t few[SHORT_LIST];
    list best = count <= SHORT_LIST ? candidates_head(c, count) : list_part(candidates_list(c), 0, count);
    if (count <= SHORT_LIST) {
        /* Edits would first write the ranking down, which sorts the whole row. It is cheaper to rank again. */
        best.ids = memcpy(few, best.ids, (size_t)best.count * sizeof *few);
        candidates_order(c, (ordering){BY_ID, 0});
    }
    candidates_begin_edits(c);
    for (int32_t i = 0; i < best.count; i++)
        if (!has_id(exempt, best.ids[i])) remove_token(c, best.ids[i]);
    candidates_end_edits(c);
    candidates_order(c, RANKED);
}

HOT void xtc(candidates *c, step *s) {
    if (s->settings->xtc_threshold > 0.5 || !candidates_more_than(c, 1)) return;
    s->used_coin = true;
    double coin = s->given_coin ? *s->given_coin : mt19937_peek(s->coins, 0) / 4294967296.0;
    if (coin > s->settings->xtc_probability) return;
    candidates_order(c, RANKED);
    int32_t dropped = candidates_count(c, candidates_value_at(c, log_with_margin(s->settings->xtc_threshold))) - 1;
    if (dropped <= 0 || !candidates_more_than(c, dropped + s->settings->min_keep - 1)) return;
    if (s->settings->xtc_exempt.count)
        drop_best_but(c, dropped, s->settings->xtc_exempt);
    else
        candidates_drop_best(c, dropped);
}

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

void top_k(candidates *c, step *s) { candidates_keep_best(c, s->settings->top_k); }

void typical(candidates *c, step *s) {
    /* -ln p equals the entropy at the mean value, so the distance from one is the distance from the other. */
    moments all = candidates_moments(c);
    candidates_order(c, (ordering){BY_DISTANCE, all.mean});
    candidates_keep_mass(c, s->settings->typical_p * all.mass, s->settings->min_keep);
}

void top_p(candidates *c, step *s) {
    candidates_order(c, RANKED);
    double target = (s->settings->top_p - MARGIN) * candidates_mass(c);
    candidates_keep_mass(c, double_below(target), s->settings->min_keep);
}

void min_p(candidates *c, step *s) {
    int32_t keep = s->settings->min_keep;
    double threshold = c->softmax.top + log_with_margin(s->settings->min_p) * c->softmax.temperature;
    if (keep > 1 && candidates_count(c, threshold) < keep)
        candidates_keep_best(c, keep);
    else
        candidates_keep_from(c, threshold);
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

void xtc(candidates *c, step *s) {
    if (s->settings->xtc_threshold > 0.5 || !candidates_more_than(c, 1)) return;
    s->used_coin = true;
    if (mt19937_peek(s->coins, 0) / 4294967296.0 > s->settings->xtc_probability) return;
    candidates_order(c, RANKED);
    int32_t dropped = candidates_count(c, candidates_value_at(c, log_with_margin(s->settings->xtc_threshold))) - 1;
    if (dropped > 0 && candidates_more_than(c, dropped + s->settings->min_keep - 1)) candidates_drop_best(c, dropped);
}

/* Mirostat and adaptive-p: they steer each draw by what the earlier ones turned out to be. */
#include "samplers/samplers.h"

static double held_finite(double mu) { return clamp(mu, -1e30, 1e30); }

/* Fits a Zipf exponent to the head, and keeps as many as would give a surprise of mu under that law. */
static int32_t zipf_count(candidates *c, double mu) {
    int32_t n = candidates_count(c, -DBL_MAX);
    list head = candidates_head(c, 100);
    double cross = 0, squares = 0;
    for (int32_t i = 0; i + 1 < head.count; i++) {
        double t = exact_log((i + 2.0) / (i + 1));
        cross += t * ((head.values[i] - head.values[i + 1]) / c->softmax.temperature), squares += t * t;
    }
    double slope = cross / squares, excess = slope - 1, log_n = exact_log(n);
    double factor = fabs(excess) < 1e-8 ? 1 / log_n : excess / (1 - exact_exp(-excess * log_n));
    return (int32_t)clamp(exact_exp((exact_log(factor) + mu * LN_2) / slope), 1, max_int(n, 1));
}

void mirostat(candidates *c, step *s) {
    double mu = history_learned(s->history).first;
    candidates_order(c, RANKED);
    if (s->settings->mirostat == 1) {
        candidates_keep_best(c, zipf_count(c, mu));
        return;
    }
    double threshold = candidates_value_at(c, -mu * LN_2);
    if (threshold <= c->softmax.top)
        candidates_keep_from(c, threshold);
    else
        candidates_keep_best(c, 1);
}

/* The distance from the aim is measured in widths. */
#define WIDTH 0.3
#define PEAK 5.0
#define SHARPNESS 10.0

static void logits_near_aim(double aim, const double *probabilities, int32_t count, double *logits) {
    for (size_t i = 0; i < (size_t)count; i++) {
        double distance = fabs(probabilities[i] - aim) * (1 / WIDTH);
        logits[i] = PEAK - SHARPNESS * distance * distance / (1 + distance);
    }
}

void adaptive_p(candidates *c, step *s) {
    ps_learned sums = history_learned(s->history);
    double aim = clamp(2 * s->settings->adaptive_target - sums.first / sums.second, 0, 1);
    /* d^2 / (1 + d) has the derivatives 1 - q^2 and 2 q^3, where q = 1 / (1 + d). Both are smooth across the aim. */
    double q = 1 / (1 + aim / WIDTH);
    double slope = SHARPNESS * (1 - q * q) / WIDTH, curvature = -SHARPNESS * 2 * q * q * q / (WIDTH * WIDTH);
    candidates_map_probabilities(c, (probability_map){logits_near_aim, aim, PEAK, slope, curvature});
}

ps_learned picker_fresh(const ps_settings *settings, ps_stage picker) {
    if (picker == PS_MIROSTAT) return (ps_learned){held_finite(2 * settings->mirostat_tau), 0};
    double weight = 1 / (1 - settings->adaptive_decay);
    return (ps_learned){settings->adaptive_target * weight, weight};
}

ps_learned picker_learn(candidates *c, const step *s, ps_stage picker, place drawn) {
    const ps_settings *settings = s->settings;
    ps_learned before = history_learned(s->history);
    if (picker == PS_MIROSTAT) {
        double surprise = min_double(-candidates_logprob(c, drawn.value) * LOG2_E, DBL_MAX);
        return (ps_learned){held_finite(before.first - settings->mirostat_eta * (surprise - settings->mirostat_tau)),
                            0};
    }
    double probability = candidates_probability_before(c, drawn), decay = settings->adaptive_decay;
    return (ps_learned){probability + decay * before.first, 1 + decay * before.second};
}

/* The samplers that sharpen or flatten the distribution, and keep the ranks. */
#include "samplers/samplers.h"

OUT_OF_LINE double dynamic_temperature(candidates *c, const ps_settings *settings) {
    candidates_end_edits(c);
    if (!candidates_more_than(c, 1)) return settings->temperature;
    candidates_order(c, RANKED);
    double low = max_double(0, settings->temperature - settings->dynatemp_range);
    double high = min_double(settings->temperature + settings->dynatemp_range, DBL_MAX);
    double share = min_double(candidates_moments(c).entropy / exact_log(candidates_count(c, -DBL_MAX)), 1);
    double exponent = settings->dynatemp_exponent;
    return low + (high - low) * (exponent == 0 ? 1 : exact_exp(exponent * exact_log(share)));
}

HOT void temperature(candidates *c, step *s) {
    double t = s->settings->dynatemp_range > 0 ? dynamic_temperature(c, s->settings) : s->settings->temperature;
    if (t > 0)
        candidates_divide(c, t);
    else
        candidates_keep_best(c, 1);
}

void smoothing(candidates *c, step *s) {
    double factor = s->settings->smoothing_factor, power = s->settings->smoothing_curve;
    candidates_bend(c, factor * ((3 - power) / 2), factor * ((power - 1) / 2));
}

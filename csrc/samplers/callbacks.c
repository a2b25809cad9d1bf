/* The stages whose rule is the caller's: a user's own, and infill, which needs the tokens' text. */
#include "samplers/samplers.h"

static bool call_back(candidates *c, step *s, list all) {
    if (s->settings->user_stage(s->user_context, s->position, all.ids, all.values, all.count)) return true;
    candidates_fail(c, PS_USER_STAGE_FAILED, s->position);
    return false;
}

void user_stage(candidates *c, step *s) {
    if (call_back(c, s, candidates_edit_all(c))) candidates_end_edits(c);
}

/* The rule removes every candidate to say that the text should end. The end token then comes back even if a cut has
 * removed it. If it is masked or banned, infill gives way. */
void infill(candidates *c, step *s) {
    candidates_order(c, RANKED);
    list all = candidates_edit_all(c);
    size_t size = (size_t)all.count * sizeof *all.values;
    const double *before = memcpy(candidates_side_values(c), all.values, size);
    if (!call_back(c, s, all)) return;
    if (list_highest(all) == -INFINITY) {
        if (s->may_end)
            all.ids[0] = s->settings->infill_end, all.values[0] = 0;
        else
            memcpy(all.values, before, size);
    }
    candidates_end_edits(c);
}

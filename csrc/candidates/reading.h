/* The verbs with which a chain opens a row, and reads the result once its samplers have run. */
#ifndef PS_READING_H
#define PS_READING_H

#include "candidates/candidates.h"

/* Applies the masks, but reads no logit yet: edits may follow, and then candidates_end_edits must. */
void candidates_open(candidates *c, ps_scratch *scratch, const ps_row *input, int32_t vocab_size);
/* The id that candidates_draw would give, if that can be told without ending a large deferred edit. Else -1, and then
 * candidates_prepare_draw must follow. */
int32_t candidates_draw_early(candidates *c, double u);
/* Ends the edits as far as candidates_draw needs. The verbs below that one need candidates_end_edits. */
static inline void candidates_prepare_draw(candidates *c) {
    if (c->phase != RESHAPING) candidates_end_edits(c);
}
/* The first candidate whose running probability exceeds u. */
place candidates_draw(candidates *c, double u);
/* False if there is no such candidate. The position is known only in a list. It may come straight after opening. */
bool candidates_find(const candidates *c, int32_t id, place *found);
/* Copies the best `out->count`, or all if they are fewer, to `out`, ranked. */
void candidates_best(const candidates *c, list *out);
/* As candidates_moments, but it leaves the candidates exactly as they were. */
moments candidates_peek_moments(const candidates *c);
/* Moves the bulk to the extras, in no particular order. */
void candidates_absorb(candidates *c);

#endif

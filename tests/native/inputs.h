/* Settings, rows and masks made from choices: anything that pysample.h permits. */
#ifndef INPUTS_H
#define INPUTS_H

#include "choices.h"

/* Only a row with more tokens than this is read in place to the end. */
enum { WIDE = 8192 };

/* ---- settings.c ---- */

ps_settings *pick_settings(choices *c, int32_t width);
void free_settings(ps_settings *settings);
/* From a few ids, which repeat, to all of them, which makes for many edits. The caller frees them. */
int32_t *pick_tokens(choices *c, int32_t width, int32_t *count);

/* ---- rows.c ---- */

typedef struct {
    ps_row row;
    ps_mask mask;
    char *memory; /* the logits, after a few bytes that misalign them */
    uint8_t *bits;
    int64_t *ids;
} test_row;

int32_t pick_width(choices *c);
test_row *pick_row(choices *c, int32_t width, ps_dtype dtype);
void free_row(test_row *r);
float logit_of(const ps_row *row, int32_t id);
/* For each id, whether the mask allows it. NULL if it names an id outside the row. The caller frees it. */
bool *allowed_ids(const ps_row *row);
/* The same logits in float32, under the same mask in another form. */
test_row *restate_row(choices *c, const ps_row *row, const bool *allowed);
/* Exchanges as much of the logits, bits and ids as both have. */
void swap_contents(test_row *a, test_row *b);

#endif

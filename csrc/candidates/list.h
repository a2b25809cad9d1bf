/* Tokens written out one by one, in double. */
#ifndef PS_LIST_H
#define PS_LIST_H

#include "simd/kernels.h"

/* Up to SHORT_LIST tokens it is quicker to sort than to select. LIST_CHUNK weights are kept on the stack at a time. */
enum { SHORT_LIST = 128, LIST_CHUNK = BLOCK };

typedef struct {
    double *values;
    int32_t *ids;
    int32_t count;
} list;

typedef struct {
    enum { BY_ID, BY_RANK, BY_DISTANCE, AS_LISTED } kind;
    double center; /* BY_DISTANCE: nearest to this value first, by rank among equals */
} ordering;

#define RANKED ((ordering){BY_RANK, 0})

/* A value v weighs e^((v - top) / temperature). */
typedef struct {
    double top, temperature;
} softmax;

/* A token, and how many come before it. */
typedef struct {
    double value;
    int32_t id, position;
} place;

/* `position` is held to the list. An empty list gives id -1. */
static inline place list_place(list tokens, int32_t position) {
    position = min_int(position, tokens.count - 1);
    return position < 0 ? (place){0, -1, 0} : (place){tokens.values[position], tokens.ids[position], position};
}

/* Up to `count` tokens from `first` on. */
static inline list list_part(list tokens, int32_t first, int32_t count) {
    return (list){tokens.values + first, tokens.ids + first, min_int(count, tokens.count - first)};
}

static inline void list_append(list *tokens, double value, int32_t id) {
    tokens->values[tokens->count] = value;
    tokens->ids[tokens->count++] = id;
}

/* Writes the weights and returns their sum. */
static inline double list_weights(list tokens, softmax how, double *weights) {
    return kernels->exponentials(tokens.values, tokens.count, how.top, 1 / how.temperature, weights);
}

/* The two may overlap. */
void list_copy(list *to, list from);
double list_highest(list tokens);
double list_mass(list tokens, softmax how);
/* The first token whose running weight exceeds `target`; failing that, the last that weighs anything. */
place list_walk(list tokens, softmax how, double target);
/* `spare` needs 8 bytes a token and is quicker with 16. A short list needs none. */
void list_sort(list tokens, ordering order, void *spare, size_t spare_size);

#endif

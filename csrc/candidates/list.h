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

static inline band between(double low, double high) { return (band){low, high, 1, 0}; }
static inline band at_least(double low) { return between(low, DBL_MAX); }
static inline band outside(band hole) { return (band){-DBL_MAX, DBL_MAX, hole.low, hole.high}; }
#define EVERYTHING at_least(-DBL_MAX)
#define NO_LIMIT INT32_MAX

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

/* Writes the weights and returns their sum. The values and the weights both need room for whole groups. */
static inline double list_weights(list tokens, softmax how, double *weights) {
    return kernels->exponentials(tokens.values, tokens.count, how.top, 1 / how.temperature, weights);
}

/* The two may overlap. */
void list_copy(list *to, list from);
/* The band has no hole. It may stop early once it is above `limit`. */
int32_t list_count(list tokens, band range, int32_t limit);
/* Writes those in the band to `into`, in order, and returns them. `into` may be the list itself, and else has room for
 * as many as the list, or for a vector more than are kept. */
list list_filter(list tokens, band keep, list into);
double list_highest(list tokens);
double list_mass(list tokens, softmax how);

/* A walk along weights, to the first whose running sum exceeds `target`; failing that, the last that is not 0. */
typedef struct {
    double target, running;
    int32_t position;
} walk;

/* Goes on over the weights of the tokens from position `first`. True once the target is passed. */
bool walk_weights(walk *w, const double *weights, int32_t first, int32_t count);
place list_walk(list tokens, softmax how, double target);

/* Memory to sort in. It needs 8 bytes a token, and is quicker with 16. */
typedef struct {
    void *memory;
    size_t size;
} sort_space;

void list_sort(list tokens, ordering order, sort_space spare);
/* For at most SHORT_LIST tokens. */
void list_sort_short(list tokens, ordering order);

#endif

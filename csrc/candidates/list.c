#include "candidates/list.h"

void list_copy(list *to, list from) {
    memmove(to->values, from.values, (size_t)from.count * sizeof *from.values);
    memmove(to->ids, from.ids, (size_t)from.count * sizeof *from.ids);
    to->count = from.count;
}

HOT int32_t list_count(list tokens, band range, int32_t limit) {
    enum { AT_ONCE = 1024 };
    int32_t count = 0;
    if (tokens.count <= SHORT_LIST) {
        for (int32_t i = 0; i < tokens.count; i++)
            count += (tokens.values[i] >= range.low) & (tokens.values[i] <= range.high);
        return count;
    }
    for (int32_t first = 0; first < tokens.count && count <= limit; first += AT_ONCE)
        count +=
            kernels->count_list(tokens.values + first, min_int(AT_ONCE, tokens.count - first), range.low, range.high);
    return count;
}

list list_filter(list tokens, band keep, list into) {
    into.count = kernels->filter_list(tokens.values, tokens.ids, tokens.count, keep, into.values, into.ids);
    return into;
}

HOT double list_highest(list tokens) {
    if (tokens.count > SHORT_LIST) return kernels->extremes(tokens.values, tokens.count).high;
    double highest = -INFINITY;
    for (int32_t i = 0; i < tokens.count; i++) highest = max_double(highest, tokens.values[i]);
    return highest;
}

HOT_IN(sums) double list_mass(list tokens, softmax how) {
    double weights[LIST_CHUNK], mass = 0;
    for (int32_t first = 0; first < tokens.count; first += LIST_CHUNK)
        mass += list_weights(list_part(tokens, first, LIST_CHUNK), how, weights);
    return mass;
}

HOT bool walk_weights(walk *w, const double *weights, int32_t first, int32_t count) {
    double running = w->running;
    for (int32_t i = 0; i < count; i++) {
        running += weights[i];
        if (running > w->target) return w->position = first + i, true;
    }
    while (count > 0 && !(weights[count - 1] > 0)) count--;
    if (count) w->position = first + count - 1;
    w->running = running;
    return false;
}

HOT_IN(sums) place list_walk(list tokens, softmax how, double target) {
    double weights[LIST_CHUNK];
    walk w = {.target = target};
    for (int32_t first = 0; first < tokens.count; first += LIST_CHUNK) {
        list chunk = list_part(tokens, first, LIST_CHUNK);
        list_weights(chunk, how, weights);
        if (walk_weights(&w, weights, first, chunk.count)) break;
    }
    return list_place(tokens, w.position);
}

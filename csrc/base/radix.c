#include "base/radix.h"

enum { DIGITS = 4, DIGIT_VALUES = 256 };

static unsigned digit_of(uint64_t item, int digit) { return (item >> (32 + 8 * digit)) % DIGIT_VALUES; }

uint64_t *radix_sort(uint64_t *items, uint64_t *spare, int32_t count) {
    int32_t places[DIGITS][DIGIT_VALUES] = {{0}};
    for (int32_t i = 0; i < count; i++)
        for (int digit = 0; digit < DIGITS; digit++) places[digit][digit_of(items[i], digit)]++;

    for (int digit = 0; digit < DIGITS && count > 0; digit++) {
        int32_t *place = places[digit];
        if (place[digit_of(items[0], digit)] == count) continue;
        for (int32_t value = 0, before = 0; value < DIGIT_VALUES; value++) {
            before += place[value];
            place[value] = before - place[value];
        }
        for (int32_t i = 0; i < count; i++) spare[place[digit_of(items[i], digit)]++] = items[i];
        uint64_t *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

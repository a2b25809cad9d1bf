/* Prints a digest of each seeded scenario. The output must be the same for every compiler and instruction set. */
#include <inttypes.h>

#include "scenario.h"

int main(int argc, char **argv) {
    if (argc != 4) return fprintf(stderr, "usage: replay ISA FIRST_SEED COUNT\n"), 2;
    if (!ps_isa_use(argv[1])) return fprintf(stderr, "This CPU cannot run %s.\n", argv[1]), 2;
    int first = atoi(argv[2]), end = first + atoi(argv[3]), draws = 0, wide_draws = 0;
    for (int seed = first; seed < end; seed++) {
        uint8_t bytes[2048];
        noise n = {(uint64_t)seed};
        for (int32_t i = 0; i < COUNT_OF(bytes); i++) bytes[i] = (uint8_t)noise_bits(&n);
        printf("seed %d: ", seed), fflush(stdout);
        outcome result = run_scenario(bytes, sizeof bytes, argv[1]);
        printf("%016" PRIx64 "\n", result.digest);
        draws += result.draws, wide_draws += result.wide_draws;
    }
    printf("%d draws, %d of them from wide rows\n", draws, wide_draws);
    return 0;
}

/* libFuzzer's entry. The first byte picks two instruction sets, which must agree. */
#include "scenario.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The portable one comes last, and is picked least: under the sanitizers it is by far the slowest. */
static const char *isa_for(int digit) {
    static const char *isas[4];
    static int count; /* found once: CPUID is slow in a virtual machine */
    if (count == 0)
        while (count < COUNT_OF(isas) && (isas[count] = ps_isa_available(count)) != NULL) count++;
    return isas[count == 1 || digit == 15 ? count - 1 : digit % (count - 1)];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size == 0) return 0;
    CHECK(ps_isa_use(isa_for(bytes[0] % 16)));
    run_scenario(bytes + 1, size - 1, isa_for(bytes[0] / 16));
    return 0;
}

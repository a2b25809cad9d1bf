/* libFuzzer's entry. The first byte picks two instruction sets, which must agree. */
#include "scenario.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *isas[4];
    static int32_t count; /* found once: CPUID is slow in a virtual machine */
    if (count == 0)
        while (count < COUNT_OF(isas) && (isas[count] = ps_isa_available(count)) != NULL) count++;
    if (size == 0) return 0;
    CHECK(ps_isa_use(isas[bytes[0] % count]));
    run_scenario(bytes + 1, size - 1, isas[bytes[0] / count % count]);
    return 0;
}

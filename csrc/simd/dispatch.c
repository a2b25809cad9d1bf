/* Picks the kernels at run time, so that one binary serves every CPU of its architecture. */
#include "simd/kernels.h"

#if defined(PS_X86) && !defined(_MSC_VER)
#include <cpuid.h>
#endif

const kernel_table *kernels = &portable_kernels;

#ifdef PS_X86
typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf cpuid(unsigned leaf) {
    cpuid_leaf r;
#ifdef _MSC_VER
    __cpuidex((int *)&r, (int)leaf, 0);
#else
    __cpuid_count(leaf, 0, r.eax, r.ebx, r.ecx, r.edx);
#endif
    return r;
}

/* XCR0: the registers that the operating system saves. CPUID alone does not say that they are usable. */
static unsigned saved_registers(void) {
#ifdef _MSC_VER
    return (unsigned)_xgetbv(0);
#else
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

static bool has_all(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

static int vector_tables(const kernel_table **tables) {
    enum { FMA = 1 << 12, POPCNT = 1 << 23, OSXSAVE = 1 << 27, AVX = 1 << 28, F16C = 1 << 29 };
    enum { AVX2 = 1 << 5, AVX512F = 1 << 16, AVX512BW = 1 << 30, YMM_SAVED = 0x06, ZMM_SAVED = 0xe6 };
    const unsigned AVX512VL = 1u << 31; /* too large for an enum */
    if (cpuid(0).eax < 7 || !has_all(cpuid(1).ecx, FMA | POPCNT | OSXSAVE | AVX | F16C)) return 0;
    unsigned features = cpuid(7).ebx, saved = saved_registers();
    int count = 0;
    if (has_all(features, AVX2 | AVX512F | AVX512BW | AVX512VL) && has_all(saved, ZMM_SAVED))
        tables[count++] = &avx512_kernels;
    if (has_all(features, AVX2) && has_all(saved, YMM_SAVED)) tables[count++] = &avx2_kernels;
    return count;
}
#elif defined(PS_ARM)
static int vector_tables(const kernel_table **tables) { return tables[0] = &neon_kernels, 1; }
#else
static int vector_tables(const kernel_table **tables) { return (void)tables, 0; }
#endif

static const kernel_table *available(int32_t index) {
    const kernel_table *tables[3];
    int count = vector_tables(tables);
    tables[count++] = &portable_kernels;
    return index >= 0 && index < count ? tables[index] : NULL;
}

const char *ps_isa_available(int32_t index) {
    const kernel_table *table = available(index);
    return table ? table->name : NULL;
}

bool ps_isa_use(const char *name) {
    const kernel_table *table;
    for (int32_t i = 0; (table = available(i)) != NULL; i++)
        if (strcmp(table->name, name) == 0) return kernels = table, true;
    return false;
}

const char *ps_isa(void) { return kernels->name; }

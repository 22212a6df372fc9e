#include "base/cpu.h"

#include <sched.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

enum pt_cpu_level pt_cpu_best_level(void)
{
#if defined(__x86_64__)
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    /* Older compilers do not know "f16c" as a feature name. */
    bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    bool has_all = f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                   __builtin_cpu_supports("bmi2");
    return has_all ? PT_CPU_AVX2 : PT_CPU_PORTABLE;
#elif defined(__aarch64__)
    return PT_CPU_NEON; /* the ABI requires it */
#else
    return PT_CPU_PORTABLE;
#endif
}

const char *pt_cpu_level_name(enum pt_cpu_level level)
{
    static const char *const names[PT_CPU_LEVEL_COUNT] = {
        [PT_CPU_PORTABLE] = "portable", [PT_CPU_AVX2] = "avx2", [PT_CPU_NEON] = "neon"};
    return names[level];
}

bool pt_cpu_supports(enum pt_cpu_level level)
{
    return level == PT_CPU_PORTABLE || level == pt_cpu_best_level();
}

unsigned pt_cpu_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
}

/* The instruction-set levels that packtool has kernels for. */
#ifndef PT_BASE_CPU_H
#define PT_BASE_CPU_H

#include <stdbool.h>

enum pt_cpu_level {
    PT_CPU_PORTABLE,
    PT_CPU_AVX2, /* with FMA, F16C and BMI2 */
    PT_CPU_NEON, /* of every 64-bit Arm processor */
    PT_CPU_LEVEL_COUNT,
};

/* A build has the portable level, and at most one other. */
#if defined(__x86_64__) || defined(__aarch64__)
#define PT_CPU_HAS_VECTOR_LEVEL 1
#else
#define PT_CPU_HAS_VECTOR_LEVEL 0
#endif

const char *pt_cpu_level_name(enum pt_cpu_level level);
bool pt_cpu_supports(enum pt_cpu_level level);
enum pt_cpu_level pt_cpu_best_level(void);

/* The cores that this process may run on. */
unsigned pt_cpu_count(void);

#endif

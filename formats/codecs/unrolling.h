/* What the kernels need of the compiler's inlining and unrolling. */
#ifndef PT_FORMATS_CODECS_UNROLLING_H
#define PT_FORMATS_CODECS_UNROLLING_H

/* So that arguments become constants, and arrays stay in registers. */
#define INLINED static inline __attribute__((always_inline))

/* UNROLLED goes before a loop over registers, of at most eight rounds. KEEP_LOOP goes before a short loop
 * that gcc would otherwise unroll first and then fail to vectorise. */
#if defined(__clang__)
#define UNROLLED _Pragma("unroll")
#define KEEP_LOOP
#else
#define UNROLLED _Pragma("GCC unroll 8")
#define KEEP_LOOP _Pragma("GCC unroll 1")
#endif

#endif

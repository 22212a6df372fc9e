/* The reference is one source for the host and for the GPU. Its headers keep to the C that nvcc also
 * compiles: no state, no designated initialisers or compound literals, and no library call but memcpy.
 * Exact results need -ffp-contract=off or --fmad=false, and subnormals not flushed. */
#ifndef PT_GOLDEN_QUALIFIERS_H
#define PT_GOLDEN_QUALIFIERS_H

#ifdef __CUDACC__
#define PT_REF_FUNCTION static __device__ __forceinline__
#define PT_REF_TABLE static __device__ const
#else
#define PT_REF_FUNCTION static inline
#define PT_REF_TABLE static const
#endif

/* Every read of a job's bytes goes through this, so that a test can check it. They are read a byte at a time:
 * a block may lie at any address, and a GPU faults on a wider load that is not aligned. */
#ifndef PT_REF_READ
#define PT_REF_READ(array, index) ((array)[index])
#endif

#endif

/* Compiled as C by nvcc, which knows where cuda.h is, before the kernels are. It fails to compile if driver.h
 * differs from cuda.h in a constant, a signature or the symbol that a name stands for. */
#include <cuda.h>

#include "golden/gpu/driver.h"

#define PT_CHECK_CONSTANT(name, value) _Static_assert(name == (value), #name " has another value");
PT_CU_CONSTANTS(PT_CHECK_CONSTANT)

/* The constant is declared under our symbol and looked up under cuda.h's: its macros expand `name` on the way
 * into PT_SYMBOL, but not where it is pasted. */
#define PT_SYMBOL(name) pt_symbol_##name
#define PT_CHECK_FUNCTION(name, suffix, ...) \
    enum { pt_symbol_##name##suffix = 1 }; \
    _Static_assert(PT_SYMBOL(name), #name " is another symbol"); \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), pt_cu_result(__VA_ARGS__)), \
                   #name " has another signature");
PT_CU_FUNCTIONS(PT_CHECK_FUNCTION)

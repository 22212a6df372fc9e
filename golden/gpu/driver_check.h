/* Compiled as C by nvcc, which knows where cuda.h is, before the kernels are. It fails to compile if driver.h
 * differs from cuda.h in a constant, a signature or the symbol that a name stands for. */
#include <cuda.h>

#include "golden/gpu/driver.h"

#define PT_CHECK_CONSTANT(name, value) _Static_assert(name == (value), #name " has another value");
PT_CU_CONSTANTS(PT_CHECK_CONSTANT)

/* cuda.h's macros expand `name`, but not `name##suffix`. */
#define PT_CHECK_FUNCTION(name, suffix, ...) \
    struct pt_symbol_of_##name { \
        char name##suffix; \
    }; \
    _Static_assert(offsetof(struct pt_symbol_of_##name, name) == 0, #name " is another symbol"); \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), pt_cu_result(__VA_ARGS__)), \
                   #name " has another signature");
PT_CU_FUNCTIONS(PT_CHECK_FUNCTION)

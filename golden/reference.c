#include "golden/reference.h"

#include "golden/element.h"

void pt_reference_decode(const struct pt_reference_job *job, uint64_t first, uint64_t count, float *values)
{
    for (uint64_t i = 0; i < count; i++)
        values[i] = ref_element(job, first + i);
}

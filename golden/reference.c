#include "golden/reference.h"

#include "golden/element.h"
#include "golden/trellis.h"

static void decode_trellis_block(const struct pt_reference_job *job, uint64_t block, float *values)
{
    double work[PT_REF_BLOCK_ELEMENTS];
    for (unsigned thread = 0; thread < PT_REF_BLOCK_ELEMENTS; thread++)
        work[thread] = ref_trellis_inner(job, block, thread);
    for (unsigned stage = 0; stage < PT_REF_BUTTERFLY_STAGES; stage++)
        for (unsigned thread = 0; thread < PT_REF_BLOCK_ELEMENTS / 2; thread++)
            ref_trellis_butterfly(work, stage, thread);
    for (unsigned thread = 0; thread < PT_REF_BLOCK_ELEMENTS; thread++)
        values[thread] = ref_trellis_weight(job, block, thread, work[thread]);
}

void pt_reference_decode(const struct pt_reference_job *job, uint64_t first, uint64_t count, float *values)
{
    if (pt_reference_is_trellis(job)) {
        for (uint64_t i = 0; i < count; i += PT_REF_BLOCK_ELEMENTS)
            decode_trellis_block(job, (first + i) / PT_REF_BLOCK_ELEMENTS, values + i);
        return;
    }
    for (uint64_t i = 0; i < count; i++)
        values[i] = ref_element(job, first + i);
}

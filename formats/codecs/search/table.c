/* Enters the search in the table of encoders, once for each block type. */
#include "formats/codecs/search/search.h"

#define DEFINE_SEARCH(name, type) \
    static bool name(const float *restrict values, struct pt_emphasis emphasis, uint8_t *restrict target, \
                     size_t blocks) \
    { \
        return AT_LEVEL(search)(&(type), values, emphasis, target, blocks); \
    }

DEFINE_SEARCH(search_q4_0, pt_q4_0_blocks)
DEFINE_SEARCH(search_q4_1, pt_q4_1_blocks)
DEFINE_SEARCH(search_signed_group, pt_signed_groups)
DEFINE_SEARCH(search_affine_group, pt_affine_groups)
DEFINE_SEARCH(search_float32_group, pt_float32_groups)
DEFINE_SEARCH(search_q5_0, pt_q5_0_blocks)
DEFINE_SEARCH(search_q5_1, pt_q5_1_blocks)
DEFINE_SEARCH(search_q2_k, pt_q2_k_blocks)
DEFINE_SEARCH(search_q3_k, pt_q3_k_blocks)
DEFINE_SEARCH(search_q4_k, pt_q4_k_blocks)
DEFINE_SEARCH(search_q5_k, pt_q5_k_blocks)
DEFINE_SEARCH(search_q6_k, pt_q6_k_blocks)
DEFINE_SEARCH(search_iq4_nl, pt_iq4_nl_blocks)
DEFINE_SEARCH(search_iq4_xs, pt_iq4_xs_blocks)

void AT_LEVEL(install_searches)(struct pt_encoders *encoders)
{
    encoders->search[PT_Q4_0] = search_q4_0;
    encoders->search[PT_Q4_1] = search_q4_1;
    encoders->search[PT_SIGNED_GROUP] = search_signed_group;
    encoders->search[PT_AFFINE_GROUP] = search_affine_group;
    encoders->search[PT_FLOAT32_GROUP] = search_float32_group;
    encoders->search[PT_Q5_0] = search_q5_0;
    encoders->search[PT_Q5_1] = search_q5_1;
    encoders->search[PT_Q2_K] = search_q2_k;
    encoders->search[PT_Q3_K] = search_q3_k;
    encoders->search[PT_Q4_K] = search_q4_k;
    encoders->search[PT_Q5_K] = search_q5_k;
    encoders->search[PT_Q6_K] = search_q6_k;
    encoders->search[PT_IQ4_NL] = search_iq4_nl;
    encoders->search[PT_IQ4_XS] = search_iq4_xs;
}

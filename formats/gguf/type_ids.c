#include "formats/gguf/type_ids.h"

#include "base/bytes.h"

#define REMOVED "that ggml has removed"
#define BITNET "of Microsoft's BitNet fork"
#define PRISM "of PrismML's fork"
#define UNSLOTH "of Unsloth's fork"
#define TURBOQUANT "of the TurboQuant forks"
#define IK "of the ik_llama.cpp fork"

#define UPSTREAM(number, constant) \
    { \
        .id = (number), .type = PT_##constant \
    }
#define OTHER(id, name, origin, elements, bytes, row_bytes, tensor_bytes) \
    { \
        id, PT_U8, name, origin, elements, bytes, row_bytes, tensor_bytes \
    }

/* No fork is known to reuse a live id below this, so there a wrong size means damage. */
enum { FIRST_CONTESTED_ID = 36 };

/* Where meanings fit equally well, the earlier one stands. */
static const struct pt_gguf_type meanings[] = {
    UPSTREAM(0, F32),
    UPSTREAM(1, F16),
    UPSTREAM(2, Q4_0),
    UPSTREAM(3, Q4_1),
    UPSTREAM(6, Q5_0),
    UPSTREAM(7, Q5_1),
    UPSTREAM(8, Q8_0),
    UPSTREAM(9, Q8_1),
    UPSTREAM(10, Q2_K),
    UPSTREAM(11, Q3_K),
    UPSTREAM(12, Q4_K),
    UPSTREAM(13, Q5_K),
    UPSTREAM(14, Q6_K),
    UPSTREAM(15, Q8_K),
    UPSTREAM(16, IQ2_XXS),
    UPSTREAM(17, IQ2_XS),
    UPSTREAM(18, IQ3_XXS),
    UPSTREAM(19, IQ1_S),
    UPSTREAM(20, IQ4_NL),
    UPSTREAM(21, IQ3_S),
    UPSTREAM(22, IQ2_S),
    UPSTREAM(23, IQ4_XS),
    UPSTREAM(24, I8),
    UPSTREAM(25, I16),
    UPSTREAM(26, I32),
    UPSTREAM(27, I64),
    UPSTREAM(28, F64),
    UPSTREAM(29, IQ1_M),
    UPSTREAM(30, BF16),
    UPSTREAM(34, TQ1_0),
    UPSTREAM(35, TQ2_0),
    UPSTREAM(39, MXFP4),
    UPSTREAM(40, NVFP4),
    UPSTREAM(41, Q1_0),
    UPSTREAM(42, Q2_0),
    UPSTREAM(43, F8_E4M3),

    OTHER(4, "Q4_2", REMOVED, 0, 0, 0, 0),
    OTHER(5, "Q4_3", REMOVED, 0, 0, 0, 0),
    OTHER(31, "Q4_0_4_4", REMOVED, 32, 18, 0, 0),
    OTHER(32, "Q4_0_4_8", REMOVED, 32, 18, 0, 0),
    OTHER(33, "Q4_0_8_8", REMOVED, 32, 18, 0, 0),
    OTHER(36, "IQ4_NL_4_4", REMOVED, 32, 18, 0, 0),
    OTHER(37, "IQ4_NL_4_8", REMOVED, 32, 18, 0, 0),
    OTHER(38, "IQ4_NL_8_8", REMOVED, 32, 18, 0, 0),

    OTHER(36, "I2_S", BITNET, 4, 1, 0, 32),
    OTHER(37, "I8_S", BITNET, 0, 0, 0, 0),
    OTHER(38, "TL1", BITNET, 0, 0, 0, 0),
    OTHER(39, "TL2", BITNET, 0, 0, 0, 0),

    OTHER(42, "Q2_0_g128", PRISM, 128, 34, 0, 0),
    OTHER(142, "PQ2_0", PRISM, 128, 34, 0, 0),
    OTHER(143, "PTQ1_0", PRISM, 0, 0, 0, 0),

    OTHER(43, "MXFP8", UNSLOTH, 32, 33, 0, 0),

    OTHER(45, "TQ3_1S", TURBOQUANT, 0, 0, 0, 0),
    OTHER(46, "TQ4_1S", TURBOQUANT, 0, 0, 0, 0),

    OTHER(133, "Q6_0", IK, 32, 26, 0, 0),
    OTHER(134, "IQ1_BN", IK, 64, 13, 2, 0),
    OTHER(135, "IQ2_BN", IK, 64, 16, 4, 0),
    OTHER(137, "IQ2_K", IK, 256, 76, 0, 0),
    OTHER(138, "IQ3_K", IK, 256, 110, 0, 0),
    OTHER(139, "IQ4_K", IK, 256, 144, 0, 0),
    OTHER(140, "IQ5_K", IK, 256, 176, 0, 0),
    OTHER(141, "IQ6_K", IK, 256, 212, 0, 0),
    OTHER(142, "IQ2_TN", IK, 0, 0, 0, 0),
    OTHER(143, "IQ1_TN", IK, 0, 0, 0, 0),
    OTHER(144, "IQ4_KS", IK, 256, 136, 4, 0),
    OTHER(145, "IQ2_KS", IK, 256, 70, 2, 0),
    OTHER(146, "IQ4_KSS", IK, 256, 128, 4, 0),
    OTHER(151, "Q8_KV", IK, 32, 32, 8, 0),
    OTHER(152, "IQ5_KS", IK, 256, 168, 4, 0),
    OTHER(153, "IQ2_KT", IK, 256, 68, 4, 0),
    OTHER(154, "IQ3_KT", IK, 256, 100, 4, 0),
    OTHER(155, "IQ4_KT", IK, 256, 128, 4, 0),
    OTHER(156, "IQ3_KS", IK, 256, 102, 2, 0),
    OTHER(157, "IQ2_KL", IK, 256, 86, 2, 0),
    OTHER(158, "IQ1_KT", IK, 256, 56, 4, 0),
    OTHER(202, "Q4_0_R8", IK, 32, 18, 0, 0),
    OTHER(206, "Q5_0_R4", IK, 32, 22, 0, 0),
    OTHER(208, "Q8_0_R8", IK, 32, 34, 0, 0),
    OTHER(210, "Q2_K_R4", IK, 256, 84, 0, 0),
    OTHER(211, "Q3_K_R4", IK, 256, 110, 0, 0),
    OTHER(212, "Q4_K_R4", IK, 256, 144, 0, 0),
    OTHER(213, "Q5_K_R4", IK, 256, 176, 0, 0),
    OTHER(214, "Q6_K_R4", IK, 256, 210, 0, 0),
    OTHER(216, "IQ2_XXS_R4", IK, 256, 66, 0, 0),
    OTHER(217, "IQ2_XS_R4", IK, 256, 74, 0, 0),
    OTHER(218, "IQ3_XXS_R4", IK, 256, 98, 0, 0),
    OTHER(219, "IQ1_S_R4", IK, 32, 6, 2, 0),
    OTHER(220, "IQ4_NL_R4", IK, 32, 18, 0, 0),
    OTHER(221, "IQ3_S_R4", IK, 256, 110, 0, 0),
    OTHER(222, "IQ2_S_R4", IK, 256, 82, 0, 0),
    OTHER(223, "IQ4_XS_R8", IK, 256, 136, 0, 0),
    OTHER(229, "IQ1_M_R4", IK, 32, 7, 2, 0),
    OTHER(230, "BF16_R16", IK, 1, 2, 0, 0),
    OTHER(233, "Q6_0_R4", IK, 32, 26, 0, 0),
    OTHER(335, "IQ2_BN_R4", IK, 64, 16, 4, 0),
    OTHER(337, "IQ2_K_R4", IK, 256, 76, 0, 0),
    OTHER(338, "IQ3_K_R4", IK, 256, 110, 0, 0),
    OTHER(339, "IQ4_K_R4", IK, 256, 144, 0, 0),
    OTHER(340, "IQ5_K_R4", IK, 256, 176, 0, 0),
    OTHER(344, "IQ4_KS_R4", IK, 256, 136, 4, 0),
    OTHER(352, "IQ5_KS_R4", IK, 256, 168, 4, 0),
    OTHER(353, "MXFP4_R8", IK, 32, 17, 0, 0),
    OTHER(397, "Q8_K_R16", IK, 0, 0, 0, 0),
    OTHER(398, "Q8_KV_R8", IK, 32, 32, 4, 0),
    OTHER(399, "Q8_K_R8", IK, 256, 258, 0, 0),
    OTHER(97, "Q8_0_X4", IK, 0, 0, 0, 0),
    OTHER(98, "Q8_1_X4", IK, 0, 0, 0, 0),
    OTHER(99, "Q8_2_X4", IK, 0, 0, 0, 0),
    OTHER(136, "Q8_K64", IK, 0, 0, 0, 0),
    OTHER(147, "Q8_K16", IK, 0, 0, 0, 0),
    OTHER(148, "Q8_K32", IK, 0, 0, 0, 0),
    OTHER(149, "Q8_KR8", IK, 0, 0, 0, 0),
    OTHER(150, "Q8_K128", IK, 0, 0, 0, 0),
};

bool pt_gguf_entry_bytes(const struct pt_gguf_entry *entry, const struct pt_gguf_type *type, uint64_t *bytes)
{
    uint64_t block_elements = type->name ? type->block_elements : pt_type_info(type->type)->block_elements;
    uint64_t block_bytes = type->name ? type->block_bytes : pt_type_info(type->type)->block_bytes;
    uint64_t row = entry->shape.rank ? entry->shape.dims[entry->shape.rank - 1] : 1;
    if (block_elements == 0 || row % block_elements != 0)
        return false;
    uint64_t rows = row ? entry->elements / row : 0;
    *bytes = entry->elements / block_elements * block_bytes + rows * type->row_bytes + type->tensor_bytes;
    return true;
}

/* Writers may leave out the padding after the last tensor. */
static bool fits(const struct pt_gguf_entry *entry, const struct pt_gguf_type *type)
{
    uint64_t bytes = 0;
    if (!pt_gguf_entry_bytes(entry, type, &bytes))
        return false;
    uint64_t padded = pt_round_up(bytes, entry->alignment);
    return entry->last ? bytes <= entry->room && entry->room <= padded : entry->room == padded;
}

/* The end of a file says little of a type: the file may just be cut. */
static bool are_all_cut(const struct pt_gguf_entry *const *entries, size_t count,
                        const struct pt_gguf_type *type)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = 0;
        if (!entries[i]->last || !pt_gguf_entry_bytes(entries[i], type, &bytes) || bytes <= entries[i]->room)
            return false;
    }
    return true;
}

const struct pt_gguf_type *pt_gguf_choose_type(const struct pt_gguf_entry *const *entries, size_t count)
{
    const struct pt_gguf_type *first = NULL;
    const struct pt_gguf_type *unsized = NULL;
    const struct pt_gguf_type *best = NULL;
    size_t most = 0;
    for (const struct pt_gguf_type *type = meanings; type < meanings + PT_COUNT(meanings); type++) {
        if (type->id != entries[0]->type_id)
            continue;
        size_t fitting = 0;
        for (size_t i = 0; i < count; i++)
            fitting += fits(entries[i], type);
        if (fitting > most) {
            most = fitting;
            best = type;
        }
        first = first ? first : type;
        unsized = !unsized && type->name && !type->block_elements ? type : unsized;
    }
    if (best || !first)
        return best;
    return first->id < FIRST_CONTESTED_ID || are_all_cut(entries, count, first) ? first : unsized;
}

uint32_t pt_gguf_type_id(enum pt_type type)
{
    const struct pt_gguf_type *meaning = meanings;
    while (meaning + 1 < meanings + PT_COUNT(meanings) && (meaning->name || meaning->type != type))
        meaning++;
    return meaning->id;
}

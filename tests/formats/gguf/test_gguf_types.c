/* GGUF type ids: upstream's decode, and all others are measured and named, never guessed. */
#include "tests/support/gguf.h"
#include "tests/support/packs.h"

#define FILE_NAME "one.gguf"
enum { ROWS = 24, COLUMNS = 512 };

static const struct type *made_up_type(int id, unsigned elements, unsigned bytes)
{
    struct type *type = scratch_alloc(sizeof *type);
    *type = (struct type){"made up", id, false, elements, bytes, 0, 0};
    return type;
}

/* The matrix "w" and a vector, in either order. */
static void write_matrix(const struct type *type, uint64_t extra_bytes, bool last)
{
    struct gguf gguf = {.model.hollow = true};
    if (last)
        add_tensor(&gguf.model, "v", "F32", SHAPE(5));
    add_tensor_of(&gguf.model, "w", type, SHAPE(ROWS, COLUMNS))->size += extra_bytes;
    if (!last)
        add_tensor(&gguf.model, "v", "F32", SHAPE(5));
    write_gguf(FILE_NAME, &gguf);
}

static struct outcome *expect_foreign(int id, const char *name, const char *says)
{
    struct outcome *outcome = expect_codes(import(FILE_NAME, "out.pack"), "unsupported-type");
    expect_count(outcome->findings.status, PT_STATUS_UNSUPPORTED);
    expect_finding(outcome, "unsupported-type", "tensor w ", text("type id %d ", id), says);
    const struct pt_tensor *tensor = pt_pack_find(&outcome->pack, "w");
    expect_text(pt_tensor_type_name(tensor), name);
    expect_count(tensor->elements, ROWS * COLUMNS);
    expect(!pt_tensor_is_decodable(tensor) && !exists("out.pack"));
    return outcome;
}

TEST(every_upstream_type_imports_in_each_byte_order_that_is_specified)
{
    /* These have integer fields wider than a byte, and upstream's converter does not take them. */
    static const char *const unspecified[] = {"Q8_K", "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ1_M", NULL};
    size_t types = 0;
    for (const struct type *type = all_types; type->name; type++) {
        if (type->gguf_id < 0)
            continue;
        types++;
        begin_row("%s", type->name);
        struct gguf gguf = {0};
        add_tensor_of(&gguf.model, "w", type, SHAPE(ROWS, COLUMNS));
        add_tensor_of(&gguf.model, "x", type, SHAPE(3, 256));
        write_gguf(FILE_NAME, &gguf);
        struct outcome *outcome = expect_clean(expect_round_trip(FILE_NAME));
        expect_text(pt_tensor_type_name(pt_pack_find(&outcome->pack, "x")), type->name);
        expect_count(outcome->proof.values_compared, ROWS * COLUMNS + 3 * 256);

        gguf.big_endian = true;
        write_gguf(FILE_NAME, &gguf);
        if (pt_is_one_of(type->name, unspecified))
            expect_foreign(type->gguf_id, type->name, "big-endian form");
        else
            expect_text(content_id(expect_clean(expect_round_trip(FILE_NAME))), content_id(outcome));
    }
    expect_count(types, 36);
}

TEST(removed_and_fork_types_are_named_by_id_and_size)
{
    static const struct {
        const char *name;
        int id;
        unsigned elements, bytes, row_bytes;
    } rows[] = {
        {"Q4_0_4_4", 31, 32, 18, 0},     {"Q4_0_4_8", 32, 32, 18, 0},     {"Q4_0_8_8", 33, 32, 18, 0},
        {"IQ4_NL_4_4", 36, 32, 18, 0},   {"IQ4_NL_4_8", 37, 32, 18, 0},   {"IQ4_NL_8_8", 38, 32, 18, 0},
        {"Q2_0_g128", 42, 128, 34, 0},   {"MXFP8", 43, 32, 33, 0},        {"PQ2_0", 142, 128, 34, 0},
        {"Q6_0", 133, 32, 26, 0},        {"IQ1_BN", 134, 64, 13, 2},      {"IQ2_BN", 135, 64, 16, 4},
        {"IQ2_K", 137, 256, 76, 0},      {"IQ3_K", 138, 256, 110, 0},     {"IQ4_K", 139, 256, 144, 0},
        {"IQ5_K", 140, 256, 176, 0},     {"IQ6_K", 141, 256, 212, 0},     {"IQ4_KS", 144, 256, 136, 4},
        {"IQ2_KS", 145, 256, 70, 2},     {"IQ4_KSS", 146, 256, 128, 4},   {"Q8_KV", 151, 32, 32, 8},
        {"IQ5_KS", 152, 256, 168, 4},    {"IQ2_KT", 153, 256, 68, 4},     {"IQ3_KT", 154, 256, 100, 4},
        {"IQ4_KT", 155, 256, 128, 4},    {"IQ3_KS", 156, 256, 102, 2},    {"IQ2_KL", 157, 256, 86, 2},
        {"IQ1_KT", 158, 256, 56, 4},     {"Q4_0_R8", 202, 32, 18, 0},     {"Q5_0_R4", 206, 32, 22, 0},
        {"Q8_0_R8", 208, 32, 34, 0},     {"Q2_K_R4", 210, 256, 84, 0},    {"Q3_K_R4", 211, 256, 110, 0},
        {"Q4_K_R4", 212, 256, 144, 0},   {"Q5_K_R4", 213, 256, 176, 0},   {"Q6_K_R4", 214, 256, 210, 0},
        {"IQ2_XXS_R4", 216, 256, 66, 0}, {"IQ2_XS_R4", 217, 256, 74, 0},  {"IQ3_XXS_R4", 218, 256, 98, 0},
        {"IQ1_S_R4", 219, 32, 6, 2},     {"IQ4_NL_R4", 220, 32, 18, 0},   {"IQ3_S_R4", 221, 256, 110, 0},
        {"IQ2_S_R4", 222, 256, 82, 0},   {"IQ4_XS_R8", 223, 256, 136, 0}, {"IQ1_M_R4", 229, 32, 7, 2},
        {"BF16_R16", 230, 1, 2, 0},      {"Q6_0_R4", 233, 32, 26, 0},     {"IQ2_BN_R4", 335, 64, 16, 4},
        {"IQ2_K_R4", 337, 256, 76, 0},   {"IQ3_K_R4", 338, 256, 110, 0},  {"IQ4_K_R4", 339, 256, 144, 0},
        {"IQ5_K_R4", 340, 256, 176, 0},  {"IQ4_KS_R4", 344, 256, 136, 4}, {"IQ5_KS_R4", 352, 256, 168, 4},
        {"MXFP4_R8", 353, 32, 17, 0},    {"Q8_KV_R8", 398, 32, 32, 4},    {"Q8_K_R8", 399, 256, 258, 0},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        for (int last = 0; last < 2; last++) {
            name_row("%s, last %d", rows[i].name, last);
            write_matrix(made_up_type(rows[i].id, rows[i].elements, rows[i].bytes), ROWS * rows[i].row_bytes,
                         last);
            struct outcome *outcome =
                expect_foreign(rows[i].id, rows[i].name, text("weight: %s,", rows[i].name));
            expect_count(pt_tensor_bytes(pt_pack_find(&outcome->pack, "w")),
                         ROWS * (COLUMNS / rows[i].elements * rows[i].bytes + rows[i].row_bytes));
        }
    }
    name_row("I2_S");
    write_matrix(made_up_type(36, 4, 1), 32, false);
    expect_foreign(36, "I2_S", "BitNet");
}

TEST(types_of_unknown_size_are_named_by_the_id_alone)
{
    static const struct {
        int id;
        const char *name;
    } rows[] = {{4, "Q4_2"},     {5, "Q4_3"},      {37, "I8_S"},     {38, "TL1"},     {39, "TL2"},
                {45, "TQ3_1S"},  {46, "TQ4_1S"},   {97, "Q8_0_X4"},  {98, "Q8_1_X4"}, {99, "Q8_2_X4"},
                {136, "Q8_K64"}, {142, "IQ2_TN"},  {143, "PTQ1_0"},  {147, "Q8_K16"}, {148, "Q8_K32"},
                {149, "Q8_KR8"}, {150, "Q8_K128"}, {397, "Q8_K_R16"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].name);
        write_matrix(made_up_type(rows[i].id, 32, 13), 0, false);
        expect_foreign(rows[i].id, rows[i].name, "3.25 bits a weight: by the id alone");
    }
}

TEST(a_contested_id_of_another_size_is_not_taken_for_upstream_s)
{
    static const int ids[] = {40, 41, 42, 43, 44, 133, 1000};
    for (size_t i = 0; i < COUNT(ids); i++) {
        name_row("id %d", ids[i]);
        write_matrix(made_up_type(ids[i], 32, 13), 0, false);
        expect_foreign(ids[i], text("type-%d", ids[i]), "no known type");
    }
}

TEST(a_large_tensor_settles_an_id_that_a_small_one_cannot)
{
    /* 128 elements have 34 bytes in the fork and 36 upstream, and both are padded to 64. */
    struct gguf gguf = {0};
    add_tensor_of(&gguf.model, "w", made_up_type(42, 128, 34), SHAPE(ROWS, COLUMNS));
    add_tensor_of(&gguf.model, "small", made_up_type(42, 128, 34), SHAPE(128));
    add_tensor_of(&gguf.model, "smaller", made_up_type(42, 128, 34), SHAPE(1, 128));
    write_gguf(FILE_NAME, &gguf);
    struct outcome *outcome = expect_foreign(42, "Q2_0_g128", "and 2 more");
    expect_text(pt_tensor_type_name(pt_pack_find(&outcome->pack, "small")), "Q2_0_g128");
}

TEST(one_id_has_one_meaning_in_a_pack)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "a", "F8_E4M3", SHAPE(ROWS, COLUMNS));
    add_tensor_of(&gguf.model, "b", made_up_type(43, 32, 33), SHAPE(ROWS, COLUMNS));
    add_tensor(&gguf.model, "c", "F8_E4M3", SHAPE(ROWS, COLUMNS));
    write_gguf(FILE_NAME, &gguf);
    expect_finding(expect_codes(measure(FILE_NAME), "size-mismatch"), "size-mismatch", "b has 12672",
                   "needs 12288");
}

TEST(a_cut_file_is_not_taken_for_a_fork_s)
{
    write_matrix(find_type("MXFP4"), 0, true);
    resize_file(FILE_NAME, file_size(FILE_NAME) - 100);
    expect_finding(expect_codes(measure(FILE_NAME), "truncated"), "truncated", "tensor w");
}

RUN(CASE(every_upstream_type_imports_in_each_byte_order_that_is_specified),
    CASE(removed_and_fork_types_are_named_by_id_and_size),
    CASE(types_of_unknown_size_are_named_by_the_id_alone),
    CASE(a_contested_id_of_another_size_is_not_taken_for_upstream_s),
    CASE(a_large_tensor_settles_an_id_that_a_small_one_cannot), CASE(one_id_has_one_meaning_in_a_pack),
    CASE(a_cut_file_is_not_taken_for_a_fork_s))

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
    /* These have integer fields wider than a byte. */
    static const char *const unspecified[] = {"Q5_0",    "Q5_1",  "Q8_K",   "IQ2_XXS", "IQ2_XS",
                                              "IQ3_XXS", "IQ1_S", "IQ4_XS", "IQ1_M",   NULL};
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
        int id;
        const char *name;
        unsigned elements, bytes, row_bytes;
    } rows[] = {
        {31, "Q4_0_4_4", 32, 18, 0},     {32, "Q4_0_4_8", 32, 18, 0},     {33, "Q4_0_8_8", 32, 18, 0},
        {36, "IQ4_NL_4_4", 32, 18, 0},   {37, "IQ4_NL_4_8", 32, 18, 0},   {38, "IQ4_NL_8_8", 32, 18, 0},
        {42, "Q2_0_g128", 128, 34, 0},   {43, "MXFP8", 32, 33, 0},        {142, "PQ2_0", 128, 34, 0},
        {133, "Q6_0", 32, 26, 0},        {134, "IQ1_BN", 64, 13, 2},      {135, "IQ2_BN", 64, 16, 4},
        {137, "IQ2_K", 256, 76, 0},      {138, "IQ3_K", 256, 110, 0},     {139, "IQ4_K", 256, 144, 0},
        {140, "IQ5_K", 256, 176, 0},     {141, "IQ6_K", 256, 212, 0},     {144, "IQ4_KS", 256, 136, 4},
        {145, "IQ2_KS", 256, 70, 2},     {146, "IQ4_KSS", 256, 128, 4},   {151, "Q8_KV", 32, 32, 8},
        {152, "IQ5_KS", 256, 168, 4},    {153, "IQ2_KT", 256, 68, 4},     {154, "IQ3_KT", 256, 100, 4},
        {155, "IQ4_KT", 256, 128, 4},    {156, "IQ3_KS", 256, 102, 2},    {157, "IQ2_KL", 256, 86, 2},
        {158, "IQ1_KT", 256, 56, 4},     {202, "Q4_0_R8", 32, 18, 0},     {206, "Q5_0_R4", 32, 22, 0},
        {208, "Q8_0_R8", 32, 34, 0},     {210, "Q2_K_R4", 256, 84, 0},    {211, "Q3_K_R4", 256, 110, 0},
        {212, "Q4_K_R4", 256, 144, 0},   {213, "Q5_K_R4", 256, 176, 0},   {214, "Q6_K_R4", 256, 210, 0},
        {216, "IQ2_XXS_R4", 256, 66, 0}, {217, "IQ2_XS_R4", 256, 74, 0},  {218, "IQ3_XXS_R4", 256, 98, 0},
        {219, "IQ1_S_R4", 32, 6, 2},     {220, "IQ4_NL_R4", 32, 18, 0},   {221, "IQ3_S_R4", 256, 110, 0},
        {222, "IQ2_S_R4", 256, 82, 0},   {223, "IQ4_XS_R8", 256, 136, 0}, {229, "IQ1_M_R4", 32, 7, 2},
        {230, "BF16_R16", 1, 2, 0},      {233, "Q6_0_R4", 32, 26, 0},     {335, "IQ2_BN_R4", 64, 16, 4},
        {337, "IQ2_K_R4", 256, 76, 0},   {338, "IQ3_K_R4", 256, 110, 0},  {339, "IQ4_K_R4", 256, 144, 0},
        {340, "IQ5_K_R4", 256, 176, 0},  {344, "IQ4_KS_R4", 256, 136, 4}, {352, "IQ5_KS_R4", 256, 168, 4},
        {353, "MXFP4_R8", 32, 17, 0},    {398, "Q8_KV_R8", 32, 32, 4},    {399, "Q8_K_R8", 256, 258, 0},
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

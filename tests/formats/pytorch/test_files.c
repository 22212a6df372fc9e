/* The two forms of a file of torch.save: the views of their storages, and each kind of damage. */
#include "tests/formats/pytorch/fixture.h"
#include "tests/support/reads.h"

static void (*const writers[])(const char *, const struct torch *) = {write_torch_zip, write_torch_legacy};

/* Element by element, from the definition of strides. */
static void add_view(struct model *model, const struct torch *torch, const char *name, unsigned storage,
                     uint64_t first, struct shape shape, struct shape strides)
{
    const struct tensor *stored = &torch->storages.tensors[storage];
    struct tensor *tensor = add_tensor_of(model, name, stored->type, shape);
    for (uint64_t i = 0, count = shape_elements(shape); i < count; i++) {
        uint64_t at = first;
        uint64_t rest = i;
        for (unsigned axis = shape.rank; axis-- > 0; rest /= shape.dims[axis])
            at += rest % shape.dims[axis] * strides.dims[axis];
        memcpy(tensor->data + i * (tensor->size / count), stored->data + at * (tensor->size / count),
               tensor->size / count);
    }
}

TEST(views_have_the_values_that_their_strides_give)
{
    struct torch torch = torch_of_views();
    struct model model = {0};
    add_view(&model, &torch, "rows", 0, 7, SHAPE(2, 7), SHAPE(7, 1));
    add_view(&model, &torch, "whole", 0, 0, SHAPE(5, 7), SHAPE(7, 1));
    add_view(&model, &torch, "again", 0, 0, SHAPE(5, 7), SHAPE(7, 1));
    add_view(&model, &torch, "turned", 0, 0, SHAPE(7, 5), SHAPE(1, 7));
    add_view(&model, &torch, "columns", 0, 2, SHAPE(5, 3), SHAPE(7, 1));
    add_view(&model, &torch, "expanded", 0, 3, SHAPE(2, 5, 4), SHAPE(0, 7, 0));
    add_view(&model, &torch, "part", 1, 4, SHAPE(1, 11), SHAPE(0, 1));
    add_view(&model, &torch, "own turned", 2, 0, SHAPE(3, 6), SHAPE(1, 3));
    add_view(&model, &torch, "empty", 3, 0, SHAPE(0, 2), SHAPE(2, 1));
    for (size_t form = 0; form < COUNT(writers); form++) {
        begin_row("form %zu", form);
        writers[form]("m", &torch);
        expect_text(content_id(expect_clean(expect_round_trip("m"))), id_as_safetensors(model));
        expect_json(expect_exit(packtool("measure", "m", "--json"), 0), "format", "pytorch");
    }
}

/* Its slabs end inside rows, and its boxes are too wide for one read. */
TEST(a_view_of_two_slabs)
{
    struct torch torch = {.no_crcs = true};
    struct model model = {0};
    unsigned storage = add_storage(&torch, "I64", 3 * 401 * 509);
    open_dict(&torch);
    pickle_view(&torch, "w", storage, 510, SHAPE(3, 499, 397), SHAPE(401 * 509, 1, 509));
    close_dict(&torch);
    add_view(&model, &torch, "w", storage, 510, SHAPE(3, 499, 397), SHAPE(401 * 509, 1, 509));
    write_torch_zip("m", &torch);
    expect_text(content_id(run_job((struct job){VERIFY, "m", .run.threads = 2})), id_as_safetensors(model));
}

TEST(a_view_must_lie_in_its_storage_and_within_the_limit)
{
    const struct {
        uint64_t first;
        struct shape shape, strides;
        const char *code, *words;
    } rows[] = {
        {2, SHAPE(3, 7), SHAPE(7, 1), "", NULL},
        {3, SHAPE(3, 7), SHAPE(7, 1), "bad-offset",
         "tensor w has the shape [3, 7] and the strides [7, 1] from element 3"},
        {0, SHAPE(5, 2), SHAPE(UINT64_C(1) << 62, 1), "bad-offset", "pass the end"},
        {0, SHAPE(3), SHAPE(UINT64_MAX), "bad-header",
         "calls torch._utils._rebuild_tensor_v2 with arguments"},
        {0, SHAPE(3, 7), SHAPE(7), "bad-header", "arguments"},
        {0, SHAPE(0, (UINT64_C(1) << 52) - 1), SHAPE(0, 0), "", NULL},
        {0, SHAPE(0, UINT64_C(1) << 52), SHAPE(0, 0), "limit-exceeded", "has an axis"},
        {0, SHAPE(4096, 4096), SHAPE(0, 0), "", NULL},
        {0, SHAPE(4096, 4100), SHAPE(0, 0), "limit-exceeded", "would expand"},
        {0, SHAPE(UINT64_C(1) << 40, UINT64_C(1) << 41), SHAPE(0, 0), "size-mismatch", "too large"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        struct torch torch = {0};
        open_dict(&torch);
        pickle_view(&torch, "w", add_storage(&torch, "F32", 23), rows[i].first, rows[i].shape,
                    rows[i].strides);
        close_dict(&torch);
        write_torch_zip("m", &torch);
        expect_only(measure("m"), rows[i].code, rows[i].words);
    }
}

TEST(a_crc_names_the_damaged_tensor_from_one_read)
{
    struct model model = small_model();
    const struct tensor *large = add_tensor(&model, "large", "F16", SHAPE(1409, 1013));
    write_model("m", model);
    for (unsigned threads = 1; threads <= 3; threads += 2) {
        bytes_read = 0;
        expect_clean(run_job((struct job){VERIFY, "m", .run.threads = threads}));
        expect(bytes_read < file_size("m") + (100 << 10));
    }
    const char *report = expect_exit(packtool("verify", "m", "-v"), 0)->out;
    expect_contains(report, "7 of the 7 that the files state");
    expect_lacks(report, "would pass");
    flip_bits("m", find_in_file("m", large->data, 32) + 2000000, 1);
    expect_clean(measure("m"));
    expect_only(import("m", "m.pack"), "crc-mismatch", "tensor large is damaged");
    expect(!exists("m.pack"));
    expect_exit(packtool("dump", "m", "large", "-o", "large.npy"), 1);
    expect_exit(packtool("dump", "m", "a.bias", "-o", "bias.npy"), 0);
    expect_exit(packtool("export", "m", "--to", "safetensors", "-o", "out"), 1);

    struct torch torch = torch_of_views();
    static const char *const words[] = {"tensor rows or another that shares its storage",
                                        "tensor part is damaged"};
    for (size_t i = 0; i < COUNT(words); i++) {
        write_torch_zip("m", &torch);
        flip_bits("m", find_in_file("m", torch.storages.tensors[i].data, 16), 1);
        expect_only(verify("m"), "crc-mismatch", words[i]);
    }
}

TEST(each_fault_of_a_zip)
{
    static const struct {
        struct torch how;
        const char *near; /* the first place with this text, */
        int distance;     /* from which a bit is flipped this far on */
        const char *code, *words;
    } rows[] = {
        {{.no_crcs = true}, .code = ""},
        {{.extra_member = ".format_version"}, .code = ""},
        {{.lacking = "byteorder"}, .code = ""},
        {{.no_storage_crcs = true}, .code = "not-weights", "skip_data"},
        {{.byte_order = "big"}, .code = "unsupported-format", "byte order \"big\""},
        {{.extra_member = "constants.pkl"}, .code = "unsupported-format", "TorchScript"},
        {{.extra_member = "DATA/1"}, .code = "duplicate-key", "is there twice"},
        {{.extra_member = "ByteOrder", .lacking = "byteorder"}, .code = "bad-header", "capitals"},
        {{.extra_member = "data/9"},
         .code = "witness-conflict",
         "data/9 is a storage that the pickle does not describe"},
        {{.lacking = "data/1"}, .code = "missing-tensor", "tensor a.bias needs the storage 1"},
        {{.lacking = "version"}, .code = "bad-header", "`version`"},
        {{.lacking = "data.pkl"}, .code = "unsupported-format", "torch.save did not write"},
        {{.no_crcs = true},
         "cpuK\7",
         4,
         "size-mismatch",
         "tensor a.bias has a storage of 24 bytes by the pickle"},
        {.near = "a.bias", 0, "crc-mismatch", "archive/data.pkl is damaged"},
        {.near = "3\nPK", 0, "crc-mismatch", "outside its weights"},
        {.near = "archive/data/1", -30, "bad-header", "data/1 does not start as"},
        {.near = "archive/data/1", -1, "bad-offset", "data/1 overlaps"},
        {.near = "archive/data/1", -42, "witness-conflict", "data/0 does not end with"},
        {.near = "PK\1\2", 0, "bad-header", "broken directory"},
        {.near = "PK\1\2", 10, "unsupported-format", "zipped again"},
        {.near = "PK\1\2", 45, "bad-offset", "past the zip's directory"},
        {.near = "PK\1\2", 34, "bad-header", "broken directory"},
        {.near = "PK\1\2", 38, ""},
        {.near = "PK\6\6", 48, "bad-offset", "bytes were lost or added"},
    };
    struct model model = small_model();
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        struct torch torch = rows[i].how;
        open_dict(&torch);
        pickle_tensors(&torch, &model);
        close_dict(&torch);
        write_torch_zip("m", &torch);
        if (rows[i].near)
            flip_bits("m", find_in_file("m", rows[i].near, strlen(rows[i].near)) + (size_t)rows[i].distance,
                      1);
        expect_only(verify("m"), rows[i].code, rows[i].words);
    }
}

/* Only the two versions in the zip64 record mean nothing to torch. */
TEST(each_byte_of_a_zips_end_counts)
{
    write_model("m", small_model());
    size_t start = find_in_file("m", LITERAL("PK\6\6"));
    for (size_t at = start; at < file_size("m"); at++) {
        name_row("byte %zu", at - start);
        flip_bits("m", at, 1);
        expect_count(measure("m")->findings.status,
                     at - start >= 12 && at - start < 16 ? PT_STATUS_OK : PT_STATUS_DAMAGED);
        flip_bits("m", at, 1);
    }
    size_t entry = find_in_file("m", LITERAL("PK\1\2"));
    flip_bits("m", entry + 38, 0x10);
    expect_only(measure("m"), "bad-header", "broken directory");
    flip_bits("m", entry + 38, 0x10);
    flip_bits("m", entry + 8, 0x20);
    expect_only(measure("m"), "unsupported-format", "compressed or encrypted");
}

TEST(each_fault_of_a_legacy_file)
{
    struct model model = small_model();
    struct torch torch = torch_of(&model);
    static const struct {
        const char *near;
        int distance;
        const char *code, *words;
    } rows[] = {
        {"M\xE9", 1, "bad-header", "version 1001"},
        {"little_endian", 13, "unsupported-format", "big-endian"},
        {"](X", 7, "witness-conflict", "does not describe"},
        {"0e.", 3, "size-mismatch", "tensor count has a storage of 1 elements by the pickle, but of 0"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        write_torch_legacy("m", &torch);
        flip_bits("m", find_in_file("m", rows[i].near, strlen(rows[i].near)) + (size_t)rows[i].distance, 1);
        expect_only(verify("m"), rows[i].code, rows[i].words);
    }
    write_torch_legacy("m", &torch);
    expect_contains(expect_exit(packtool("verify", "m"), 0)->out, "would pass");
    resize_file("m", file_size("m") - 1);
    expect_only(measure("m"), "truncated", "tensor a.weight is the first that is cut");
}

TEST(a_file_of_any_other_length_is_damaged)
{
    struct model model = small_model();
    struct torch torch = torch_of(&model);
    for (size_t form = 0; form < COUNT(writers); form++) {
        writers[form]("m.pt", &torch);
        uint64_t size = file_size("m.pt");
        resize_file("m.pt", size + 1);
        expect_codes(measure("m.pt"), "trailing-bytes");
        while (size-- > 0) {
            name_row("form %zu, %" PRIu64 " bytes", form, size);
            const void *mark = scratch_mark();
            resize_file("m.pt", size);
            expect_count(measure("m.pt")->findings.status, PT_STATUS_DAMAGED);
            scratch_release(mark);
        }
    }
}

RUN(CASE(views_have_the_values_that_their_strides_give), CASE(a_view_of_two_slabs),
    CASE(a_view_must_lie_in_its_storage_and_within_the_limit),
    CASE(a_crc_names_the_damaged_tensor_from_one_read), CASE(each_fault_of_a_zip),
    CASE(each_byte_of_a_zips_end_counts), CASE(each_fault_of_a_legacy_file),
    CASE(a_file_of_any_other_length_is_damaged))

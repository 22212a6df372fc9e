/* Files in the forms of torch.save. tests/interop/test_pytorch.py reads those that torch itself writes. */
#include "tests/base/archive/builder.h"
#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/lora.h"
#include "tests/support/packs.h"
#include "tests/support/pytorch.h"
#include "tests/support/reads.h"
#include "tests/support/safetensors.h"

#define WEIGHTS "p/pytorch_model.bin"
#define LITERAL(bytes) bytes, sizeof(bytes) - 1

static void (*const writers[])(const char *, const struct torch *) = {write_torch_zip, write_torch_legacy};

static struct model small_model(void)
{
    struct model model = {0};
    add_tensor(&model, "a.weight", "F16", SHAPE(3, 5));
    add_tensor(&model, "a.bias", "F32", SHAPE(7));
    add_tensor(&model, "count", "I64", SCALAR);
    return model;
}

static void write_model(const char *path, struct model model)
{
    struct torch torch = torch_of(&model);
    write_torch_zip(path, &torch);
}

static const char *id_as_safetensors(struct model model)
{
    write_pack("twin", &model, 1);
    return content_id(verify("twin"));
}

static size_t find_in_file(const char *path, const void *bytes, size_t size)
{
    struct bytes file = read_file(path);
    const uint8_t *found = memmem(file.data, file.size, bytes, size);
    expect(found);
    return (size_t)(found - file.data);
}

static void expect_only(struct outcome *outcome, const char *code, const char *words)
{
    expect_codes(outcome, code);
    if (*code)
        expect_finding(outcome, code, words);
}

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

#define TENSOR_OF(id, rest) \
    "U\1xctorch._utils\n_rebuild_tensor_v2\n((U\7storage" id "tQK\0K\2\x85K\1\x85\x89N" rest "tR"
#define BIAS \
    "ctorch\nFloatStorage\nU\1" \
    "1U\3cpuK\7"

/* Each row is one more key and value in a good state dict. */
TEST(what_a_pickle_may_hold)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *code, *words;
    } rows[] = {
        {LITERAL(TENSOR_OF(BIAS, "")), "", NULL},
        {LITERAL(TENSOR_OF(BIAS, "}")), "", NULL},
        {LITERAL(TENSOR_OF(BIAS, "}U\3neg\x88s")), "unsupported-type",
         "tensor x is a conjugated or negated view"},
        {LITERAL(TENSOR_OF(BIAS, "") "Nb"), "bad-header", "sets the state"},
        {LITERAL(TENSOR_OF(BIAS "K\0K\0K\0\x87", "")), "unsupported-format", "a view of a storage"},
        {LITERAL(TENSOR_OF("ctorch\nIntStorage\nU\1"
                           "1U\3cpuK\7",
                           "")),
         "witness-conflict", "storage 1 both as"},
        {LITERAL(TENSOR_OF("ctorch\nFloatStorage\nU\1"
                           "1U\3cpuK\6",
                           "")),
         "witness-conflict", "storage 1 both as"},
        {LITERAL(TENSOR_OF("ctorch\nFloatStorage\nU\1"
                           "9U\3cpuK\7",
                           "")),
         "missing-tensor", "tensor x needs the storage 9"},
        {LITERAL(TENSOR_OF("ctorch\nOddStorage\nU\1"
                           "1U\3cpuK\7",
                           "")),
         "unsupported-type", "torch.OddStorage"},
        {LITERAL("U\1xNQ"), "bad-header", "describes no storage"},
        {LITERAL("U\1xcnets\0"), "bad-header", "name of a global"},
        {LITERAL("U\1x(U\6modulecnets\nNet\nNtQ"), "unsupported-format",
         "whole pickled model, which only its classes can load, such as nets.Net"},
        {LITERAL("U\5modelctorch.nn.modules.linear\nLinear\n)\x81}b"), "unsupported-format",
         "whole pickled model"},
        {LITERAL("U\4lossctorch.nn.modules.loss\nL1Loss\n)\x81}b"), "unsafe-pickle",
         "torch.nn.modules.loss.L1Loss"},
        {LITERAL("U\1xctorch._utils\n_rebuild_sparse_tensor\n)R"), "unsupported-type",
         "tensor x is a sparse tensor"},
        {LITERAL("U\1xctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_tensor_"
                 "v2\ncargparse\nNamespace\n)}tR"),
         "unsupported-type", "tensor subclass"},
        {LITERAL("U\1xcargparse\nNamespace\n)\x81}b"), "", NULL},
        {LITERAL("U\1xcpathlib\nPosixPath\nU\1/\x85R"), "", NULL},
        {LITERAL("U\1xc__builtin__\nxrange\nK\3\x85R"), "", NULL},
        {LITERAL("U\1xc__builtin__\nset\n]\x85R"), "", NULL},
        {LITERAL("U\1x]c__builtin__\neval\nU\0\x85Ra"), "unsafe-pickle", "builtins.eval"},
        {LITERAL("U\1x\x8C\2os\x8C\6getcwd\x93"), "unsafe-pickle", "os.getcwd"},
        {LITERAL("U\1xctorch\n_utils._rebuild_tensor\n"), "unsafe-pickle", "torch:_utils._rebuild_tensor"},
        {LITERAL("U\1xctorch\nFloatStorage\n)R"), "bad-header", "calls torch.FloatStorage"},
        {LITERAL("U\1xN)R"), "bad-header", "cannot be called"},
        {LITERAL("U\1x\x82\1"), "unsupported-format", "opcode EXT1 (0x82)"},
        {LITERAL("U\1x\xFF"), "bad-header", "none of Python's"},
        {LITERAL("U\1x\x80\5N"), "", NULL},
        {LITERAL("U\1x\x80\6N"), "newer-version", "protocol"},
        {LITERAL("U\1xNr\0\1\0\0"), "", NULL},
        {LITERAL("U\1xNr\xFF\xFF\xFF\xFF"), "bad-header", "index of the memo"},
        {LITERAL("U\1xNq\2h\1"), "bad-header", "memo lacks"},
        {LITERAL("U\1x(\x85"), "bad-header", "more values"},
        {LITERAL("U\1xNtt"), "bad-header", "needs a mark"},
        {LITERAL("U\1x)Na"), "bad-header", "adds items"},
        {LITERAL("U\1x"), "bad-header", "adds items"},
        {LITERAL("U\1xN."), "bad-header", "not with one value"},
        {LITERAL("u.}("), "bad-header", "bytes after its pickle"},
        {LITERAL("U\1xX\0\0\1\0"), "truncated", "inside its pickle"},
        {LITERAL("U\1x]q\0h\0a"), "", NULL},
        {LITERAL("U\1x]" TENSOR_OF(BIAS, "") "\x86"
                                             "a"),
         "dropped-tensor", "values at x/0/1"},
        {LITERAL("U\1xN"
                 "U\1\xFF"
                 "ctorch._utils\n_rebuild_qtensor\n)R"),
         "bad-header", "not UTF-8"},
    };
    struct model model = small_model();
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        struct torch torch = {0};
        open_dict(&torch);
        pickle_tensors(&torch, &model);
        add_bytes(&torch.pickle, rows[i].bytes, rows[i].size);
        close_dict(&torch);
        write_torch_zip("m", &torch);
        expect_only(measure("m"), rows[i].code, rows[i].words);
    }
}

static void write_with_value(const char *key, const char *value)
{
    struct model model = small_model();
    struct torch torch = torch_of(&model);
    pickle_text(&torch, key);
    add_text(&torch.pickle, "%ss", value);
    write_torch_zip("m", &torch);
}

TEST(nesting_and_sharing_are_bounded)
{
    write_with_value("x", text("N%s", repeated("\x85", 63)));
    expect_clean(measure("m"));
    write_with_value("x", text("N%s", repeated("\x85", 64)));
    expect_only(measure("m"), "limit-exceeded", "64 deep");
    write_with_value("x", text("N%s", repeated("q\1h\1\x86", 5)));
    expect_clean(measure("m"));
    write_with_value("x", text("N%s", repeated("q\1h\1\x86", 60)));
    expect_only(measure("m"), "limit-exceeded", "too many values");
}

TEST(code_outside_the_weights_can_be_allowed_and_a_container_remembers_it)
{
    write_with_value("hparams", "cos\ngetcwd\n)R");
    expect_exit(packtool("measure", "m"), 3);
    expect_text(content_id(expect_round_trip_allowing("m", "unsafe-pickle")),
                id_as_safetensors(small_model()));
    expect_only(verify("round.pack"), "unsafe-pickle", "os.getcwd");
    write_with_value("b.weight", "cos\ngetcwd\n)R");
    expect_finding(run_job((struct job){MEASURE, "m", .allow = "unsafe-pickle"}), "unsupported-type",
                   "b.weight is whatever os.getcwd makes");
    write_with_value("x", "(ios\ngetcwd\n");
    expect_finding(expect_codes(measure("m"), "unsafe-pickle unsupported-format"), "unsafe-pickle",
                   "os.getcwd");
}

static void add_nested(struct torch *torch, const char *key, struct model model)
{
    pickle_text(torch, key);
    open_dict(torch);
    pickle_tensors(torch, &model);
    close_dict(torch);
}

TEST(one_nested_dict_is_taken_and_several_are_listed)
{
    struct model model = small_model();
    struct model average = model_part(&model, 0, 2);
    struct torch torch = {0};
    open_dict(&torch);
    add_nested(&torch, "optimizer", average);
    add_nested(&torch, "state_dict", model);
    pickle_view(&torch, "step", add_storage(&torch, "I64", 1), 0, SCALAR, SCALAR);
    close_dict(&torch);
    write_torch_zip("m", &torch);
    struct outcome *outcome = expect_clean(expect_round_trip("m"));
    expect_text(content_id(outcome), id_as_safetensors(model));
    expect_finding(outcome, "left-out", "under state_dict", "optimizer, step");

    add_nested(&torch, "ema", average);
    pickle_raw(&torch, "s");
    write_torch_zip("p/m.pt", &torch);
    expect_only(measure("p"), "several-packs", "2 dicts that could be the model: state_dict, ema");
    expect_json(expect_exit(packtool("verify", "p", "--state-dict", "ema", "--json"), 0), "content_id",
                id_as_safetensors(average));
    expect_contains(expect_exit(packtool("verify", "p", "--state-dict", "em"), 2)->err,
                    "it has these: state_dict, ema");
    expect_exit(packtool("verify", "twin", "--state-dict", "ema"), 2);
    expect_exit(packtool("diff", "twin", "p", "--state-dict", "ema"), 0);
    /* A batch does not take one choice's output for the other's. */
    expect_exit(packtool("batch", "p", "-o", "out", "--state-dict", "ema"), 0);
    expect_exit(packtool("batch", "p", "-o", "out", "--state-dict", "state_dict"), 0);
    expect_text(content_id(verify("out")), id_as_safetensors(model));

    torch = (struct torch){0};
    pickle_raw(&torch, "}");
    add_nested(&torch, "optimizer", model);
    pickle_raw(&torch, "s");
    write_torch_zip("m", &torch);
    expect_only(measure("m"), "not-a-pack", "no dict of named tensors");
}

TEST(a_key_alone_does_not_hide_a_model)
{
    struct model generator = {0};
    add_tensor(&generator, "cpu", "U8", SHAPE(11));
    static const char *const keys[] = {"best_loss_model", "upscaler", "optimized_model", "optimizer_state"};
    for (size_t i = 0; i < 2 * COUNT(keys); i++) {
        name_row("row %zu", i);
        struct torch torch = {0};
        open_dict(&torch);
        add_nested(&torch, keys[i / 2], i % 2 ? generator : small_model());
        pickle_raw(&torch, "U\3ema}(U\7a.scaleK\2");
        struct model model = small_model();
        pickle_tensors(&torch, &model);
        close_dict(&torch);
        pickle_tensors(&torch, &generator);
        close_dict(&torch);
        write_torch_zip("m", &torch);
        if (i % 2 == 0 && i < 6)
            expect_only(measure("m"), "several-packs", text("the model: %s, ema", keys[i / 2]));
        else
            expect_finding(expect_clean(measure("m")), "left-out", "under ema", "a.scale", "cpu");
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

TEST(other_files_under_torchs_names)
{
    write_text("m.pt", "\x80\x04}.");
    expect_only(measure("m.pt"), "unsupported-format", "a pickle that torch.save did not write");
    write_text("m.pt", "version https://git-lfs.github.com/spec/v1\n");
    expect_only(measure("m.pt"), "not-weights", "LFS pointer");
    write_file(WEIGHTS,
               build_archive(TAR, MEMBERS({.name = "pickle"}, {.name = "tensors"}, {.name = "storages"})));
    expect_only(measure("p"), "unsupported-format", "first format of torch.save");
    expect_only(measure(WEIGHTS), "unsupported-format", "first format of torch.save");

    /* An archive of a checkpoint's folder is still an archive. */
    struct members members = {0};
    write_model(WEIGHTS, small_model());
    add_folder(&members, "p", "p/");
    write_file("p.zip", build_archive(ZIP_STORED, &members));
    expect_text(content_id(verify("p.zip")), content_id(verify("p")));
}

TEST(a_slice_is_refused_as_one)
{
    static const char *const rows[][2] = {{"consolidated.00.pth", NULL},
                                          {"consolidated.00.pth consolidated.01.pth", "Meta's"},
                                          {"consolidated.03.pth", "Meta's"},
                                          {"__0_0.distcp __1_0.distcp", "distributed"},
                                          {"model_optim_rng.pt", "Megatron"},
                                          {"mp_rank_00_model_states.pt", "model-parallel"},
                                          {"bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", "DeepSpeed"},
                                          {"model_world_size_1_rank_0.pt", NULL},
                                          {"model_world_size_8_rank_0.pt", "FSDP"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        for (char *names = text("%s", rows[i][0]); names;)
            write_model(text("p/%s", strsep(&names, " ")), small_model());
        expect_only(verify("p"), rows[i][1] ? "model-slice" : "", rows[i][1]);
        expect(pt_findings_ok(&run_job((struct job){VERIFY, "p", .allow = "model-slice"})->findings));
    }
    for (uint64_t rows_of_query = 6; rows_of_query <= 12; rows_of_query += 3) {
        struct model model = {0};
        add_tensor(&model, "layers.0.attention_norm.weight", "BF16", SHAPE(12));
        add_tensor(&model, "layers.0.attention.wq.weight", "BF16", SHAPE(rows_of_query, 12));
        write_model("m", model);
        expect_only(measure("m"), rows_of_query == 6 ? "model-slice" : "", "model-parallel set of 2");
    }
}

TEST(which_file_a_folder_means)
{
    static const char *const rows[][2] = {
        {"pytorch_model.bin training_args.bin optimizer.pt rng_state.pth best.pt model.onnx",
         "pytorch_model.bin"},
        {"pytorch_model.bin pytorch_model.fp16.bin pytorch_model.bin.index.json adapter_model.bin",
         "pytorch_model.bin"},
        {"pytorch_model.bin model.safetensors", "model.safetensors"},
        {"pytorch_model.bin model.fp16.safetensors", "model.fp16.safetensors"},
        {"adapter_model.bin training_args.bin", "adapter_model.bin"},
        {"adapter_model.bin adapter_model.safetensors", "adapter_model.safetensors"},
        {"unet/diffusion_pytorch_model.bin unet/diffusion_pytorch_model.fp16.bin",
         "diffusion_pytorch_model.bin"},
        {"last.ckpt scheduler.pt", "last.ckpt"},
        {"training_args.bin optimizer.pt", NULL}};
    struct model model = small_model();
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        for (char *names = text("%s", rows[i][0]); names;) {
            const char *path = text("p/%s", strsep(&names, " "));
            if (pt_ends_with(path, ".safetensors"))
                write_safetensors(path, &model);
            else if (pt_ends_with(path, ".json") || pt_ends_with(path, ".onnx"))
                write_text(path, "{}");
            else
                write_model(path, model);
        }
        if (rows[i][1])
            expect_text(files_of(expect_clean(verify("p"))), rows[i][1]);
        else
            expect_codes(verify("p"), "not-a-pack");
    }
    write_model(WEIGHTS, model);
    write_pack("p", &model, 1);
    expect_text(files_of(run_job((struct job){VERIFY, "p", .select = "pytorch"})), "pytorch_model.bin");
    expect_text(files_of(run_job((struct job){VERIFY, "p", .select = "model"})), "model.safetensors");
}

/* A name that starts with + is a whole model, and any other is a small file. */
TEST(a_stray_file_does_not_stand_for_the_model)
{
    static const struct {
        const char *names, *code, *taken;
    } rows[] = {
        {"config.json +model.safetensors.part stats.pt", "unfinished-download", NULL},
        {"config.json .cache/huggingface/download/x.incomplete stats.pt", "unfinished-download", NULL},
        {"config.json mm_projector.bin", "not-a-pack", NULL},
        {"config.json +last.ckpt", "", "last.ckpt config.json"},
        {"+tf_model.h5 stats.pt", "unsupported-format", NULL},
        {"+last.ckpt data.npz", "", "last.ckpt"},
        {"+final/model.safetensors data/train.pt stats.pt", "", "model.safetensors"},
        {"+final/model.safetensors +run/last.ckpt run/config.json", "several-packs", NULL},
        {"+pytorch_model.bin extra.safetensors", "", "pytorch_model.bin"},
        {"+pytorch_model.bin +value_head.safetensors", "", "pytorch_model.bin"},
        {"+pytorch_model.bin +gptq-4bit.safetensors", "", "gptq-4bit.safetensors"},
    };
    struct design design = tiny_design("llama");
    struct model whole = build_model(&design);
    struct model small = small_model();
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].names);
        for (char *names = text("%s", rows[i].names); names;) {
            const char *name = strsep(&names, " ");
            const struct model *model = *name == '+' ? &whole : &small;
            const char *path = text("p/%s", name + (*name == '+'));
            if (pt_ends_with(path, ".json"))
                write_text(path, config_text(&whole));
            else if (strstr(path, ".safetensors"))
                write_safetensors(path, model);
            else if (pt_matches_any(path, PT_PATTERNS("*.pt", "*.bin", "*.ckpt")))
                write_model(path, *model);
            else
                write_text(path, repeated("x", model == &whole ? 9000 : 9));
        }
        struct outcome *outcome = expect_codes(verify("p"), rows[i].code);
        if (rows[i].taken)
            expect_text(files_of(outcome), rows[i].taken);
    }
    write_model("q/stats.pt", small);
    write_text("q/config.json", config_text(&whole));
    expect_clean(run_job((struct job){VERIFY, "q", .select = "stats"}));
    const char *id = content_id(import("p", "q/m.pack"));
    expect_text(content_id(verify("q")), id);
    expect_finding(verify("q"), "left-out", "stats.pt");
}

TEST(an_export_carries_no_pickle_in_silence)
{
    static const struct {
        const char *name;
        enum { CLEAN, CODE, MODEL, SCRIPT, EMPTY } holds;
        bool is_copied;
        const char *verify_says, *export_says;
    } rows[] = {
        {"extra.pt", CLEAN, true, NULL, NULL},
        {"extra.pt", CODE, false, NULL, "os.getcwd"},
        {"extra.bin", CODE, false, NULL, "os.getcwd"},
        {"epoch=1.ckpt", MODEL, false, NULL, "a second model"},
        {"old/pytorch_model.bin", MODEL, false, NULL, "a second model"},
        {"2_Dense/pytorch_model.bin", MODEL, true, NULL, NULL},
        {"2_Dense/pytorch_model.bin", CODE, true, "os.getcwd", "copied unchecked"},
        {"vocoder/pytorch_model.bin", SCRIPT, true, "TorchScript", "copied unchecked"},
        {"adapter_model.bin", EMPTY, true, "no dict", NULL},
    };
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        write_pack("p", &model, 1);
        write_text("p/2_Dense/config.json", "{}");
        struct model held = rows[i].holds == MODEL   ? model
                            : rows[i].holds == EMPTY ? (struct model){0}
                                                     : small_model();
        struct torch torch = torch_of(&held);
        torch.extra_member = rows[i].holds == SCRIPT ? "constants.pkl" : NULL;
        if (rows[i].holds == CODE)
            pickle_raw(&torch, "U\7hparamscos\ngetcwd\n)Rs");
        write_torch_zip(text("p/%s", rows[i].name), &torch);
        struct outcome *outcome = import("p", "p.pack");
        expect(pt_findings_ok(&outcome->findings));
        expect_only(outcome, rows[i].verify_says ? "passed-over" : "", rows[i].verify_says);
        const struct command *run =
            expect_exit(packtool("export", i % 2 ? "p" : "p.pack", "--to", "safetensors", "-o", "out"), 0);
        const char *report = text("%s%s", run->out, run->err);
        expect(exists(text("out/%s", rows[i].name)) == rows[i].is_copied);
        if (rows[i].export_says)
            expect_contains(report, rows[i].export_says);
        else
            expect_lacks(report, "unchecked, as");
    }
}

TEST(shards_are_held_against_their_index)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    const char *names[] = {"pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"};
    for (size_t i = 0; i < COUNT(names); i++)
        write_model(text("p/%s", names[i]), model_part(&model, i, COUNT(names)));
    write_index(WEIGHTS ".index.json", &model, names, COUNT(names));
    write_text("p/config.json", config_text(&model));
    struct outcome *outcome = expect_clean(expect_round_trip("p"));
    expect(outcome->pack.family_rules);
    expect_text(witnesses_of(outcome, "shard_count"), "index=2, file names=2, files present=2");
    expect_text(content_id(outcome), id_as_safetensors(model));
    expect_text(content_id(verify(text("p/%s", names[1]))), content_id(outcome));
    expect_exit(packtool("export", "round.pack", "--to", "safetensors", "-o", "out"), 0);
    expect_text(list_files("out"), "config.json model.safetensors");

    edit_text(WEIGHTS ".index.json", "lm_head", "no_head");
    expect_codes(measure("p"), "index-mismatch");
    edit_text(WEIGHTS ".index.json", "no_head", "lm_head");
    remove_tree(text("p/%s", names[0]));
    expect_only(measure("p"), "missing-file", names[0]);
}

/* The head comes first here, and must not be the name that stays. */
TEST(a_tied_head_goes_only_if_the_config_ties_it)
{
    struct design design = tiny_design("llama");
    design.tied = true;
    struct model model = build_model(&design);
    struct tensor embedding = *find_tensor(&model, "model.embed_tokens.weight");
    struct model rest = build_model(&design);
    remove_tensor(&rest, embedding.name);
    struct torch torch = {0};
    append_tensor(&torch.storages, embedding);
    open_dict(&torch);
    pickle_view(&torch, "lm_head.weight", 0, 0, embedding.shape, SHAPE(design.width, 1));
    pickle_view(&torch, embedding.name, 0, 0, embedding.shape, SHAPE(design.width, 1));
    pickle_tensors(&torch, &rest);
    close_dict(&torch);
    write_torch_zip(WEIGHTS, &torch);
    write_text("p/config.json", config_text(&model));
    struct outcome *outcome = expect_clean(expect_round_trip("p"));
    expect_text(content_id(outcome), id_as_safetensors(model));
    expect(!pt_segment_of_tensor(&outcome->pack.map, 0)->is_view);

    /* A head with a storage of its own stays, and so does one that the config does not tie. */
    embedding.name = "lm_head.weight";
    append_tensor(&model, embedding);
    write_model("q/pytorch_model.bin", model);
    write_text("q/config.json", config_text(&model));
    expect_text(content_id(verify("q")), id_as_safetensors(model));
    set_config(&model, "tie_word_embeddings", "false");
    write_text("p/config.json", config_text(&model));
    expect_text(content_id(expect_clean(verify("p"))), id_as_safetensors(model));
}

TEST(an_encoder_and_a_decoder_share_one_name)
{
    static const struct {
        const char *family, *is_tied;
        size_t count;
    } rows[] = {{"t5", "true", 1},
                {"t5", "false", 2},
                {"bart", "true", 1},
                {"bart", "false", 4},
                {"other", "true", 4}};
    struct torch torch = {0};
    unsigned storage = add_storage(&torch, "F32", 15);
    open_dict(&torch);
    for (char *names = text("encoder.embed_tokens shared decoder.embed_tokens lm_head"); names;)
        pickle_view(&torch, text("%s.weight", strsep(&names, " ")), storage, 0, SHAPE(3, 5), SHAPE(5, 1));
    close_dict(&torch);
    write_torch_zip(WEIGHTS, &torch);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        write_text("p/config.json", text("{\"model_type\": \"%s\", \"tie_word_embeddings\": %s}",
                                         rows[i].family, rows[i].is_tied));
        struct outcome *outcome = expect_clean(verify("p"));
        expect_count(outcome->pack.tensors.count, rows[i].count);
        expect(pt_pack_find(&outcome->pack, "shared.weight"));
    }
}

static struct model under(const char *prefix, struct model model)
{
    for (size_t i = 0; i < model.count; i++)
        model.tensors[i].name = text("%s%s", prefix, model.tensors[i].name);
    return model;
}

TEST(a_trainers_prefixes_are_taken_off)
{
    struct design design = tiny_design("llama");
    static const char *const prefixes[] = {"module._orig_mod.", "model.", "actor.lm.", "language_model."};
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        name_row("%s", prefixes[i]);
        struct model model = under(prefixes[i], build_model(&design));
        struct model bare = build_model(&design);
        append_tensor(&bare, *add_tensor(&model, "loss.weight", "F32", SHAPE(7)));
        write_model("p/last.ckpt", model);
        write_text("p/config.json", config_text(&model));
        expect_text(content_id(expect_clean(verify("p"))), id_as_safetensors(bare));
    }

    struct model both = under("student.", build_model(&design));
    add_tensor(&both, "teacher.lm_head.weight", "F32", SHAPE(3, 5));
    write_model("p/last.ckpt", both);
    expect_contains(expect_exit(packtool("export", "p", "--to", "safetensors", "-o", "out"), 3)->err,
                    "start with student.");
    expect_json(expect_exit(packtool("verify", "p", "--state-dict", "student.", "--json"), 0), "content_id",
                id_as_safetensors(build_model(&design)));
    expect_exit(packtool("verify", "p", "--state-dict", "./student."), 0);
    expect_exit(packtool("verify", "p", "--state-dict", "pupil."), 2);
}

TEST(a_prefix_without_rules_is_taken_off_or_refused)
{
    static const struct {
        const char *file, *prefix, *head, *read_as;
    } rows[] = {
        {"last.ckpt", "", "classifier", ""},
        {"last.ckpt", "vit.", "classifier", "vit."},
        {"last.ckpt", "model.vit.", "model.classifier", "vit."},
        {"last.ckpt", "net.", "net.pooler", ""},
        {"last.ckpt", "mine.", "mine.lm_head", ""},
        {"last.ckpt", "mine.", "mine.pooler", NULL},
        {"last.ckpt", "mine.", "classifier", NULL},
        {"pytorch_model.bin", "mine.", "classifier", NULL},
        {"pytorch_model.bin", "mine.own.", "classifier", "mine.own."},
        {"last.ckpt", "mine.own.", "classifier", NULL},
        {"pytorch_model.bin", "roberta.", "classifier", "roberta."},
        {"pytorch_model.bin", "mine.", "mine.pooler", NULL},
        {"pytorch_model.bin", "net.", "classifier", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("row %zu", i);
        struct model model = {0};
        add_tensor(&model, text("%sembeddings.weight", rows[i].prefix), "F32", SHAPE(2, 7));
        add_tensor(&model, text("%sencoder.layer.0.weight", rows[i].prefix), "F32", SHAPE(3, 7));
        add_tensor(&model, text("%s.weight", rows[i].head), "F32", SHAPE(5, 3));
        write_model(text("p/%s", rows[i].file), model);
        write_text("p/config.json", "{\"model_type\": \"vit\"}");
        const char *report =
            expect_exit(packtool("export", "p", "--to", "safetensors", "-o", "out"), rows[i].read_as ? 0 : 3)
                ->err;
        if (rows[i].read_as)
            expect(pt_pack_find(&verify("out")->pack, text("%sembeddings.weight", rows[i].read_as)));
        else
            expect_contains(report, text("which is %.4s", rows[i].prefix));
    }

    /* Most classes have such names, but a trainer gives them to any body. */
    struct model body = {0};
    add_tensor(&body, "model.layers.0.weight", "F32", SHAPE(3, 7));
    write_model(WEIGHTS, body);
    expect(pt_pack_find(&verify("p")->pack, "model.layers.0.weight"));
    move_file(WEIGHTS, "p/last.ckpt");
    expect(pt_pack_find(&verify("p")->pack, "layers.0.weight"));
}

TEST(a_convention_applies_to_tensors_that_lie_in_order)
{
    struct model model = {0};
    struct affine layer = random_affine("m", (struct affine){24, 96, 32, .bits = 4, .shuffled = true});
    add_gptq(&model, "a", &layer, 2);
    add_gptq(&model, "b", &layer, 2);
    set_config(&model, "quantization_config", gptq_config(&layer, 2));
    const char *id = id_as_safetensors(model);
    write_text("p/config.json", config_text(&model));
    remove_tensor(&model, "b.scales");
    unsigned scales = (unsigned)(find_tensor(&model, "a.scales") - model.tensors);
    for (int is_turned = 0; is_turned <= 1; is_turned++) {
        struct torch torch = torch_of(&model);
        pickle_view(&torch, "b.scales", scales, 0, SHAPE(3, 24), is_turned ? SHAPE(1, 3) : SHAPE(24, 1));
        pickle_raw(&torch, "s");
        write_torch_zip(WEIGHTS, &torch);
        if (is_turned)
            expect_only(measure("p"), "unsupported-type", "tensor b.scales is a strided view");
        else
            expect_text(content_id(expect_clean(expect_round_trip("p"))), id);
    }
}

TEST(a_pickled_adapter_merges_and_is_screened_beside_its_base)
{
    struct design design = tiny_design("llama");
    struct model base = build_model(&design);
    struct lora lora = begin_lora(&base);
    adapt_layers(&lora, design.layers, "self_attn.q_proj");
    write_pack("base", &base, 1);
    write_lora("lora", &lora);
    move_file("lora/adapter_model.safetensors", "elsewhere");
    write_model("lora/adapter_model.bin", lora.adapter);
    write_model("lora/training_args.bin", small_model());
    write_safetensors("lora/checkpoint-5/adapter_model.safetensors", &base);
    static const char *const names[] = {"lora", "lora/adapter_model.bin"};
    for (size_t i = 0; i < COUNT(names); i++) {
        expect_exit(
            packtool("export", "base", "--adapter", names[i], "--to", "safetensors", "-o", "out", "--force"),
            0);
        expect_text(content_id(verify("out")), id_as_safetensors(lora.merged));
    }
    move_file("lora/adapter_model.bin", "base/adapter_model.bin");
    expect_clean(verify("base"));
    flip_bits("base/adapter_model.bin",
              find_in_file("base/adapter_model.bin", lora.adapter.tensors->data, 32), 1);
    expect_only(verify("base"), "crc-mismatch", "adapter_model.bin");
}

RUN(CASE(views_have_the_values_that_their_strides_give), CASE(a_view_of_two_slabs),
    CASE(a_view_must_lie_in_its_storage_and_within_the_limit), CASE(what_a_pickle_may_hold),
    CASE(nesting_and_sharing_are_bounded),
    CASE(code_outside_the_weights_can_be_allowed_and_a_container_remembers_it),
    CASE(one_nested_dict_is_taken_and_several_are_listed), CASE(a_crc_names_the_damaged_tensor_from_one_read),
    CASE(each_fault_of_a_zip), CASE(each_byte_of_a_zips_end_counts), CASE(a_key_alone_does_not_hide_a_model),
    CASE(a_stray_file_does_not_stand_for_the_model), CASE(an_export_carries_no_pickle_in_silence),
    CASE(an_encoder_and_a_decoder_share_one_name), CASE(a_prefix_without_rules_is_taken_off_or_refused),
    CASE(each_fault_of_a_legacy_file), CASE(a_file_of_any_other_length_is_damaged),
    CASE(other_files_under_torchs_names), CASE(a_slice_is_refused_as_one), CASE(which_file_a_folder_means),
    CASE(shards_are_held_against_their_index), CASE(a_tied_head_goes_only_if_the_config_ties_it),
    CASE(a_trainers_prefixes_are_taken_off), CASE(a_convention_applies_to_tensors_that_lie_in_order),
    CASE(a_pickled_adapter_merges_and_is_screened_beside_its_base))

/* What a pickle may hold, and which of its dicts is the model. */
#include "tests/formats/pytorch/fixture.h"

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

RUN(CASE(what_a_pickle_may_hold), CASE(nesting_and_sharing_are_bounded),
    CASE(code_outside_the_weights_can_be_allowed_and_a_container_remembers_it),
    CASE(one_nested_dict_is_taken_and_several_are_listed), CASE(a_key_alone_does_not_hide_a_model))

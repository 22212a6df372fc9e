/* diff --imatrix. */
#include <math.h>

#include "tests/pipeline/diff/fixtures.h"
#include "tests/support/imatrix.h"

#define STACK "blk.0.ffn_up_exps.weight"
#define weighed_diff(...) diff_json(__VA_ARGS__, "--imatrix", "m.dat")

static void *filled(struct model *model, const char *name, const char *type, struct shape shape)
{
    struct tensor *tensor = add_tensor(model, name, type, shape);
    bool is_wide = strcmp(type, "F64") == 0;
    for (uint64_t i = 0; i < shape_elements(shape); i++)
        memcpy(tensor->data + i * (is_wide ? 8 : 4), is_wide ? (void *)&(double){1} : &(float){1},
               is_wide ? 8 : 4);
    return tensor->data;
}

static struct gguf unknown_model(void)
{
    struct gguf gguf = {0};
    set_gguf_string(&gguf, "general.architecture", "other");
    return gguf;
}

/* All weights are 1, so a matrix's weighted sum of squares is its size. */
TEST(each_column_of_each_expert_has_its_weight)
{
    enum { EXPERTS = 3, ROWS = 701, COLUMNS = 1031, SIZE = EXPERTS * ROWS * COLUMNS };
    struct model means = {0};
    float *importance = add_imatrix_entry(&means, STACK, EXPERTS, COLUMNS);
    memset(importance + COLUMNS, 0, COLUMNS * sizeof *importance);
    write_file("m.dat", imatrix_as_dat(&means));
    struct gguf gguf = unknown_model();
    float *values = filled(&gguf.model, STACK, "F32", SHAPE(EXPERTS, ROWS, COLUMNS));
    write_gguf("a.gguf", &gguf);
    static const size_t places[] = {4097, ROWS * COLUMNS, (1 << 21) + 5, SIZE - 1};
    double error = 0;
    for (size_t i = 0; i < COUNT(places); i++) {
        const float *own = importance + places[i] / ROWS / COLUMNS * COLUMNS;
        double sum = 0;
        for (size_t column = 0; column < COLUMNS; column++)
            sum += own[column];
        values[places[i]] = 3;
        error += 4 * (sum > 0 ? own[places[i] % COLUMNS] * COLUMNS / sum : 1);
    }
    write_gguf("b.gguf", &gguf);
    struct command *command = expect_exit(weighed_diff("a.gguf", "b.gguf"), 1);
    expect_near(command, WORST "weighted_rms", sqrt(error / SIZE));
    expect_near(command, WORST "relative_rms", sqrt(16.0 / SIZE));
}

TEST(the_weighted_error_orders_and_judges)
{
    struct model means = {0};
    memcpy(add_imatrix_entry(&means, "blk.0.x.weight", 1, 2), (float[]){1, 31}, 8);
    memcpy(add_imatrix_entry(&means, "blk.0.y.weight", 1, 2), (float[]){1, 31}, 8);
    write_file("m.dat", imatrix_as_dat(&means));
    struct gguf gguf = unknown_model();
    float *x = filled(&gguf.model, "blk.0.x.weight", "F32", SHAPE(8, 2));
    double *y = filled(&gguf.model, "blk.0.y.weight", "F64", SHAPE(32, 2));
    float *z = filled(&gguf.model, "token_embd.weight", "F32", SHAPE(8, 2));
    filled(&gguf.model, "norm.weight", "F32", SHAPE(2));
    write_gguf("a.gguf", &gguf);
    x[0] = 2;
    y[1] = 2;
    z[0] = 1.5F;
    write_gguf("b.gguf", &gguf);
    expect_exit(diff_json("a.gguf", "b.gguf", "--tolerance", "0.2"), 1);
    struct command *command = expect_exit(weighed_diff("a.gguf", "b.gguf", "--tolerance", "0.2"), 0);
    expect_json(command, WORST "imatrix_entry", "blk.0.y.weight");
    expect_near(command, WORST "weighted_rms", sqrt(31.0 / 16 / 64));
    expect_near(command, "diff.layers.0.weighted_rms", sqrt(31.0 / 16 / 64));
    expect_json(command, "diff.tensors.1.imatrix_entry", "null");
    expect_near(command, "diff.tensors.1.weighted_rms", 0.125);
    expect_near(command, "diff.tensors.2.weighted_rms", 0.0625);
    expect_json(command, "diff.imatrix.tensors", "2");
    expect_near(command, "diff.imatrix.weighted_rms", sqrt((31.0 / 16 + 1.0 / 16) / 80));
    expect_json(command, "diff.imatrix.without_entry", "[\"token_embd.weight\"]");

    command =
        expect_exit(packtool("diff", "a.gguf", "b.gguf", "--imatrix", "m.dat", "--tolerance", "0.15"), 1);
    expect_contains(command->err, "blk.0.y.weight differs by a weighted RMS of 0.173993");
    expect_contains(command->out, "overall RMS: 0.158 weighted, 0.158 plain");
    expect_contains(command->out, "1 without an entry");
    expect_contains(command->out, "     0.174     0.125 ");

    x[3] = NAN;
    write_gguf("b.gguf", &gguf);
    command = expect_exit(weighed_diff("a.gguf", "b.gguf", "--tolerance", "9"), 1);
    expect_json(command, WORST "weighted_rms", "null");
}

static struct gguf write_tiny(const char *family, uint64_t layers)
{
    struct design design = tiny_design(family);
    design.layers = layers;
    design.tied = true;
    struct model model = build_whole_model(&design);
    write_both(&model, &model);
    struct gguf gguf = convert_to_gguf(&design, &model);
    write_gguf("c.gguf", &gguf);
    return gguf;
}

TEST(a_tied_embedding_takes_the_outputs_entry)
{
    struct gguf gguf = write_tiny("gpt2", 2);
    struct model means = imatrix_of(&gguf);
    add_imatrix_entry(&means, "output.weight", 1, tiny_design("gpt2").width);
    write_file("m.dat", imatrix_as_dat(&means));
    scale_tensor(&gguf.model, "token_embd.weight", 1.5F);
    write_gguf("c.gguf", &gguf);
    struct command *command = expect_exit(weighed_diff("a", "c.gguf"), 1);
    expect_json(command, "diff.counts.different", "1");
    expect_json(command, WORST "name", "token_embd.weight");
    expect_json(command, WORST "imatrix_entry", "output.weight");
}

TEST(the_imatrixs_fault_is_neither_packs)
{
    struct gguf shallow = write_tiny("llama", 2);
    struct model means = imatrix_of(&shallow);
    write_file("m.dat", imatrix_as_dat(&means));
    expect_exit(weighed_diff("a", "c.gguf"), 0);
    expect_json(expect_exit(weighed_diff("a", "b", "--no-family-rules"), 3), "findings.1.code",
                "not-exportable");
    write_tiny("llama", 3);
    struct command *command = expect_exit(weighed_diff("a", "c.gguf"), 3);
    expect_json(command, "findings.0.code", "wrong-imatrix");
    expect_json(command, "diff.a.has_errors", "false");
    expect(!json_at(command->json, "diff.tensors"));
    expect_json(expect_exit(weighed_diff("a", "c.gguf", "--allow", "wrong-imatrix"), 0),
                "diff.imatrix.tensors", "14");
    resize_file("m.dat", 100);
    command = expect_exit(packtool("diff", "a", "b", "--imatrix", "m.dat"), 2);
    expect_contains(command->err, "bad-imatrix");
    expect_lacks(command->out, "The fault is in");
}

RUN(CASE(each_column_of_each_expert_has_its_weight), CASE(the_weighted_error_orders_and_judges),
    CASE(a_tied_embedding_takes_the_outputs_entry), CASE(the_imatrixs_fault_is_neither_packs))

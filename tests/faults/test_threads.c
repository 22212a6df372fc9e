/* Each parallel pass gives the same result on one thread as on four. `scripts/test --threads` runs this under
 * ThreadSanitizer. Every pack is many slabs long, as a shorter one gets no second thread. */
#include <sys/resource.h>

#include "tests/faults/samples.h"
#include "tests/formats/q4nx/builder.h"
#include "tests/formats/safetensors/quantised/builder/numbers.h"
#include "tests/pipeline/open/downloads.h"
#include "tests/support/hub.h"

static struct command *run_on(const char *threads, int status, const char *const *arguments)
{
    const char *words[16] = {0};
    size_t count = 0;
    for (; arguments[count]; count++)
        words[count] = arguments[count];
    words[count] = "--json";
    words[count + 1] = "--threads";
    words[count + 2] = threads;
    remove_tree("first");
    if (exists("out"))
        move_file("out", "first");
    struct command *run = finish_packtool(start_packtool(words, NULL));
    if (run->status != status)
        fail_at(HERE, "%s gave %d: %.2000s%.6000s", words[0], run->status,
                run->json ? json_text(run->json, "findings") : "", run->err);
    return run;
}

/* Leaves the output as "out". */
static void compare_runs(int status, const char *const *arguments)
{
#ifdef __SANITIZE_THREAD__
    /* One thread has no races. The other builds make the comparison. */
    run_on("4", status, arguments);
#else
    const struct command *one = run_on("1", status, arguments);
    const struct command *four = run_on("4", status, arguments);
    if (exists("first"))
        expect_same_files("out", "first");
    static const char *const keys[] = {"findings", "content_id", "origin", "bytes", "values", "diff"};
    for (size_t i = 0; i < COUNT(keys); i++)
        expect_text(json_text(four->json, keys[i]), json_text(one->json, keys[i]));
#endif
}

static void run_every_pass(bool to_gguf)
{
    record_local_dir("pack");
    compare_runs(0, ARGUMENTS("import", "pack", "-o", "out", "--verify", "full"));
    move_file("out", "m.pack");
    expect(file_size("m.pack") > 768 << 10);
    compare_runs(0, ARGUMENTS("restore", "m.pack", "-o", "out"));
    if (to_gguf)
        compare_runs(0, ARGUMENTS("export", "pack", "--to", "gguf", "--no-tokenizer", "-o", "out"));
    if (to_gguf)
        compare_runs(
            0, ARGUMENTS("export", "pack", "--to", "gguf", "--no-tokenizer", "--bits", "12", "-o", "out"));
    compare_runs(0, ARGUMENTS("export", "m.pack", "--to", "safetensors", "--type", "bf16", "-o", "out"));
    move_file("out", "rounded");
    compare_runs(0, ARGUMENTS("diff", "pack", "rounded", "--tolerance", "0.01"));
    for (uint64_t part = 1; part < 8; part++)
        flip_bits("m.pack", file_size("m.pack") / 8 * part, 1);
    compare_runs(1, ARGUMENTS("verify", "m.pack"));
}

TEST(models_in_safetensors_and_gguf)
{
    static const char *const families[] = {"llama", "gpt2"};
    for (unsigned row = 0; row < 2 * COUNT(families); row++) {
        begin_row("row %u", row);
        struct design design = tiny_design(families[row / 2]);
        design.layers = 1;
        design.width = 192;
        design.head_size = 32;
        design.mlp_width = 800;
        design.matrix_type = row == 1 ? "Q8_0" : "F16";
        design.vocabulary = 1500;
        struct model model = build_model(&design);
        struct gguf gguf = convert_to_gguf(&design, &model);
        const char *epsilon =
            row < 2 ? "llama.attention.layer_norm_rms_epsilon" : "gpt2.attention.layer_norm_epsilon";
        set_gguf_key(&gguf, (struct gguf_key){epsilon, GGUF_F32, .bits = bits_of(1e-5F)});
        if (row % 2)
            write_split_gguf("pack/m", &gguf, 2);
        else
            write_pack("pack", &model, 2);
        run_every_pass(true);
    }
}

TEST(quantised_matrices)
{
    /* GPTQ in act-order, FP8 in blocks, EXL3 and bitsandbytes. */
    static const unsigned rows[][2] = {{1, 32}, {6, 48}, {11, 280}, {14, 3200}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("sample %u", rows[i][0]);
        struct model model = quantised_sample(rows[i][0], rows[i][1]);
        write_pack("pack", &model, 1);
        run_every_pass(false);
    }
}

TEST(an_npu_pack)
{
    struct npu_spec spec = npu_small_spec();
    spec.dims.layers = 2;
    spec.dims.head_dim = 64;
    spec.second_copy = false;
    npu_build(&spec, "pack");
    run_every_pass(true);
}

TEST(a_q4nx_pack)
{
    struct q4nx_options options = q4nx_tiny_options("qwen3", Q4NX_AFFINE);
    options.design.layers = 1;
    options.design.vocabulary = 1100;
    struct q4nx_pack pack = q4nx_build(&options);
    q4nx_write("pack", &pack);
    compare_runs(0, ARGUMENTS("import", "pack", "-o", "out", "--verify", "full"));
    remove_tree("out");
    compare_runs(0, ARGUMENTS("export", "pack", "--float32-chunks", "--allow=unloadable", "-o", "out"));
}

TEST(a_product_of_golden)
{
    struct model model = {0};
    add_tensor(&model, "w", "F16", SHAPE(700, 900));
    write_pack("pack", &model, 1);
    compare_runs(0, ARGUMENTS("golden", "pack", "linear", "--tensor", "w", "--length", "16", "-o", "out"));
}

TEST(a_pack_streams_from_the_hub_while_connections_break)
{
    struct model model = {0};
    add_tensor(&model, "a", "F16", SHAPE(2300, 2000));
    add_tensor(&model, "b", "F16", SHAPE(900, 700));
    add_tensor(&model, "c", "F16", SHAPE(1100, 800));
    write_pack("pack", &model, 2);
    start_hub();
    hub_publish("org/name", "pack", "");
    hub_fault("cut size=1500000");
    hub_fault("expire size=3");
    compare_runs(0, ARGUMENTS("import", "hf://org/name", "-o", "out"));
    hub_fault("flip at=1000000");
    remove_tree("out");
    run_on("4", 1, ARGUMENTS("verify", "hf://org/name"));
}

static void limit_file_size(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20});
}

TEST(writes_fail_on_several_threads_at_once)
{
    struct model model = {0};
    add_tensor(&model, "w", "F16", SHAPE(1100, 2000));
    write_pack("pack", &model, 1);
    struct command *command =
        start_packtool(ARGUMENTS("import", "pack", "-o", "out", "--threads", "4"), limit_file_size);
    expect_contains(expect_exit(finish_packtool(command), 4)->err, "File too large");
    expect(!exists("out"));
}

RUN(CASE(a_product_of_golden), CASE(models_in_safetensors_and_gguf), CASE(quantised_matrices),
    CASE(an_npu_pack), CASE(a_q4nx_pack), CASE(a_pack_streams_from_the_hub_while_connections_break),
    CASE(writes_fail_on_several_threads_at_once))

/* On a pack of each kind, the nth look-up, read or allocation fails, for every n. The run blames the machine,
 * or its report is the one that it gives without the fault: it never blames the pack, or proves less in
 * silence. */
#include <errno.h>

#include "tests/faults/download_samples.h"
#include "tests/faults/inject.h"
#include "tests/faults/samples.h"
#include "tests/formats/q4nx/builder.h"
#include "tests/pipeline/open/downloads.h"
#include "tests/support/families.h"
#include "tests/support/imatrix.h"
#include "tests/support/safetensors.h"

/* Less the time that the run took. */
static const char *report_of(const struct trial *trial)
{
    char *report = text("%s", trial->report);
    for (char *seconds = report; (seconds = strstr(seconds, "\"seconds\""));) {
        const char *rest = seconds + strcspn(seconds, ",}");
        memmove(seconds, rest, strlen(rest) + 1);
    }
    return report;
}

static void expect_same_report(const struct trial *trial, const struct trial *sound)
{
    const char *found = report_of(trial);
    const char *expected = report_of(sound);
    size_t at = 0;
    while (found[at] && found[at] == expected[at])
        at++;
    size_t from = at > 80 ? at - 80 : 0;
    if (found[at] != expected[at])
        fail_at(HERE, "the report has\n%.300s\nin place of\n%.300s", found + from, expected + from);
}

static void fail_each(const char *row, const char *const *arguments, struct fault fault, const char *reason)
{
    name_row("%s", row);
    struct trial sound = run_with_fault(arguments, (struct fault){0});
    expect_status(&sound, 0, "\"verdict\"");
    for (bool struck = true; struck; fault.number++) {
        const void *mark = scratch_mark();
        name_row("%s, call %ld, %s", row, fault.number, strerror(fault.error));
        struct trial trial = run_with_fault(arguments, fault);
        struck = trial.struck;
        expect(struck || fault.number > 0);
        /* A download's record that cannot be read is only a warning. */
        if (trial.status != 0)
            expect_status(&trial, 4, reason);
        else if (!strstr(trial.report, "record is not used") || !strstr(trial.report, reason))
            expect_same_report(&trial, &sound);
        scratch_release(mark);
    }
}

/* Look-ups are the same for packs whose files have the same names. */
static void fail_every_call(const char *row, const char *const *arguments, bool new_files)
{
    fail_each(row, arguments, (struct fault){READ | (new_files ? LOOKUP : 0), .error = EIO},
              "Input/output error");
    fail_each(row, arguments, (struct fault){ALLOCATION, .error = ENOMEM}, "out-of-memory");
    remove_tree(".");
}

#define COMMAND(...) ARGUMENTS(__VA_ARGS__, "--json", "--threads", "1")

TEST(quantised_conventions)
{
    for (unsigned number = 0; number < QUANTISED_SAMPLES; number++) {
        struct model model = quantised_sample(number, 1);
        write_pack("pack", &model, 1);
        fail_every_call(text("sample %u", number), COMMAND("verify", "pack"), number == 0);
    }
}

TEST(npu_packs)
{
    for (unsigned number = 0; number < NPU_SAMPLES; number++) {
        struct npu_spec spec = npu_sample(number);
        npu_build(&spec, "pack");
        fail_every_call(text("sample %u", number), COMMAND("verify", "pack"), true);
    }
}

TEST(q4nx_and_a_stock_model)
{
    struct q4nx_options options = q4nx_least_options("llama", Q4NX_AFFINE);
    options.rope_freqs = true;
    struct q4nx_pack pack = q4nx_build(&options);
    set_config(&pack.model, "flm_version", "\"0.9.30\"");
    q4nx_write("pack", &pack);
    write_tokenizer_sample("pack", 0);
    write_text("pack/layer.xclbin", "kernel");
    fail_every_call("--like", COMMAND("export", "pack", "--like=pack", "--dry-run", "--allow=unloadable"),
                    true);
}

TEST(tokenizers)
{
    for (unsigned number = 0; number < TOKENIZER_SAMPLES; number++) {
        struct model model = family_sample("llama");
        write_pack("pack", &model, 1);
        write_tokenizer_sample("pack", number);
        fail_every_call(text("sample %u", number), COMMAND("export", "pack", "--to", "gguf", "--dry-run"),
                        number == 2);
    }
}

TEST(a_diff_across_formats)
{
    struct model model = family_sample("mixtral");
    write_pack("pack", &model, 1);
    write_tokenizer_sample("pack", 0);
    expect_exit(packtool("export", "pack", "--to", "gguf", "-o", "m.gguf"), 0);
    expect_exit(packtool("import", "pack", "-o", "m.pack"), 0);
    fail_every_call("diff", COMMAND("diff", "m.pack", "m.gguf"), true);
}

TEST(importance_matrices)
{
    for (unsigned as_dat = 0; as_dat < 2; as_dat++) {
        struct gguf model = {0};
        set_gguf_string(&model, "general.architecture", "other");
        add_tensor(&model.model, "blk.0.ffn_up_exps.weight", "F32", SHAPE(2, 3, 5));
        write_gguf("m.gguf", &model);
        struct model means = imatrix_of(&model);
        struct gguf imatrix = imatrix_as_gguf(&means);
        if (as_dat)
            write_file("imatrix", imatrix_as_dat(&means));
        else
            write_gguf("imatrix", &imatrix);
        fail_every_call(as_dat ? "dat" : "GGUF", COMMAND("diff", "m.gguf", "m.gguf", "--imatrix", "imatrix"),
                        true);
    }
}

TEST(quantising)
{
    struct design design = tiny_design("llama");
    design.width = 32;
    design.layers = 1;
    struct model model = build_model(&design);
    write_pack("pack", &model, 1);
    struct model means = {0};
    add_imatrix_entry(&means, "blk.0.attn_output.weight", 1, 60);
    add_imatrix_entry(&means, "blk.0.ffn_down.weight", 1, 44);
    add_imatrix_entry(&means, "blk.0.ffn_gate.weight", 1, 32);
    add_imatrix_entry(&means, "blk.0.attn_k.weight", 1, 32);
    write_file("i.dat", imatrix_as_dat(&means));
    fail_every_call("mix",
                    COMMAND("export", "pack", "--to=gguf", "--no-tokenizer", "--dry-run", "--bits=14",
                            "--imatrix=i.dat", "--tensor-type=attn_k=q4_0", "--allow=wrong-imatrix"),
                    false);
}

TEST(a_description)
{
    struct model model = family_sample("llama");
    write_pack("pack", &model, 1);
    write_text("mine.json", "{\"model_type\": \"llama\", \"use\": [\"llama\"]}");
    fail_each("each allocation", COMMAND("measure", "pack"),
              (struct fault){ALLOCATION, .error = ENOMEM, .in_whole_descriptions = true}, "out-of-memory");
    fail_every_call("--family", COMMAND("measure", "pack", "--family", "mine.json"), true);
}

TEST(origin_records)
{
    for (enum download kind = 0; kind < DOWNLOADS; kind++) {
        write_download_sample(kind);
        expect_contains(expect_exit(packtool("verify", "pack", "--json"), 0)->out, "\"matched\"");
        fail_every_call(text("download %u", kind), COMMAND("verify", "pack"), true);
    }
}

TEST(a_home_with_a_cache_and_a_store)
{
    write_llama_gguf("old/m.gguf", 1);
    write_llama_gguf("new/m.gguf", 2);
    add_snapshot("home/.cache/huggingface/" ENTRY, OLD_COMMIT, "old");
    add_snapshot("home/.cache/huggingface/" ENTRY, COMMIT, "new");
    add_to_ollama("home/.ollama/models", "library/tiny/1b", "new/m.gguf");
    make_link("/absent/disk", "home/gone");
    fail_every_call("home", COMMAND("verify", "home"), true);
}

RUN(CASE(a_home_with_a_cache_and_a_store), CASE(a_description), CASE(origin_records),
    CASE(quantised_conventions), CASE(npu_packs), CASE(q4nx_and_a_stock_model), CASE(tokenizers),
    CASE(a_diff_across_formats), CASE(importance_matrices), CASE(quantising))

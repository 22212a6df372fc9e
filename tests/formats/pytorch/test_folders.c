/* Which files of a folder are the model, and what becomes of the other pickles. */
#include "tests/base/archive/builder.h"
#include "tests/formats/pytorch/fixture.h"
#include "tests/support/families.h"
#include "tests/support/lora.h"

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

RUN(CASE(other_files_under_torchs_names), CASE(a_slice_is_refused_as_one), CASE(which_file_a_folder_means),
    CASE(a_stray_file_does_not_stand_for_the_model), CASE(an_export_carries_no_pickle_in_silence),
    CASE(shards_are_held_against_their_index), CASE(a_pickled_adapter_merges_and_is_screened_beside_its_base))

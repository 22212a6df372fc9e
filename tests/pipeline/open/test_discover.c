/* Paths that hold several packs: the listing for batch, measure's, and --select. */
#include <stdlib.h>

#include "pipeline/open/discover.h"
#include "tests/pipeline/open/downloads.h"

/* "NAME:SELECT ...", or the code of the fault. Each pack must open by its path and select. */
static const char *discover(const char *path, uint64_t *bytes)
{
    struct pt_findings findings;
    pt_findings_init(&findings, NULL);
    struct pt_arena arena = {.findings = &findings};
    pt_found_packs found = {0};
    struct bytes list = {0};
    pt_passed_over_list passed = {0};
    bool searched = pt_discover_packs(path, false, &found, &passed, &arena);
    free(passed.items);
    if (!searched)
        add_text(&list, "%s", pt_code_info(findings.last->code)->name);
    for (size_t i = 0; i < found.count; i++) {
        const struct pt_found_pack *pack = &found.items[i];
        struct outcome *outcome = run_job((struct job){
            MEASURE, text("%s", pack->path), .select = pack->select ? text("%s", pack->select) : NULL});
        add_text(&list, "%s%s%s%s", i ? " " : "", pack->name, *codes_of(outcome) ? "=" : "",
                 codes_of(outcome));
        if (bytes)
            bytes[i] = pack->bytes;
    }
    free(found.items);
    pt_arena_free(&arena);
    pt_findings_free(&findings);
    return (const char *)list.data;
}

static void write_quantisations(void)
{
    write_llama_gguf("quants/m-Q4_K_M.gguf", 1);
    write_llama_gguf("quants/m-Q8_0.gguf", 2);
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "a", "F32", SHAPE(3, 5));
    add_tensor(&gguf.model, "b", "F16", SHAPE(7));
    write_split_gguf("quants/BF16/m-BF16", &gguf, 2);
    write_text("quants/config.json", "{}");
}

static void write_pipeline(void)
{
    struct model model = {0};
    add_tensor(&model, "conv.weight", "F16", SHAPE(3, 5));
    write_text("pipe/model_index.json", "{}");
    write_text("pipe/scheduler/scheduler_config.json", "{}");
    write_llama("pipe/text_encoder", 1);
    write_llama("pipe/text_encoder_2", 2);
    write_safetensors("pipe/unet/diffusion_pytorch_model.safetensors", &model);
    write_safetensors("pipe/unet/diffusion_pytorch_model.fp16.safetensors", &model);
}

TEST(several_quantisations)
{
    write_quantisations();
    uint64_t bytes[3];
    expect_text(discover("quants", bytes), "m-Q4_K_M m-Q8_0 BF16");
    expect_count(bytes[1], file_size("quants/m-Q8_0.gguf"));
    expect_count(bytes[2], file_size(gguf_part_name("quants/BF16/m-BF16", 1, 2)) +
                               file_size(gguf_part_name("quants/BF16/m-BF16", 2, 2)));

    const char *listing = expect_exit(packtool("measure", "quants"), 0)->out;
    expect_contains(listing, "quants holds 3 packs");
    expect_contains(listing, "BF16/m-BF16-00001-of-00002.gguf");
    expect_contains(listing, "--select NAME");
    struct command *json = expect_exit(packtool("measure", "quants", "--json"), 0);
    expect_json(json, "packs.1.select", "m-Q8_0.gguf");
    expect_json(json, "packs.1.family", "llama");
    expect_json(json, "packs.2.tensor_count", "2");

    expect_finding(expect_codes(import("quants", "q.pack"), "several-packs"), "several-packs",
                   "m-Q4_K_M.gguf, m-Q8_0.gguf, BF16/");
    expect_json(expect_exit(packtool("verify", "quants", "--json"), 0), "counts.verified", "3");
    expect_json(expect_exit(packtool("import", "quants", "--select", "bf16", "-o", "q.pack", "--json"), 0),
                "files.0.name", "m-BF16-00001-of-00002.gguf");
}

TEST(an_index_s_size_leaves_out_a_variant_s_shards)
{
    static const char *const files[][2] = {
        {"m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors"},
        {"m.fp16-00001-of-00002.safetensors", "m.fp16-00002-of-00002.safetensors"}};
    static const char *const indexes[] = {"m.safetensors.index.json", "m.safetensors.index.fp16.json"};
    for (size_t i = 0; i < COUNT(files); i++) {
        struct model model = {0};
        add_tensor(&model, "a", i ? "F16" : "F32", SHAPE(3, 5));
        add_tensor(&model, "b", i ? "F16" : "F32", SHAPE(7, 11));
        write_shards("p", &model, files[i], 2, indexes[i]);
    }
    for (size_t i = 0; i < COUNT(files); i++) {
        uint64_t bytes = 0;
        discover(text("p/%s", indexes[i]), &bytes);
        expect_count(bytes, file_size(text("p/%s", files[i][0])) + file_size(text("p/%s", files[i][1])));
    }
}

TEST(select_prefers_a_whole_word)
{
    write_gguf("q/m-F16.gguf", &(struct gguf){0});
    write_gguf("q/m-BF16.gguf", &(struct gguf){0});
    expect_json(expect_exit(packtool("verify", "q", "--select", "f16", "--json"), 0), "files.0.name",
                "m-F16.gguf");
    expect_exit(packtool("import", "q", "--select", "16", "-o", "q.pack"), 3);
}

TEST(measure_names_the_damaged_one_among_several)
{
    write_pipeline();
    const char *cut = text("pipe/text_encoder_2/%s", shard_name(2, 2));
    resize_file(cut, file_size(cut) - 1);
    write_text("pipe/vae/diffusion_flax_model.msgpack", "weights");
    struct command *json = expect_exit(packtool("measure", "pipe", "--json"), 1);
    expect_json(json, "packs.0.verdict", "ok");
    expect_json(json, "packs.1.verdict", "damaged");
    expect_json(json, "packs.3.verdict", "unsupported");
    expect_json(json, "findings.0.file", cut + strlen("pipe/"));
    expect_text(json_text(json->json, "findings.0.message"),
                text("text_encoder_2/%s", measure("pipe/text_encoder_2")->findings.first->message));
}

TEST(a_pipeline)
{
    write_pipeline();
    expect_text(discover("pipe", NULL), "text_encoder text_encoder_2 unet");
    expect_codes(import("pipe", "p.pack"), "several-packs");
    const char *rows[][2] = {{"text_encoder", WEIGHTS " config.json"},
                             {"text_encoder/", WEIGHTS " config.json"},
                             {"unet", "diffusion_pytorch_model.safetensors"},
                             {"fp16", "diffusion_pytorch_model.fp16.safetensors"}};
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(files_of(expect_clean(run_job((struct job){MEASURE, "pipe", .select = rows[i][0]}))),
                    rows[i][1]);
}

TEST(a_folder_of_downloads)
{
    write_llama("d/a", 2);
    write_llama("d/a/checkpoint-500", 1);
    write_llama_gguf("d/b/model.gguf", 1);
    write_llama_gguf("d/c.gguf", 1);
    write_text("d/notes/todo.txt", "");
    write_text("d/old/tf_model.h5", "weights");
    write_text("d/old/training_args.bin", "PK\x03\x04");
    write_text("d/stopped/m.gguf.part", "GGUF");
    write_llama("d/.trash/x", 1);
    write_llama("elsewhere", 1);
    make_link("../elsewhere", "d/linked");
    make_link("..", "d/notes/loop");
    make_folder("d/out");
    expect_clean(import("d/a", "d/out/a.pack"));
    uint64_t bytes[6];
    expect_text(discover("d", bytes), "c a b linked old=unsupported-format stopped=unfinished-download");
    expect_count(bytes[1],
                 file_size(text("d/a/%s", shard_name(1, 2))) + file_size(text("d/a/%s", shard_name(2, 2))));
    expect_text(discover("d/out", NULL), "a");
    expect_text(discover("d/a/.", NULL), "a");
    expect_text(discover(text("d/a/%s", shard_name(2, 2)), NULL), "a");
    expect_text(discover("d/c.gguf", NULL), "c");
    expect_text(discover("d/notes/todo.txt", NULL), "todo.txt=not-a-pack");
    remove_tree("d/notes/loop");
    expect_text(discover("d/notes", NULL), "not-a-pack");
}

TEST(a_whole_hub_cache)
{
    write_llama("p", 1);
    write_quantisations();
    write_text("t/tokenizer.json", "{}");
    add_snapshot(ENTRY, OLD_COMMIT, "p");
    add_snapshot(ENTRY, COMMIT, "p");
    add_snapshot("hub/models--org--quants", COMMIT, "quants");
    add_snapshot("hub/datasets--org--data", COMMIT, "p");
    add_snapshot("hub/models--org--tokenizer", COMMIT, "t");
    write_file(text("hub/blobs/cc/%s", repeated("c", 64)), read_file("p/" WEIGHTS));
    write_text("hub/.locks/models--org--name/x.lock", "");
    expect_text(discover("hub", NULL), "org--name org--quants-m-Q4_K_M org--quants-m-Q8_0 org--quants-BF16");
    setenv("HF_HUB_CACHE", "hub", 1);
    static const char *const paths[] = {ENTRY, SNAPSHOT, SNAPSHOT "/" WEIGHTS, "org/name"};
    for (size_t i = 0; i < COUNT(paths); i++)
        expect_text(discover(paths[i], NULL), "org--name");
}

TEST(ollama_s_store_goes_by_its_tags)
{
    write_llama_gguf("1.gguf", 1);
    write_llama_gguf("2.gguf", 2);
    add_to_ollama("models", "library/tiny3.1/1b", "1.gguf");
    add_to_ollama("models", "library/tiny3.1/latest", "1.gguf");
    const char *blob = add_to_ollama("models", "me/own/2b", "2.gguf");
    write_text("models/manifests/host/me/own/.DS_Store", "junk");
    expect_text(discover("models", NULL), "tiny3.1-1b me-own-2b");
    expect_contains(
        files_of(expect_clean(run_job((struct job){MEASURE, "models", .select = "tiny3.1:latest"}))),
        sha256_of("1.gguf"));
    remove_tree(blob);
    expect_text(discover("models", NULL), "tiny3.1-1b me-own-2b=missing-file");
}

TEST(a_pack_at_any_depth_up_to_the_limit)
{
    write_llama(repeated("d/", 65), 1);
    expect_clean(measure("d"));
    expect_finding(expect_codes(measure("."), "limit-exceeded"), "limit-exceeded", "64 deep");
}

TEST(an_ollama_adapter_is_not_left_out_in_silence)
{
    write_llama_gguf("1.gguf", 1);
    add_to_ollama("models", "library/tuned/1b", "1.gguf");
    const char *manifest = "models/manifests/host/library/tuned/1b";
    expect_text(notes_of(expect_clean(measure("models"))), "");
    edit_text(manifest, "image.template", "image.projector");
    expect_finding(expect_clean(measure("models")), "left-out", "tuned:1b", "projector");
    edit_text(manifest, "image.projector", "image.adapter");
    expect_finding(expect_codes(measure("models"), "unmerged-adapter"), "unmerged-adapter", "tuned:1b",
                   "base model");
    expect_codes(import("models", "tuned.pack"), "unmerged-adapter");
    expect_finding(expect_codes(verify("tuned.pack"), "unmerged-adapter"), "unmerged-adapter", "base model");
}

TEST(a_model_that_is_still_arriving_is_not_mistaken_for_its_projector)
{
    write_llama_gguf("p/mmproj.gguf", 1);
    expect_clean(measure("p"));
    write_llama_gguf("p/m.gguf.part", 2);
    expect_finding(expect_codes(measure("p"), "passed-over"), "passed-over", "m.gguf.part");
    expect_clean(measure("p/mmproj.gguf"));
    expect_clean(run_job((struct job){MEASURE, "p", .select = "mmproj"}));
}

RUN(CASE(several_quantisations), CASE(an_index_s_size_leaves_out_a_variant_s_shards),
    CASE(select_prefers_a_whole_word), CASE(measure_names_the_damaged_one_among_several), CASE(a_pipeline),
    CASE(a_folder_of_downloads), CASE(a_whole_hub_cache), CASE(ollama_s_store_goes_by_its_tags),
    CASE(a_pack_at_any_depth_up_to_the_limit), CASE(an_ollama_adapter_is_not_left_out_in_silence),
    CASE(a_model_that_is_still_arriving_is_not_mistaken_for_its_projector))

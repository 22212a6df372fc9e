/* What a whole command makes of the Hub: one commit, the cache, and few requests. */
#include <stdlib.h>

#include "tests/pipeline/open/remote.h"

static void publish_quants(size_t count)
{
    start_hub();
    for (size_t i = 0; i < count; i++)
        write_llama_gguf(text("quants/q%zu.gguf", i), 1 + i % 2);
    hub_publish("org/quants", "quants", "");
}

TEST(a_push_does_not_come_between_a_model_and_its_tokenizer)
{
    const char *first = publish_llama(runnable_design("llama"));
    write_tokenizer("pack", 0, "{'eos_token':'<5>'}");
    hub_fault("push on=tree to=%s", hub_publish(REPOSITORY, "pack", "refs="));
    expect_exit(remote("export", REMOTE, "--tokenizer", REMOTE, "--to=safetensors", "-o", FOLDER), 0);
    expect_contains(read_text(FOLDER "/tokenizer_config.json"), "<end>");
    expect_count(hub_count(text("stage!=revision revision!=%s", first)), 0);
}

TEST(a_batch_resolves_once_and_looks_only_at_each_packs_files)
{
    publish_quants(6);
    struct command *batch = expect_exit(remote("batch", "hf://org/quants", "-o", "packs"), 0);
    expect_count(hub_count("stage=revision"), 1);
    expect(hub_count("stage=resolve") <= 12);
    expect_contains(json_text(batch->json, "packs.5.hub"), "hf://org/quants@");
}

TEST(a_file_that_is_no_part_of_the_pack_is_not_asked_for)
{
    publish_quants(1);
    hub_fault("extra-entry name=samples/a.png");
    expect_exit(remote("verify", "hf://org/quants"), 0);
}

TEST(a_lists_own_folder_may_be_called_after_the_hub)
{
    start_hub();
    write_llama("lists/hf.co/org/name", 1);
    write_text("lists/models.txt", "hf.co/org/name\n");
    expect_exit(remote("batch", "lists/models.txt", "-o", "packs"), 0);
    expect_count(hub_count(""), 0);
}

TEST(a_gated_line_of_a_list_fails_once)
{
    start_hub();
    write_llama("pack", 2);
    hub_publish(REPOSITORY, "pack", "access=gated");
    write_text("models.txt", REMOTE "\n");
    setenv("HF_TOKEN", HUB_STRANGER_TOKEN, 1);
    struct command *batch = expect_exit(remote("batch", "models.txt", "-o", "packs"), 4);
    expect_json(batch, "packs.0.findings.0.code", "gated-model");
    expect(!json_at(batch->json, "packs.1"));
    expect(!json_at(expect_exit(remote("measure", REMOTE), 4)->json, "findings.1"));
}

TEST(the_address_of_a_clone_names_its_repository)
{
    publish_quants(1);
    expect_exit(remote("measure", "https://huggingface.co/org/quants.git"), 0);
}

TEST(a_query_is_not_shown)
{
    publish_llama(runnable_design("llama"));
    expect_lacks(expect_exit(packtool("measure", "hf.co/org/name?token=secret"), 0)->out, "secret");
    expect_lacks(expect_exit(packtool("measure", REMOTE "?token=secret"), 0)->out, "secret");
}

TEST(fetched_files_are_checked_whatever_is_asked)
{
    publish_large_file();
    hub_fault("flip at=9000000");
    expect_refused(remote("import", REMOTE, "--no-origin", "-o", FOLDER), 1, "origin-mismatch", WEIGHTS);
    expect_contains(expect_exit(packtool("dump", REMOTE, "b"), 0)->out, "not hashed");
}

TEST(damage_on_the_hub_is_not_a_download_to_make_again)
{
    publish_large_file();
    resize_file("pack/" WEIGHTS, 1000000);
    hub_publish(REPOSITORY, "pack", "");
    struct command *command = expect_refused(remote("verify", REMOTE), 1, "truncated", WEIGHTS);
    expect_lacks(command->out, "ownload");
    expect_contains(command->out, "another revision");
}

/* One of up to 32 MiB would be fetched instead. */
TEST(a_large_damaged_copy_in_the_cache_never_stands_for_the_hubs)
{
    start_hub();
    struct model model = {0};
    add_tensor(&model, "a", "F32", SHAPE(2900, 3000));
    write_pack("pack", &model, 1);
    add_snapshot("hf-home/" ENTRY, hub_publish(REPOSITORY, "pack", ""), "pack");
    const char *blob = text("hf-home/" ENTRY "/blobs/%s", sha256_of("pack/" WEIGHTS));
    expect_exit(remote("diff", REMOTE, REPOSITORY), 0);

    flip_a_weight(blob);
    expect_refused(remote("diff", REMOTE, REPOSITORY), 1, "origin-mismatch", "`packtool repair org/name`");
    expect_refused(remote("dump", REMOTE, "a"), 1, "origin-mismatch", "`packtool repair org/name`");
    expect_refused(remote("verify", REMOTE), 1, "origin-mismatch", "`packtool repair org/name`");
    flip_bits(blob, 8, 1);
    expect_contains(expect_exit(remote("measure", REMOTE), 1)->out, "`packtool repair org/name`");
    expect_count(hub_count("stage=content"), 0);
}

RUN(CASE(a_push_does_not_come_between_a_model_and_its_tokenizer),
    CASE(a_batch_resolves_once_and_looks_only_at_each_packs_files),
    CASE(a_file_that_is_no_part_of_the_pack_is_not_asked_for),
    CASE(a_lists_own_folder_may_be_called_after_the_hub), CASE(a_gated_line_of_a_list_fails_once),
    CASE(the_address_of_a_clone_names_its_repository), CASE(a_query_is_not_shown),
    CASE(fetched_files_are_checked_whatever_is_asked),
    CASE(damage_on_the_hub_is_not_a_download_to_make_again),
    CASE(a_large_damaged_copy_in_the_cache_never_stands_for_the_hubs))

/* verify of a folder that holds several packs. */
#include "tests/pipeline/open/downloads.h"

/* "a ok; b damaged" */
static const char *verdicts(const struct command *command)
{
    const char *all = "";
    expect_json(command, "command", "verify");
    for (const cJSON *pack = json_at(command->json, "packs")->child; pack; pack = pack->next)
        all = text("%s%s%s %s", all, *all ? "; " : "", json_text(pack, "source"), json_text(pack, "verdict"));
    return all;
}

#define verified(status, ...) verdicts(expect_exit(packtool("verify", "--json", __VA_ARGS__), status))

TEST(every_pack_is_checked_and_nothing_is_written)
{
    write_llama("all/a", 2);
    write_llama("all/deep/b", 1);
    write_llama_gguf("all/c.gguf", 1);
    expect_exit(packtool("import", "all/a", "-o", "all/d.pack"), 0);
    expect_exit(packtool("batch", "all/deep", "-o", "all/out"), 0);
    const char *files = list_files(".");
    struct command *command = expect_exit(packtool("verify", "all", "--json"), 0);
    expect_text(verdicts(command), "a ok; c.gguf ok; d.pack ok; deep/b ok; out/b.pack ok");
    expect_json(command, "counts.verified", "5");
    expect_json(command, "packs.0.action", "verified");
    expect_json(command, "packs.2.content_id", content_id(verify("all/a")));
    expect_text(list_files("."), files);

    flip_bits("all/d.pack", file_size("all/d.pack") / 2, 1);
    resize_file("all/c.gguf", file_size("all/c.gguf") - 999);
    expect_text(verified(1, "all"), "a ok; c.gguf damaged; d.pack damaged; deep/b ok; out/b.pack ok");
    expect_text(verified(0, "all", "--select=b"), "deep/b ok; out/b.pack ok");
}

TEST(a_hub_cache_gets_one_table_and_the_commands_that_mend_it)
{
    write_llama("one", 1);
    write_llama("two", 2);
    add_snapshot("hub/models--org--good", COMMIT, "two");
    add_snapshot(ENTRY, COMMIT, "one");
    flip_a_weight(SNAPSHOT "/" WEIGHTS);
    struct command *command = expect_exit(packtool("verify", "hub"), 1);
    expect_contains(command->out, " kB  matched    models--org--good\n");
    expect_contains(command->out, " kB  mismatch   models--org--name: origin-mismatch\n");
    expect_contains(command->out, "\ndamaged: 2 packs: 1 ok, 1 failed (");
    expect_contains(command->err, "Run `packtool repair " ENTRY);
    expect_text(verified(0, "hub", "--no-origin"), "models--org--good ok; models--org--name ok");
}

TEST(a_cached_config_without_weights_is_no_damage)
{
    write_llama("one", 1);
    add_snapshot("hub/models--org--a", COMMIT, "one");
    add_snapshot("hub/models--org--b", COMMIT, "one");
    remove_tree("one/" WEIGHTS);
    write_text("one/tokenizer_config.json", "{}");
    add_snapshot(ENTRY, COMMIT, "one");
    expect_contains(expect_exit(packtool("verify", "hub"), 0)->err,
                    "warning[passed-over]: models--org--name");
    expect_contains(packtool("verify", "hub")->out, "\nok, with 1 warning: 2 packs");
    expect_exit(packtool("verify", "hub", "--strict"), 1);
    move_file("one", "hub/mine");
    expect_contains(verified(1, "hub"), "mine damaged");
}

TEST(each_model_of_an_ollama_store)
{
    write_llama_gguf("a.gguf", 1);
    write_llama_gguf("b.gguf", 2);
    add_to_ollama("store", "library/first/1b", "a.gguf");
    const char *blob = add_to_ollama("store", "library/second/2b", "b.gguf");
    expect_text(verified(0, "store"), "first:1b ok; second:2b ok");
    flip_a_weight(blob);
    expect_text(verified(1, "store"), "first:1b ok; second:2b damaged");
    expect_contains(packtool("verify", "store")->err, "`ollama rm`");
}

TEST(damage_outranks_a_format_that_is_not_read)
{
    write_llama_gguf("all/a.gguf", 1);
    write_text("all/other/tf_model.h5", "weights");
    expect_text(verified(3, "all"), "a.gguf ok; other unsupported");
    resize_file("all/a.gguf", 999);
    expect_text(verified(1, "all"), "a.gguf damaged; other unsupported");
}

TEST(a_models_own_folder_is_one_pack)
{
    write_llama("p", 1);
    expect_exit(packtool("import", "p", "-o", "p/p.pack"), 0);
    expect_json(expect_exit(packtool("verify", "p", "--json"), 0), "format", "safetensors");
    write_llama_gguf("q/m.gguf", 1);
    expect_json(expect_exit(packtool("verify", "q", "--json"), 0), "format", "gguf");
    move_file("p/p.pack", "q/p.pack");
    expect_text(verified(0, "q"), "m.gguf ok; p.pack ok");
}

TEST(one_good_pack_hides_no_other)
{
    write_llama("one", 1);
    write_llama("all/inner", 1);
    copy_file("one/" WEIGHTS, "all/" WEIGHTS);
    resize_file("all/inner/" WEIGHTS, 999);
    expect_text(verified(1, "all"), WEIGHTS " ok; inner damaged");

    write_llama("two/a", 1);
    write_llama("two/b", 1);
    remove_tree("two/b/" WEIGHTS);
    write_text("two/b/tokenizer_config.json", "{}");
    expect_text(verified(1, "two"), "a ok; b damaged");
}

TEST(an_adapter_among_lone_files_is_named)
{
    write_llama("one", 1);
    write_llama_gguf("all/a.gguf", 1);
    write_llama_gguf("all/b.gguf", 2);
    copy_file("one/" WEIGHTS, "all/adapter_model.safetensors");
    expect_contains(expect_exit(packtool("verify", "all"), 0)->out,
                    "note[left-out]: adapter_model.safetensors");
}

RUN(CASE(one_good_pack_hides_no_other), CASE(an_adapter_among_lone_files_is_named),
    CASE(every_pack_is_checked_and_nothing_is_written),
    CASE(a_hub_cache_gets_one_table_and_the_commands_that_mend_it),
    CASE(a_cached_config_without_weights_is_no_damage), CASE(each_model_of_an_ollama_store),
    CASE(damage_outranks_a_format_that_is_not_read), CASE(a_models_own_folder_is_one_pack))

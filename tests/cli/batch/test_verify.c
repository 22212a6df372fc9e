/* verify of a folder that holds several packs. */
#include <stdlib.h>

#include "tests/base/archive/builder.h"
#include "tests/pipeline/open/downloads.h"

#define OLDER "snapshots/" OLD_COMMIT "/"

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
    expect_contains(command->out, " kB  matched    org/good\n");
    expect_contains(command->out, " kB  mismatch   org/name: origin-mismatch\n");
    expect_contains(command->out, "\ndamaged: 2 packs: 1 ok, 1 failed (");
    expect_contains(command->err, "Run `packtool repair " ENTRY "`.");
    setenv("HF_HUB_CACHE", "hub", 1);
    expect_contains(packtool("verify", "hub")->err, "Run `packtool repair org/name`.");
    unsetenv("HF_HUB_CACHE");
    expect_exit(packtool("verify", "hub", "--select=org/good"), 0);
    expect_contains(packtool("repair", "hub")->err, "is a cache of several repositories");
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

TEST(an_older_snapshots_other_blobs_are_checked)
{
    write_llama_gguf("old/m-Q8.gguf", 1);
    write_llama_gguf("old/m-F32.gguf", 3);
    write_llama_gguf("old/renamed.gguf", 2);
    write_llama_gguf("new/m-F32.gguf", 2);
    add_snapshot(ENTRY, OLD_COMMIT, "old");
    add_snapshot(ENTRY, COMMIT, "new");
    expect_text(verified(0, ENTRY, "--strict"),
                "m-F32.gguf ok; " OLDER "m-F32.gguf ok; " OLDER "m-Q8.gguf ok");
    flip_a_weight(ENTRY "/" OLDER "m-F32.gguf");
    expect_contains(verified(1, ENTRY), OLDER "m-F32.gguf damaged");
    expect_contains(packtool("batch", "hub", "--dry-run")->out, "m-Q8.gguf: is in an older snapshot");

    remove_tree(SNAPSHOT "/m-F32.gguf");
    remove_tree(ENTRY "/" OLDER "m-Q8.gguf");
    remove_tree(ENTRY "/" OLDER "renamed.gguf");
    expect_text(verified(1, ENTRY), OLDER "m-F32.gguf damaged");
}

TEST(an_older_snapshot_may_have_only_some_of_the_files)
{
    static const char *const lacking[] = {"model-00001-of-00002.safetensors",
                                          "model-00002-of-00002.safetensors"};
    write_llama("new", 2);
    add_snapshot(ENTRY, OLD_COMMIT, "new");
    add_snapshot(ENTRY, COMMIT, "new");
    for (size_t i = 0; i < COUNT(lacking); i++) {
        remove_tree(text(ENTRY "/" OLDER "%s", lacking[i]));
        expect_json(expect_exit(packtool("verify", "hub", "--strict", "--json"), 0), "format", "safetensors");
    }
    remove_tree(ENTRY "/" OLDER);
    flip_a_weight(text("new/%s", lacking[1]));
    add_snapshot(ENTRY, OLD_COMMIT, "new");
    write_text(ENTRY "/refs/main", COMMIT);
    flip_a_weight(text(ENTRY "/" OLDER "%s", lacking[1]));
    expect_contains(verified(1, "hub"), OLD_COMMIT " damaged");
}

TEST(an_older_snapshots_copy_is_not_taken_for_the_current_one)
{
    write_llama_gguf(SNAPSHOT "/m.gguf", 1);
    write_text(ENTRY "/refs/main", COMMIT);
    copy_file(SNAPSHOT "/m.gguf", ENTRY "/" OLDER "m.gguf");
    expect_text(verified(0, ENTRY), "m.gguf ok; " OLDER "m.gguf ok");
    put_zeros(ENTRY "/" OLDER "m.gguf", 0, 64);
    expect_text(verified(1, ENTRY), "m.gguf ok; " OLDER "m.gguf damaged");
}

TEST(an_ollama_manifest_with_only_unknown_layers_is_named)
{
    write_llama_gguf("a.gguf", 1);
    add_to_ollama("store", "library/tiny/1b", "a.gguf");
    write_text("store/manifests/host/library/far/cloud", "{\"layers\": []}");
    expect_exit(packtool("verify", "store", "--strict"), 0);
    add_to_ollama("store", "library/new/1b", "a.gguf");
    edit_text("store/manifests/host/library/new/1b", "image.model", "image.unheard");
    expect_contains(expect_exit(packtool("verify", "store", "--strict"), 1)->err, "new:1b: has a manifest");
}

TEST(an_ollama_models_projector_and_manifest_are_checked)
{
    const char *manifest = "store/manifests/host/library/eye/1b";
    write_llama_gguf("a.gguf", 1);
    write_llama_gguf("projector.gguf", 2);
    add_to_ollama("store", "library/eye/1b", "a.gguf");
    const char *blob = text("store/blobs/sha256-%s", sha256_of("projector.gguf"));
    copy_file("projector.gguf", blob);
    edit_text(manifest, "template", "projector");
    edit_text(manifest, repeated("a", 64), sha256_of("projector.gguf"));
    write_text("store/manifests/host/library/eye/.DS_Store", "");
    write_text("store/blobs/sha256-0-partial", "");
    expect_text(verified(0, "store", "--strict"), "eye:1b ok; eye:1b+projector ok");
    expect_contains(packtool("verify", "store")->out, "blobs/sha256-0-partial: is an unfinished download");
    expect_exit(packtool("import", "store", "-o", "eye.pack"), 0);
    expect_json(packtool("batch", "store", "--dry-run", "--json"), "counts.packs", "1");
    flip_a_weight(blob);
    expect_text(verified(1, "store"), "eye:1b ok; eye:1b+projector damaged");
    remove_tree(blob);
    expect_text(verified(1, "store"), "eye:1b ok; eye:1b+projector damaged");

    edit_text(manifest, "projector", "template");
    write_text("store/manifests/host/library/cut/1b", "{\"layers");
    expect_contains(expect_exit(packtool("verify", "store", "--strict"), 1)->err,
                    "cut:1b: has a manifest that cannot be read");
}

TEST(an_archive_in_the_folder_is_checked_as_it_is_alone)
{
    write_llama("x/a", 1);
    write_llama("x/b", 1);
    expect_exit(packtool("import", "x/a", "-o", "x/z.pack"), 0);
    resize_file("x/z.pack", file_size("x/z.pack") - 99);
    remove_tree("x/b/" WEIGHTS);
    struct members members = {0};
    add_folder(&members, "x", "");
    write_file("all/x.tar", build_archive(TAR, &members));
    write_llama_gguf("all/m.gguf", 1);
    expect_text(verified(1, "all"), "m.gguf ok; x.tar/a ok; x.tar/z.pack damaged; x.tar/b damaged");
    expect_json(expect_exit(packtool("batch", "all", "-o", "out", "--json"), 1), "counts.failed", "1");
}

TEST(select_goes_by_the_names_of_weight_files_too)
{
    write_llama("all/a", 1);
    write_llama("all/b", 1);
    write_llama_gguf("all/c.gguf", 1);
    resize_file("all/b/" WEIGHTS, 999);
    expect_text(verified(1, "all", "--select=safetensors"), "a ok; b damaged");
}

TEST(weights_without_a_config_own_no_neighbour)
{
    write_llama("one", 1);
    copy_file("one/" WEIGHTS, "a/" WEIGHTS);
    expect_exit(packtool("import", "one", "-o", "a/m.pack"), 0);
    resize_file("a/m.pack", 999);
    expect_text(verified(1, "a"), "m.pack damaged; " WEIGHTS " ok");
    copy_file("one/" WEIGHTS, "b/" WEIGHTS);
    write_llama_gguf("b/m.gguf", 1);
    expect_contains(packtool("verify", "b")->out, WEIGHTS ": shapes not checked\n");
    expect_contains(packtool("verify", "b", "-v")->out, "note[unknown-family]");
    resize_file("b/m.gguf", 999);
    expect_text(verified(1, "b"), "m.gguf damaged; " WEIGHTS " ok");
}

TEST(the_stores_in_a_homes_hidden_folders_are_checked)
{
    write_llama("one", 1);
    add_snapshot("home/.cache/huggingface/" ENTRY, COMMIT, "one");
    flip_a_weight("home/.cache/huggingface/" SNAPSHOT "/" WEIGHTS);
    expect_text(verified(1, "home"), ".cache/huggingface/" ENTRY " damaged");
    write_llama_gguf("a.gguf", 1);
    add_to_ollama("home/.ollama/models", "library/tiny/1b", "a.gguf");
    expect_contains(verified(1, "home"), ".ollama/models ok");
    write_llama("home/name", 1);
    expect_contains(expect_exit(packtool("verify", "home", "--select=name"), 1)->out,
                    "org/name in .cache/huggingface/hub: origin-mismatch");
    expect_text(verified(1, "home", "--select=org/name"), ".cache/huggingface/" ENTRY " damaged");
    remove_tree("home/.cache/huggingface");
    make_link("/absent/disk", "home/.cache/huggingface");
    expect_contains(packtool("verify", "home")->err, ".cache/huggingface: is a link to nothing");
}

TEST(what_a_link_or_an_unfinished_blob_may_hide_is_named)
{
    write_llama("all/a", 1);
    write_llama("elsewhere", 1);
    make_link("../../elsewhere", "all/org/b");
    expect_contains(expect_exit(packtool("verify", "all", "--strict"), 0)->out,
                    "org/b: is a link, and was not followed");
    make_link("/absent/disk", "all/c");
    expect_contains(expect_exit(packtool("verify", "all", "--strict"), 1)->err, "c: is a link to nothing");

    write_llama_gguf("two/a.gguf", 1);
    write_llama_gguf("two/b.gguf", 2);
    add_snapshot(ENTRY, COMMIT, "two");
    write_text(ENTRY "/blobs/abc.incomplete", "GG");
    expect_contains(expect_exit(packtool("verify", "hub"), 0)->out,
                    "abc.incomplete: is an unfinished download");
}

RUN(CASE(an_older_snapshots_copy_is_not_taken_for_the_current_one),
    CASE(an_ollama_manifest_with_only_unknown_layers_is_named),
    CASE(an_older_snapshots_other_blobs_are_checked), CASE(an_older_snapshot_may_have_only_some_of_the_files),
    CASE(an_ollama_models_projector_and_manifest_are_checked),
    CASE(an_archive_in_the_folder_is_checked_as_it_is_alone),
    CASE(select_goes_by_the_names_of_weight_files_too), CASE(weights_without_a_config_own_no_neighbour),
    CASE(the_stores_in_a_homes_hidden_folders_are_checked),
    CASE(what_a_link_or_an_unfinished_blob_may_hide_is_named), CASE(one_good_pack_hides_no_other),
    CASE(an_adapter_among_lone_files_is_named), CASE(every_pack_is_checked_and_nothing_is_written),
    CASE(a_hub_cache_gets_one_table_and_the_commands_that_mend_it),
    CASE(a_cached_config_without_weights_is_no_damage), CASE(each_model_of_an_ollama_store),
    CASE(damage_outranks_a_format_that_is_not_read), CASE(a_models_own_folder_is_one_pack))

/* Finding a model in the Hub's cache. */
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/pipeline/open/downloads.h"

static const char *const variables[] = {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME",
                                        "HOME"};

static void use_cache(const char *path)
{
    setenv(variables[0], path, 1);
}

/* The main snapshot has two shards, and an older one, tagged v1, three. */
static void write_two_snapshots(const char *entry)
{
    write_llama("old", 3);
    write_llama("new", 2);
    add_snapshot(entry, OLD_COMMIT, "old");
    add_snapshot(entry, COMMIT, "new");
    write_text(text("%s/refs/v1", entry), OLD_COMMIT "\n");
}

#define expect_shards(outcome, count) expect_contains(files_of(expect_clean(outcome)), shard_name(1, count))

TEST(each_variable_gives_way_to_those_before_it)
{
    static const char *const caches[] = {"v0", "v1", "v2/hub", "v3/huggingface/hub",
                                         "v4/.cache/huggingface/hub"};
    for (size_t i = 0; i < COUNT(variables); i++) {
        write_llama(text("p%zu", i), i + 2);
        add_snapshot(text("%s/models--org--name", caches[i]), COMMIT, text("p%zu", i));
        setenv(variables[i], text("v%zu", i), 1);
    }
    for (size_t i = 0; i < COUNT(variables); i++) {
        name_row("%s", variables[i]);
        expect_shards(measure("org/name"), i + 2);
        setenv(variables[i], "", 1);
    }
    setenv("HOME", ".", 1);
    setenv("HF_HOME", "~/v2", 1);
    expect_shards(measure("org/name"), 4);
}

/* An .env file or a systemd unit hands them over as they were written. */
TEST(variables_within_the_variables_are_expanded)
{
    static const struct {
        const char *variable, *value, *cache;
    } rows[] = {
        {"HF_HUB_CACHE", "$DISK/a", "disk/a"},
        {"HF_HUB_CACHE", "${DISK}2/$DISK.b", "disk2/disk.b"},
        {"HF_HUB_CACHE", "$DISK2/${ABSENT}/$/${DISK", "$DISK2/${ABSENT}/$/${DISK"},
        {"HF_HUB_CACHE", "$NESTED", "$DISK"},
        {"HF_HUB_CACHE", "~no-such-user/c", "~no-such-user/c"},
        {"HUGGINGFACE_HUB_CACHE", "~/$DISK", "home/disk"},
        {"HF_HOME", "$NESTED/hf", "disk/hf/hub"},
        {"XDG_CACHE_HOME", "$DISK", "disk/huggingface/hub"},
    };
    setenv("DISK", "disk", 1);
    setenv("NESTED", "$DISK", 1);
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s=%s", rows[i].variable, rows[i].value);
        for (size_t j = 0; j < COUNT(variables); j++)
            unsetenv(variables[j]);
        setenv("HOME", "home", 1);
        setenv(rows[i].variable, rows[i].value, 1);
        write_llama("p", 2);
        add_snapshot(text("%s/models--org--name", rows[i].cache), COMMIT, "p");
        expect_shards(measure("org/name"), 2);
    }
    const struct passwd *account = getpwuid(getuid());
    if (account) {
        use_cache(text("~%s/no-such-cache", account->pw_name));
        expect_finding(measure("org/name"), "io-error", text("at %s/no-such-cache", account->pw_dir));
    }
}

TEST(a_path_comes_before_a_repository)
{
    write_two_snapshots(ENTRY);
    write_two_snapshots("hub/models--gpt2");
    use_cache("hub");
    expect_shards(measure("org/name"), 2);
    expect_shards(measure("gpt2"), 2);
    write_llama("org/name", 4);
    expect_shards(measure("org/name"), 4);
    expect_finding(expect_codes(measure("some/other"), "io-error"), "io-error", "some/other",
                   "Hub cache at hub");
    expect_finding(expect_codes(measure("org/typo"), "io-error"), "io-error", "No such file");
}

TEST(a_revision_is_a_ref_or_a_commit)
{
    write_two_snapshots(ENTRY);
    use_cache("hub");
    expect_shards(measure("org/name@v1"), 3);
    expect_shards(measure("org/name@main"), 2);
    expect_shards(measure("org/name@" OLD_COMMIT), 3);
    expect_shards(run_job((struct job){MEASURE, ENTRY, .select = OLD_COMMIT}), 3);
    expect_finding(expect_codes(measure("org/name@v2"), "io-error"), "io-error", "no such revision");
    expect_codes(measure("org/name@../../../old"), "io-error");
}

TEST(without_a_main_branch_only_a_lone_snapshot_is_taken)
{
    write_two_snapshots(ENTRY);
    remove_tree(ENTRY "/refs");
    expect_finding(expect_codes(measure(ENTRY), "several-packs"), "several-packs", COMMIT, OLD_COMMIT);
    remove_tree(SNAPSHOT);
    expect_shards(measure(ENTRY), 3);
}

TEST(a_ref_or_a_manifest_cannot_lead_outside)
{
    write_llama("p", 2);
    write_llama("outside", 3);
    add_snapshot(ENTRY, COMMIT, "p");
    write_text(ENTRY "/refs/main", "../../../outside");
    use_cache("hub");
    expect_shards(measure(ENTRY), 2);
    expect_codes(measure("org/name@main"), "io-error");

    write_llama_gguf("m.gguf", 1);
    const char *blob = add_to_ollama("models", "library/tiny/1b", "m.gguf");
    remove_tree(blob);
    make_folder("models/blobs/sha256-");
    edit_text("models/manifests/host/library/tiny/1b", sha256_of("m.gguf"), "/../../../m.gguf");
    expect_codes(measure("models"), "not-a-pack");
}

TEST(a_dangling_link_is_called_so)
{
    write_llama("p", 2);
    add_snapshot(ENTRY, COMMIT, "p");
    const char *names[] = {shard_name(2, 2), INDEX_NAME, "config.json"};
    for (size_t i = 0; i < COUNT(names); i++) {
        name_row("%s", names[i]);
        const char *blob = text(ENTRY "/blobs/%s", etag_of(text("p/%s", names[i])));
        move_file(blob, "aside");
        expect_finding(expect_codes(measure(ENTRY), "missing-file"), "missing-file", names[i],
                       "link that leads nowhere");
        expect_finding(measure(text(SNAPSHOT "/%s", names[i])), "missing-file", "link that leads nowhere");
        move_file("aside", blob);
    }
    expect_clean(measure(ENTRY));
}

TEST(a_download_that_stopped)
{
    write_llama("p", 2);
    add_snapshot(ENTRY, COMMIT, "p");
    write_text(ENTRY "/blobs/abcd.12345678.incomplete", "half");
    expect_clean(measure(ENTRY));
    remove_tree(text(SNAPSHOT "/%s", shard_name(2, 2)));
    expect_finding(expect_codes(measure(ENTRY), "missing-file"), "missing-file", shard_name(2, 2),
                   "unfinished download", "abcd.12345678.incomplete");
    remove_tree(text(SNAPSHOT "/%s", shard_name(1, 2)));
    remove_tree(SNAPSHOT "/" INDEX_NAME);
    expect_finding(expect_codes(measure(ENTRY), "unfinished-download"), "unfinished-download",
                   "abcd.12345678.incomplete");
    expect_codes(measure(SNAPSHOT), "unfinished-download");
    remove_tree(ENTRY "/blobs/abcd.12345678.incomplete");
    expect_codes(measure(ENTRY), "not-a-pack");
}

RUN(CASE(variables_within_the_variables_are_expanded), CASE(each_variable_gives_way_to_those_before_it),
    CASE(a_path_comes_before_a_repository), CASE(a_revision_is_a_ref_or_a_commit),
    CASE(without_a_main_branch_only_a_lone_snapshot_is_taken), CASE(a_ref_or_a_manifest_cannot_lead_outside),
    CASE(a_dangling_link_is_called_so), CASE(a_download_that_stopped))

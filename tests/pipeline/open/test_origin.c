/* Right size, wrong content: each kind of record, and what is said without one. */
#include "tests/pipeline/open/downloads.h"

#define BOTH_MATCHED WEIGHTS "=matched config.json=matched"
#define METADATA "p/.cache/huggingface/download/" WEIGHTS ".metadata"

/* `path` must pass, and after a flip in `file` fail by `name`, with nothing written. */
static void expect_checked(const char *path, const char *file, const char *name, const char *keeper)
{
    expect_contains(origins_of(expect_clean(verify(path))), text("%s=matched", name));
    const char *recorded = sha256_of(file);
    flip_a_weight(file);
    expect_clean(measure(path));
    struct outcome *outcome = expect_codes(import(path, "flipped.pack"), "origin-mismatch");
    expect_count(count_findings(outcome, "origin-mismatch"), 1);
    expect_finding(outcome, "origin-mismatch", name, sha256_of(file), recorded, keeper);
    expect(!exists("flipped.pack"));
    flip_a_weight(file);
}

TEST(a_hub_cache_by_any_way_in)
{
    write_llama("p", 3);
    add_snapshot(ENTRY, COMMIT, "p");
    make_link(SNAPSHOT, "linked");
    const char *paths[] = {
        "hub",   ENTRY, ENTRY "/", SNAPSHOT, SNAPSHOT "/" INDEX_NAME, text(SNAPSHOT "/%s", shard_name(3, 3)),
        "linked"};
    for (size_t i = 0; i < COUNT(paths); i++) {
        name_row("%s", paths[i]);
        expect_checked(paths[i], text(SNAPSHOT "/%s", shard_name(2, 3)), shard_name(2, 3), "Hub cache");
        expect_lacks(origins_of(verify(paths[i])), "no-record");
    }
}

TEST(a_blob_by_its_own_name_or_through_a_user_s_link)
{
    write_llama_gguf("p/m.gguf", 1);
    add_snapshot(ENTRY, COMMIT, "p");
    const char *digest = sha256_of("p/m.gguf");
    const char *blob = text(ENTRY "/blobs/%s", digest);
    expect_checked(blob, blob, digest, "Hub cache");
    make_link("../" SNAPSHOT "/m.gguf", "mine/favourite.gguf");
    expect_checked("mine", blob, "favourite.gguf", "Hub cache");

    /* Outside a cache such a name may be any hash. */
    const char *other = text("blobs/%s", repeated("b", 64));
    write_file(other, read_file(blob));
    expect_contains(origins_of(expect_clean(verify(other))), "=no-record");
}

TEST(the_shared_store_s_names_are_not_digests)
{
    write_llama("p", 1);
    add_snapshot(ENTRY, COMMIT, "p");
    const char *blob = text(ENTRY "/blobs/%s", sha256_of("p/" WEIGHTS));
    const char *shared = text("hub/blobs/cc/%s", repeated("c", 64));
    make_folder("hub/blobs/cc");
    move_file(blob, shared);
    make_link(text("../../%s", shared + strlen("hub/")), blob);
    expect_checked(ENTRY, shared, WEIGHTS, "Hub cache");
    expect_contains(origins_of(expect_clean(verify(shared))), "=no-record");
}

TEST(a_snapshot_without_links_has_its_file_list)
{
    write_llama(SNAPSHOT "/sub", 1);
    write_text(ENTRY "/refs/main", COMMIT);
    expect_text(origins_of(expect_clean(verify(ENTRY))), WEIGHTS "=no-record config.json=no-record");
    const char *tree = ENTRY "/trees/" COMMIT ".json";
    write_text(tree, text("{\"format_version\": 1, \"files\": {\"sub/" WEIGHTS "\": {\"blob_id\": \"" COMMIT
                          "\", \"lfs_sha256\": \"%s\"},"
                          "\"sub/config.json\": {\"blob_id\": \"%s\"}}}",
                          sha256_of(SNAPSHOT "/sub/" WEIGHTS), etag_of(SNAPSHOT "/sub/config.json")));
    expect_text(origins_of(verify(ENTRY)), BOTH_MATCHED);
    expect_checked(ENTRY, SNAPSHOT "/sub/" WEIGHTS, WEIGHTS, "Hub cache");
    resize_file(tree, 30);
    expect_finding(expect_codes(verify(ENTRY), "unreadable-witness"), "unreadable-witness",
                   "record is not used");
}

TEST(a_local_dir_download_and_a_subfolder_of_one)
{
    write_llama("p", 1);
    write_llama("p/deep/er", 2);
    record_local_dir("p");
    expect_text(origins_of(verify("p")), BOTH_MATCHED);
    expect_checked("p", "p/" WEIGHTS, WEIGHTS, "--local-dir");
    expect_checked("p/" WEIGHTS, "p/" WEIGHTS, WEIGHTS, "--local-dir");
    expect_checked("p/deep/er", text("p/deep/er/%s", shard_name(1, 2)), shard_name(1, 2), "--local-dir");
    expect_checked("p/deep", text("p/deep/er/%s", shard_name(2, 2)), shard_name(2, 2), "--local-dir");
    move_file("p/.cache/huggingface", "p/.huggingface");
    expect_checked("p", "p/" WEIGHTS, WEIGHTS, "--local-dir");
}

TEST(a_record_older_than_its_file_still_counts)
{
    write_llama("p", 1);
    write_text(METADATA, text(COMMIT "\r\n%s\r\n1700000000.5\r\n", sha256_of("p/" WEIGHTS)));
    expect_text(origins_of(expect_clean(verify("p"))), WEIGHTS "=matched config.json=no-record");
    flip_a_weight("p/" WEIGHTS);
    expect_finding(verify("p"), "origin-mismatch", "written or copied after");
}

TEST(a_record_without_a_digest_is_none)
{
    write_llama("p", 1);
    const char *rows[] = {"", COMMIT, COMMIT "\nW/weak-etag\n1\n",
                          text(COMMIT "\n%s\n1\n", repeated("a", 63))};
    for (size_t i = 0; i < COUNT(rows); i++) {
        write_text(METADATA, rows[i]);
        expect_contains(origins_of(expect_clean(verify("p"))), WEIGHTS "=no-record");
    }
}

TEST(an_ollama_blob)
{
    write_llama_gguf("m.gguf", 1);
    const char *blob = add_to_ollama("models", "library/tiny/1b", "m.gguf");
    const char *name = strrchr(blob, '/') + 1;
    expect_checked(blob, blob, name, "Ollama");
    expect_checked("models", blob, name, "Ollama");
    expect_checked("models/blobs", blob, name, "Ollama");
}

TEST(lfs_objects_stand_in_for_a_clone_s_index)
{
    write_llama("p", 1);
    const char *digest = sha256_of("p/" WEIGHTS);
    write_file(text("p/.git/lfs/objects/%.2s/%.2s/%s", digest, digest + 2, digest), read_file("p/" WEIGHTS));
    write_file(text("p/.git/lfs/objects/00/00/%s", repeated("0", 64)), read_file("p/" WEIGHTS));
    expect_checked("p", "p/" WEIGHTS, WEIGHTS, "Git clone");
    write_text("p/.git/index", "DIRC, and then nothing that an index has");
    expect_text(origins_of(expect_clean(verify("p"))), WEIGHTS "=matched config.json=no-record");
}

TEST(an_edited_config_warns_but_a_file_with_a_sha256_is_refused)
{
    write_llama("p", 1);
    write_text("p/tokenizer.model", "pieces");
    record_local_dir("p");
    edit_text("p/config.json", "{", "{ ");
    expect_finding(expect_codes(import("p", "p.pack"), "changed-side-file"), "changed-side-file",
                   "config.json");
    expect(exists("p.pack"));
    expect_contains(origins_of(verify("p")), "config.json=changed");
    expect_json(packtool("verify", "p", "--json"), "origin.status", "matched");
    expect_contains(packtool("verify", "p", "-v")->out, "changed: config.json");
    expect_exit(packtool("verify", "p", "--strict"), 1);
    write_text("p/tokenizer.model", "peaces");
    expect_finding(verify("p"), "origin-mismatch", "tokenizer.model");
}

TEST(small_weights_are_checked_by_their_git_id)
{
    write_llama("p", 1);
    write_file("copy.json", read_file("p/" WEIGHTS));
    write_text(METADATA, text(COMMIT "\n%s\n1\n", etag_of("copy.json")));
    expect_contains(origins_of(expect_clean(verify("p"))), WEIGHTS "=matched");
    flip_a_weight("p/" WEIGHTS);
    expect_finding(expect_codes(verify("p"), "origin-mismatch"), "origin-mismatch", "Git id",
                   etag_of("copy.json"));
}

TEST(every_bad_file_is_named_at_any_thread_count)
{
    struct model model = {0};
    for (int i = 0; i < 5; i++)
        add_tensor(&model, text("t%d", i), "F32", SHAPE(301 + i, 257));
    write_pack("p", &model, 5);
    record_local_dir("p");
    flip_a_weight(text("p/%s", shard_name(1, 5)));
    flip_a_weight(text("p/%s", shard_name(5, 5)));
    const char *alone = origins_of(verify("p"));
    for (unsigned threads = 1; threads < 9; threads++) {
        struct outcome *outcome = run_job((struct job){VERIFY, "p", .run.threads = threads});
        expect_count(count_findings(outcome, "origin-mismatch"), 2);
        expect_text(origins_of(outcome), alone);
    }
}

static bool stop_halfway(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    return done < total / 4 * 3;
}

/* On one thread the slabs come first, and are half of the work. */
TEST(hashing_can_be_interrupted)
{
    struct model model = {0};
    add_tensor(&model, "t", "F32", SHAPE(1001, 257));
    write_pack("p", &model, 1);
    record_local_dir("p");
    expect_codes(run_job((struct job){IMPORT, "p", "p.pack", .run.progress = stop_halfway}), "interrupted");
    expect(!exists("p.pack"));
}

TEST(the_reports_say_it_file_by_file)
{
    write_llama("p", 1);
    struct command *plain = expect_exit(packtool("verify", "p", "--json"), 0);
    expect_json(plain, "origin.status", "no-record");
    expect_json(plain, "origin.files.0.sha256", "null");
    expect_contains(packtool("verify", "p", "-v")->out, "no record: " WEIGHTS ", config.json\n");

    record_local_dir("p");
    write_text("p/README.md", "mine");
    struct command *matched = expect_exit(packtool("import", "p", "-o", "p.pack", "--json"), 0);
    expect_json(matched, "origin.status", "matched");
    expect_json(matched, "origin.files.0.name", WEIGHTS);
    expect_json(matched, "origin.files.0.record", "local-dir");
    expect_json(matched, "origin.files.0.sha256", sha256_of("p/" WEIGHTS));
    expect_json(matched, "origin.files.1.status", "no-record");
    expect_contains(packtool("verify", "p", "-v")->out,
                    "matched: " WEIGHTS ", config.json (as the --local-dir download recorded)\n"
                    "  origin      no record: README.md\n");
    expect_lacks(packtool("verify", "p.pack", "-v")->out, "origin");

    flip_a_weight("p/" WEIGHTS);
    struct command *flipped = expect_exit(packtool("verify", "p", "--json"), 1);
    expect_json(flipped, "origin.status", "mismatch");
    expect_json(flipped, "findings.0.file", WEIGHTS);
    expect_contains(packtool("verify", "p", "-v")->out, "NOT as recorded: " WEIGHTS "\n");
    struct command *skipped = expect_exit(packtool("verify", "p", "--no-origin", "--json"), 0);
    expect_json(skipped, "origin.status", "skipped");
    expect_json(skipped, "origin.files.2.status", "skipped");
    expect_contains(packtool("verify", "p", "--no-origin", "-v")->out, "skipped (--no-origin): " WEIGHTS);
}

TEST(export_checks_it_too)
{
    write_llama("p", 1);
    record_local_dir("p");
    expect_json(expect_exit(packtool("export", "p", "--to", "safetensors", "-o", "good", "--json"), 0),
                "origin.status", "matched");
    flip_a_weight("p/" WEIGHTS);
    expect_contains(
        expect_exit(packtool("export", "p", "--to", "gguf", "--no-tokenizer", "-o", "bad"), 1)->err,
        "origin-mismatch");
    expect(!exists("bad"));
    expect_exit(packtool("export", "p", "--to", "gguf", "--no-tokenizer", "--no-origin", "-o", "bad"), 0);
}

TEST(a_container_does_not_depend_on_where_its_source_lay)
{
    write_llama("p", 2);
    expect_clean(import("p", "plain.pack"));
    add_snapshot(ENTRY, COMMIT, "p");
    write_llama("a/b c/d", 2);
    record_local_dir("p");
    static const char *const paths[] = {"p", ENTRY, "a"};
    for (size_t i = 0; i < COUNT(paths); i++) {
        expect_exit(packtool("import", paths[i], "-o", "other.pack", "--force"), 0);
        expect_same_files("other.pack", "plain.pack");
        expect_exit(packtool("import", paths[i], "-o", "other.pack", "--force", "--no-origin", "--keep-all"),
                    0);
        expect_same_files("other.pack", "plain.pack");
    }
}

RUN(CASE(a_hub_cache_by_any_way_in), CASE(a_blob_by_its_own_name_or_through_a_user_s_link),
    CASE(the_shared_store_s_names_are_not_digests), CASE(a_snapshot_without_links_has_its_file_list),
    CASE(a_local_dir_download_and_a_subfolder_of_one), CASE(a_record_older_than_its_file_still_counts),
    CASE(a_record_without_a_digest_is_none), CASE(an_ollama_blob),
    CASE(lfs_objects_stand_in_for_a_clone_s_index),
    CASE(an_edited_config_warns_but_a_file_with_a_sha256_is_refused),
    CASE(small_weights_are_checked_by_their_git_id), CASE(every_bad_file_is_named_at_any_thread_count),
    CASE(hashing_can_be_interrupted), CASE(the_reports_say_it_file_by_file), CASE(export_checks_it_too),
    CASE(a_container_does_not_depend_on_where_its_source_lay))

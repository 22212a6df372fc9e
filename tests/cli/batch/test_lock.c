/* --lock and --update-lock. */
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "tests/cli/batch/fixture.h"

#define locked(...) batch("in", "--lock", "lock", "-o", __VA_ARGS__)
#define DIGEST "\"00112233445566778899aabbccddeeff\""
#define IDS "\"content_id\":" DIGEST ",\"side_digest\":" DIGEST
#define LOCK_OF(packs) "{\"packtool_lock\":1,\"packs\":{" packs "}}"

static void start(void)
{
    write_llama("in/a", 1);
    write_llama("in/b", 2);
    expect_packs(expect_exit(locked("out"), 0), "lock", "added added");
}

static const char *locked_value(const char *path)
{
    cJSON *lock = cJSON_Parse(read_text("lock"));
    const char *value = json_text(lock, path);
    value = value ? text("%s", value) : NULL;
    cJSON_Delete(lock);
    return value;
}

TEST(the_first_run_records_and_later_ones_leave_the_file_alone)
{
    start();
    struct command *alone = packtool("verify", "in/b", "--json");
    expect_text(locked_value("packs.b.content_id"), json_text(alone->json, "content_id"));
    expect_text(locked_value("packs.b.side_digest"), json_text(alone->json, "side_digest"));
    expect_count(strlen(locked_value("packs.b.side_files")),
                 strlen("{\"config.json\":" DIGEST ",\"tokenizer_config.json\":" DIGEST "}"));
    uint64_t inode = inode_of("lock");
    expect_packs(expect_exit(locked("out"), 0), "lock", "matched matched");
    expect_packs(expect_exit(locked("fresh", "--update-lock"), 0), "lock", "matched matched");
    expect_packs(expect_exit(locked("gguf", "--to", "gguf", "--no-tokenizer"), 0), "lock", "matched matched");
    expect_count(inode_of("lock"), inode);

    /* Packs that are skipped give the same entries. */
    const char *first = read_text("lock");
    remove_tree("lock");
    expect_actions(locked("out"), 0, "skipped skipped");
    expect_text(read_text("lock"), first);
    expect_lacks(list_files("."), "guard");
}

TEST(a_change_fails_by_name_and_writes_nothing_until_it_is_accepted)
{
    static const char *const says[] = {"the weights have changed", "config.json: has changed",
                                       "tokenizer_config.json: has changed", "vocab.txt: is new",
                                       "tokenizer_config.json: is gone"};
    for (size_t i = 0; i < COUNT(says); i++) {
        begin_row("%s", says[i]);
        start();
        const char *lock = read_text("lock");
        struct bytes output = read_file("out/a.pack");
        if (i == 0)
            change_weight("in/a/model.safetensors");
        else if (i == 1)
            edit_text("in/a/config.json", "{", "{\"rope_theta\":5e5,");
        else if (i == 2)
            edit_text("in/a/tokenizer_config.json", "64", "32");
        else if (i == 3)
            write_text("in/a/vocab.txt", "word");
        else
            remove_tree("in/a/tokenizer_config.json");
        struct command *command = expect_exit(locked("out"), 1);
        expect_packs(command, "lock", "mismatch matched");
        expect_packs(command, "findings.0.code", "lock-mismatch -");
        expect_packs(command, "findings.1", "- -");
        expect_contains(json_text(command->json, "packs.0.findings.0.message"), says[i]);
        expect_bytes(read_file("out/a.pack"), output);
        expect_exit(locked("new", "--force", "--to", "safetensors", "--select", "a"), 1);
        expect_text(list_files("new"), ".packtool-batch/");
        expect_text(read_text("lock"), lock);

        /* An output that is up to date does not excuse its source. */
        expect_actions(batch("in", "-o", "out"), 0, "written skipped");
        expect_packs(expect_exit(locked("out"), 1), "lock", "mismatch matched");
        expect_packs(expect_exit(locked("out", "--update-lock"), 0), "lock", "updated matched");
        expect_packs(expect_exit(locked("out"), 0), "lock", "matched matched");
    }
}

TEST(a_model_card_and_new_shards_are_no_change)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack("in/a", &model, 1);
    write_text("in/a/README.md", "first");
    expect_exit(locked("out"), 0);
    remove_tree("in/a");
    write_pack("in/a", &model, 3);
    write_text("in/a/README.md", "second");
    write_text("in/a/LICENSE", "new");
    expect_packs(expect_exit(locked("out"), 0), "lock", "matched");
}

TEST(gguf_metadata_and_a_containers_sides_are_locked)
{
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "w", "F16", SHAPE(32));
    for (int changed = 0; changed < 2; changed++) {
        set_gguf_string(&gguf, "tokenizer.chat_template", changed ? "b" : "a");
        write_gguf("in/m.gguf", &gguf);
        expect_exit(packtool("import", "in/m.gguf", "-o", "m.pack", "--force"), 0);
        struct command *file = expect_exit(locked("out"), changed);
        struct command *container = expect_exit(batch("m.pack", "-o", "again", "--lock", "lock"), changed);
        expect_packs(container, "lock", changed ? "mismatch" : "matched");
        check_contains(HERE, file->out, "GGUF metadata: has changed", changed);
        check_contains(HERE, container->out, "another side file has changed", changed);
    }
}

TEST(packs_come_and_go)
{
    start();
    write_llama("in/c", 3);
    write_llama("in/damaged", 4);
    resize_file("in/damaged/model.safetensors", 100);
    expect_packs(expect_exit(locked("out"), 1), "lock", "matched matched added null");
    expect_text(locked_value("packs.damaged"), NULL);
    remove_tree("in/damaged");
    expect_json(expect_exit(locked("out", "--select", "b", "--update-lock"), 0), "findings", "[]");
    expect(locked_value("packs.a") != NULL);

    remove_tree("in/a");
    expect_json(expect_exit(locked("out"), 0), "findings.0.code", "stale-lock");
    expect_actions(locked("out", "--strict"), 1, "skipped skipped");
    write_text("list", "in/b\nin/c\nunmounted");
    expect_exit(batch("list", "-o", "out", "--lock", "lock", "--update-lock"), 4);
    expect(locked_value("packs.a") != NULL);
    expect_json(expect_exit(locked("out", "--update-lock", "--strict"), 0), "findings", "[]");
    expect_text(locked_value("packs.a"), NULL);
    expect(locked_value("packs.b") != NULL);
}

TEST(a_namesake_does_not_free_a_pack_from_its_entry)
{
    write_llama("x/m", 1);
    write_llama("y/m", 2);
    write_text("in", "x/m");
    expect_exit(locked("out"), 0);
    write_text("in", "x/m\ny/m");
    change_weight("x/m/model.safetensors");
    struct command *command = expect_exit(locked("out"), 1);
    expect_packs(command, "lock", "mismatch added");
    expect_json(command, "findings", "[]");
    expect_exit(locked("out", "--update-lock", "--select", "y-m"), 0);
    expect(locked_value("packs.m") != NULL);
    expect_packs(expect_exit(locked("out", "--update-lock"), 0), "lock", "updated matched");
    expect_text(locked_value("packs.m"), NULL);
    expect_text(locked_value("packs.x-m.source"), "x/m");
}

TEST(nor_does_one_that_takes_over_its_name)
{
    write_llama("x/m", 1);
    write_text("in", "x/m");
    expect_exit(locked("out"), 0);
    write_llama("m", 1);
    change_weight("x/m/model.safetensors");
    write_text("in", "x/m\nm");
    struct command *command = expect_exit(locked("fresh"), 1);
    expect_packs(command, "source", "m x/m");
    expect_packs(command, "lock", "matched mismatch");
    expect_exit(locked("fresh", "--update-lock"), 0);
    expect_text(locked_value("packs.m.source"), "m");
    expect_text(locked_value("packs.x-m.source"), "x/m");
}

TEST(a_report_does_not_replace_the_new_lock_file)
{
    write_llama("in/a", 1);
    expect_json(expect_exit(locked("out", "--junit", "./lock"), 4), "findings.0.code", "bad-output");
    expect(locked_value("packs.a") != NULL);
}

TEST(a_bad_lock_file_stops_the_run_and_is_kept)
{
    static const char *const rows[][2] = {
        {"", "it is empty"},
        {"<<<<<<< HEAD\n{}", "not valid JSON"},
        {"{\"packtool_lock\":1,\"packs\":{", "not valid JSON"},
        {"{\"lockfileVersion\":3}", "is not a lock file"},
        {"{\"packtool_lock\":1,\"packs\":[]}", "no object under"},
        {LOCK_OF("\"a\":{\"content_id\":\"0011\"}"), "32 hex digits for \"content_id\""},
        {LOCK_OF("\"a\":{\"content_id\":" DIGEST "}"), "32 hex digits for \"side_digest\""},
        {LOCK_OF("\"a\":{" IDS ",\"side_files\":[]}"), "needs an object"},
        {LOCK_OF("\"a\":{" IDS ",\"side_files\":{\"f\":1}}"), "32 hex digits for \"f\""},
        {LOCK_OF("\"a\":{" IDS ",\"side_files\":{\"f\":" DIGEST ",\"f\":" DIGEST "}}"), "two digests"},
        {LOCK_OF("\"a\":{" IDS "},\"a\":{" IDS "}"), "occurs twice"},
        {"{\"packtool_lock\":2}", "newer"},
    };
    write_llama("in/b", 1);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        bool is_newer = i == COUNT(rows) - 1;
        write_text("lock", rows[i][0]);
        struct command *command = locked("out", "--update-lock");
        expect_actions(command, is_newer ? 3 : 2, "not-run");
        expect_json(command, "findings.0.code", is_newer ? "newer-version" : "bad-lock");
        expect_contains(json_text(command->json, "findings.0.message"), rows[i][1]);
        expect_text(read_text("lock"), rows[i][0]);
    }
    write_text("lock",
               "\xEF\xBB\xBF" LOCK_OF("\r\n\"a\":{" IDS ",\"side_files\":{\"f\":" DIGEST "},\"note\":1}"));
    expect_actions(locked("out"), 0, "written");
    expect_text(locked_value("packs.a.side_files"), "{\"f\":" DIGEST "}");
}

/* The test holds the guard, as a shard would, and writes the file while the run waits for it. */
static struct command *run_while_writing(const char *lock)
{
    remove_tree("out");
    remove_tree("lock");
    int guard = open(".lock.guard", O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    expect(flock(guard, LOCK_EX) == 0);
    struct command *command =
        start_packtool(ARGUMENTS("batch", "in", "-o", "out", "--lock", "lock", "--json"), NULL);
    for (int tries = 0; tries < 60000 && !exists("out/.packtool-batch/b.pack.json"); tries++)
        usleep(1000);
    usleep(100000);
    expect(!exists("lock"));
    write_text("lock", lock);
    unlink(".lock.guard");
    close(guard);
    return finish_packtool(command);
}

TEST(what_another_run_recorded_meanwhile_is_kept_and_checked)
{
    write_llama("in/b", 1);
    expect_exit(run_while_writing(LOCK_OF("\"a\":{" IDS "}")), 0);
    expect(locked_value("packs.a") && locked_value("packs.b"));
    expect_packs(expect_exit(run_while_writing(LOCK_OF("\"b\":{" IDS "}")), 1), "lock", "mismatch");
    expect_text(read_text("lock"), LOCK_OF("\"b\":{" IDS "}"));
}

TEST(a_linked_lock_file_stays_linked)
{
    write_llama("in/a", 1);
    write_text("kept/lock", LOCK_OF(""));
    make_link("kept/lock", "lock");
    expect_exit(locked("out"), 0);
    expect_contains(read_text("kept/lock"), "content_id");
}

TEST(a_pack_that_inherits_a_name_keeps_its_own_entry)
{
    write_llama("x/m", 1);
    write_llama("y/m", 2);
    write_text("in", "x/m");
    expect_exit(locked("out"), 0);
    write_text("in", "x/m\ny/m");
    expect_exit(locked("out"), 0);
    write_text("in", "y/m");
    struct command *command = expect_exit(locked("fresh"), 0);
    expect_packs(command, "lock", "matched");
    expect_json(command, "findings.0.code", "stale-lock");
    resize_file("y/m/model.safetensors", 5000);
    expect_exit(locked("fresh", "--update-lock"), 1);
    expect_text(locked_value("packs.y-m.source"), "y/m");
}

RUN(CASE(the_first_run_records_and_later_ones_leave_the_file_alone),
    CASE(a_change_fails_by_name_and_writes_nothing_until_it_is_accepted),
    CASE(a_model_card_and_new_shards_are_no_change), CASE(gguf_metadata_and_a_containers_sides_are_locked),
    CASE(packs_come_and_go), CASE(a_namesake_does_not_free_a_pack_from_its_entry),
    CASE(nor_does_one_that_takes_over_its_name), CASE(a_report_does_not_replace_the_new_lock_file),
    CASE(a_bad_lock_file_stops_the_run_and_is_kept),
    CASE(what_another_run_recorded_meanwhile_is_kept_and_checked), CASE(a_linked_lock_file_stays_linked),
    CASE(a_pack_that_inherits_a_name_keeps_its_own_entry))

/* `repair` tells damage from the user's own work, and leaves that alone. */
#include "tests/faults/repairs.h"

enum { ROW_BYTES = 4 * 600 };

static uint64_t data_start(const char *path)
{
    return 8 + load_number(read_file(path).data, 8);
}

static void change_config(void)
{
    edit_text("own/config.json", "2", "3");
}

static void break_config(void)
{
    edit_text("own/config.json", "2", "2, \"mine\": true,");
}

static void shorten_template(void)
{
    cut("own/chat_template.jinja", strlen("{% if b %}<think>{% endif %}"));
}

static void train_first(void)
{
    train("own/" FIRST);
}

static void train_and_cut(void)
{
    train_first();
    lose_tail();
}

static void change_one_row(void)
{
    patch_file("own/" FIRST, data_start("own/" FIRST) + 4 * (uint64_t)ROW_BYTES, repeated("a", 400), 400);
}

static void prune_rows(void)
{
    put_zeros("own/" FIRST, data_start("own/" FIRST) + 7 * (uint64_t)ROW_BYTES, 40 * (size_t)ROW_BYTES);
}

static void prune_columns(void)
{
    for (uint64_t row = 0, start = data_start("own/" FIRST); row < 100; row++)
        put_zeros("own/" FIRST, start + row * ROW_BYTES + 400, 800);
}

static void rename_tensor(void)
{
    flip_bits("own/" FIRST, strlen("12345678{\""), 2);
}

static void flip_later(void)
{
    flip_a_weight("own/" FIRST);
    postdate("own/" FIRST);
}

TEST(what_may_be_the_users_work_needs_force)
{
    publish();
    static const struct {
        void (*edit)(void);
        const char *file, *says;
    } rows[] = {{change_config, "config.json", "edited"},
                {break_config, "config.json", "edited"},
                {shorten_template, "chat_template.jinja", "edited"},
                {train_first, FIRST, "trained"},
                {train_and_cut, FIRST, "trained"},
                {change_one_row, FIRST, "trained"},
                {prune_rows, FIRST, "pruned"},
                {prune_columns, FIRST, "pruned"},
                {rename_tensor, FIRST, "header"},
                {flip_later, FIRST, "written after"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_local_dir(text("row %zu", i));
        rows[i].edit();
        const char *path = text("own/%s", rows[i].file);
        struct bytes edited = read_file(path);
        struct command *command =
            expect_report(1, text("error edited-file %s", rows[i].file), "repair", "own", "--against", HUB);
        expect_contains(json_text(command->json, "findings.0.message"), rows[i].says);
        expect_bytes(read_file(path), edited);
        expect_lacks(list_files("own"), "incomplete");
        expect(rows[i].edit != train_first || hub_fetched("") < edited.size / 10);
        expect_mended("own", "--against", HUB, "--force");
        expect_same_files(path, text("pack/%s", rows[i].file));
    }
    begin_copy("a part of trained weights is missing");
    train_first();
    lose_shard();
    expect_report(1, "error edited-file " FIRST "; error missing-file " SECOND, "repair", "own", "--against",
                  HUB);
    expect(!exists("own/" SECOND));

    begin_copy("a partial file of another model");
    lose_shard();
    write_text("own/" SECOND ".part", repeated("other", 1000));
    expect_mended("own", "--against", HUB);
    expect(exists("own/" SECOND ".part"));
    expect_same_files("own/" SECOND, "pack/" SECOND);
}

TEST(a_file_of_any_kind_may_be_the_users_work)
{
    publish_more();
    const struct {
        const char *file;
        struct bytes edited;
    } rows[] = {{"run.sh", copy_bytes("#!/bin/sh\nserve --temperature 0.7\n", 34)},
                {"run.sh", copy_bytes("#!/bin/sh\nserve --temperature 0.6\nexit\n", 39)},
                {"table.dat", copy_bytes("\0\1\2\3\4\5\6\7\10", 9)},
                {"table.dat", copy_bytes("\0zzzzzzz", 8)}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_copy(text("row %zu", i));
        const char *path = text("own/%s", rows[i].file);
        write_file(path, rows[i].edited);
        expect_report(1, text("error edited-file %s", rows[i].file), "repair", "own", "--against", HUB);
        expect_bytes(read_file(path), rows[i].edited);
    }
    begin_copy("a cut script");
    write_text("own/run.sh", "#!/bin/sh\nser");
    expect_mended("own", "--against", HUB);
    expect_same_files("own/run.sh", "all/run.sh");
}

TEST(a_few_values_may_be_the_users_work)
{
    publish();
    begin_copy("one value");
    uint64_t at = data_start("own/" FIRST) + 4 * (uint64_t)1001;
    flip_bits("own/" FIRST, at + 1, 3);
    flip_bits("own/" FIRST, at + 2, 3);
    expect_report(1, "error edited-file " FIRST, "repair", "own", "--against", HUB);

    begin_copy("a few zeros");
    put_zeros("own/" FIRST, at, 600);
    expect_report(1, "error edited-file " FIRST, "repair", "own", "--against", HUB);
    begin_copy("a lost sector");
    put_zeros("own/" FIRST, 5120, 512);
    expect_mended("own", "--against", HUB);

    begin_cache("a flipped bit in a cache that was copied");
    flip_a_weight(blob(FIRST));
    postdate(blob(FIRST));
    expect_mended("org/name");
}

TEST(another_repository_is_not_taken_for_an_edit)
{
    publish();
    begin("all differ");
    write_llama("own", 1);
    move_file("own/" WEIGHTS, "own/model.fp16.safetensors");
    const char *said = expect_exit(packtool("repair", "own", "--against", HUB), 1)->err;
    expect_contains(said, "check its name");
    expect_lacks(said, "--force");
}

TEST(the_hubs_files_are_not_mixed_into_another_model)
{
    publish();
    begin_copy("a cut part comes before a trained one");
    lose_tail();
    train("own/" SECOND);
    remove_tree("own/tokenizer.json");
    expect_report(
        1, "error edited-file " SECOND "; error truncated " FIRST "; error missing-file tokenizer.json",
        "repair", "own", "--against", HUB);
    expect_count(file_size("own/" FIRST), file_size("pack/" FIRST) - LOST_TAIL);
    expect_mended("own", "--against", HUB, "--force");

    begin("another program's config");
    write_text("own/config.json", "{\"my\": \"app\"}");
    expect_exit(packtool("repair", "own", "--against", HUB), 1);
    expect_text(list_files("own"), "config.json");

    begin_copy("an edited config does not stop the mending of its weights");
    change_config();
    lose_shard();
    expect_report(1, "error edited-file config.json", "repair", "own", "--against", HUB);
    expect_same_files("own/" SECOND, "pack/" SECOND);
}

RUN(CASE(what_may_be_the_users_work_needs_force), CASE(a_file_of_any_kind_may_be_the_users_work),
    CASE(a_few_values_may_be_the_users_work), CASE(another_repository_is_not_taken_for_an_edit),
    CASE(the_hubs_files_are_not_mixed_into_another_model))

/* Which packs a batch takes, what it calls them, and how it ends. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/cli/batch/fixture.h"

TEST(each_output_is_what_import_writes)
{
    write_llama("in/a", 1);
    write_plain_gguf("in/quants/m-Q4.gguf", 32);
    write_plain_gguf("in/quants/m-Q8.gguf", 64);
    struct command *command = batch("in", "-o", "new/out");
    expect_actions(command, 0, "written written written");
    expect_packs(command, "source", "a quants/m-Q4.gguf quants/m-Q8.gguf");
    expect_text(outputs_in("new/out"), "a.pack quants-m-Q4.pack quants-m-Q8.pack");
    static const char *const sources[] = {"in/a", "in/quants/m-Q4.gguf", "in/quants/m-Q8.gguf"};
    for (size_t i = 0; i < COUNT(sources); i++) {
        struct command *alone = packtool("import", sources[i], "-o", "alone.pack", "--force", "--json");
        expect_same_files(json_text(command->json, text("packs.%zu.output.path", i)), "alone.pack");
        expect_json(command, text("packs.%zu.content_id", i), json_text(alone->json, "content_id"));
        expect_json(command, text("packs.%zu.output.bytes", i), json_text(alone->json, "output.bytes"));
    }
}

/* A batch lists their folder once, and shows each only a part of it. */
TEST(packs_that_share_a_folder_keep_what_lies_beside_them)
{
    write_llama("in", 1);
    remove_tree("in/config.json");
    move_file("in/model.safetensors", "in/first.safetensors");
    write_plain("other", 10);
    move_file("other/model.safetensors", "in/second.safetensors");
    write_plain_gguf("in/m-Q4.gguf", 32);
    write_plain_gguf("in/inner/m-Q8.gguf", 64);
    write_plain_gguf("in/inner/m-Q6.gguf", 96);
    write_text("in/README.md", "A card.");
    write_text("in/inner/LICENSE", "A licence.");
    for (const char *const *option = (const char *const[]){"--json", "--keep-all", NULL}; *option; option++) {
        struct command *command = batch("in", "-o", "out", *option);
        expect_actions(command, 0, "written written written written written");
        for (const cJSON *pack = json_at(command->json, "packs")->child; pack; pack = pack->next) {
            const char *source = json_text(pack, "source");
            name_row("%s %s", source, *option);
            expect_exit(packtool("import", "in", "--select", source, "-o", "alone.pack", "--force", *option),
                        0);
            expect_same_files(json_text(pack, "output.path"), "alone.pack");
        }
    }
}

TEST(each_export_is_what_export_writes)
{
    write_llama("in/a", 1);
    write_llama("in/b", 2);
    expect_actions(batch("in", "-o", "out", "--to", "gguf", "--type", "f16", "--no-tokenizer"), 0,
                   "written written");
    expect_exit(packtool("export", "in/b", "-o", "b.gguf", "--to", "gguf", "--type", "f16", "--no-tokenizer"),
                0);
    expect_same_files("out/b.gguf", "b.gguf");
    expect_actions(batch("in", "-o", "out", "--to", "safetensors"), 0, "written written");
    expect_exit(packtool("export", "in/b", "-o", "b", "--to", "safetensors"), 0);
    expect_same_files("out/b", "b");
}

TEST(a_failure_stops_nothing_and_the_status_is_the_highest)
{
    write_plain("cut", 100);
    resize_file("cut/model.safetensors", 150);
    write_text("pickle/pytorch_model.bin", "\x80\x02 weights");
    write_plain("whole", 10);
    static const struct {
        const char *list, *verdicts, *verdict;
        int status;
    } rows[] = {{"whole\n", "ok", "ok", 0},
                {"cut\nwhole\n", "damaged ok", "damaged", 1},
                {"cut\npickle\nwhole\n", "damaged unsupported ok", "unsupported", 3},
                {"absent\ncut\npickle\nwhole\n", "error damaged unsupported ok", "error", 4}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].verdicts);
        remove_tree("out");
        write_text("list", rows[i].list);
        struct command *command = expect_exit(batch("list", "-o", "out"), rows[i].status);
        expect_packs(command, "verdict", rows[i].verdicts);
        expect_json(command, "verdict", rows[i].verdict);
        expect_json(command, "counts.failed", text("%zu", i));
        expect_text(list_files("out"), ".packtool-batch/whole.pack.json whole.pack");
    }
}

static const char *names_for(const char *list)
{
    write_text("list", list);
    return each_pack(expect_exit(batch("list", "--dry-run"), 0), "name");
}

TEST(namesakes_take_their_folders_whatever_their_order)
{
    static const char *const folders[] = {"x/m", "y/m", "p/v1/m", "q/v1/m", "m", "z/M", "x-m", "other"};
    for (size_t i = 0; i < COUNT(folders); i++)
        write_plain(folders[i], 10 + i);
    write_plain_gguf("x/m.gguf", 32);
    write_plain_gguf("y/m.gguf", 64);
    expect_text(names_for("x/m\nother"), "m other");
    expect_text(names_for("x/m\ny/m/\nother"), "other x-m y-m");
    expect_text(names_for("other\n./y/m\nx/m/model.safetensors"), "other x-m y-m");
    expect_text(names_for("x/m.gguf\ny/m.gguf"), "x-m y-m");
    expect_text(names_for("p/v1/m\nq/v1/m\nx/m"), "p-v1-m q-v1-m x-m");
    expect_text(names_for("m\nx/m"), "m x-m");
    expect_text(names_for("x/m\nz/M"), "x-m z-M");

    /* The digests are XXH3-128 of "x/m" and so on, which no release may change. */
    expect_text(names_for("x/m\nx/m.gguf"), "m-9c1855e5 m-dcf38291");
    expect_text(names_for("x/m.gguf\nx/m"), "m-9c1855e5 m-dcf38291");
    write_text("list", "x/m\nx/m.gguf\ny/m\nx-m\nm\nz/M");
    struct command *command = expect_exit(batch("list", "-o", "out"), 0);
    for (size_t i = 0; i < 6; i++) {
        const cJSON *pack = json_at(command->json, text("packs.%zu", i));
        expect_exit(packtool("import", json_text(pack, "source"), "-o", "alone.pack", "--force"), 0);
        expect_same_files(json_text(pack, "output.path"), "alone.pack");
    }
}

TEST(a_source_that_goes_missing_does_not_rename_its_namesake)
{
    write_plain("x/m", 10);
    write_text("list", "x/m\ny/m/");
    struct command *command = batch("list", "-o", "out");
    expect_actions(command, 4, "written failed");
    expect_packs(command, "name", "x-m y-m");
}

TEST(names_are_made_fit_for_a_file)
{
    const char *longest = repeated("\u00e9", 120);
    static const char *const folders[] = {".hidden", "bad\xFF\x01", "m-00001-of-00002"};
    for (size_t i = 0; i < COUNT(folders); i++)
        write_plain(folders[i], 10);
    expect_text(names_for(".hidden\nbad\xFF\x01\nm-00001-of-00002"), "_hidden bad__ m-00001_of-00002");
    write_plain(text("%s1", longest), 10);
    write_plain(text("%s2", longest), 20);
    expect_text(names_for(text("%s1", longest)), repeated("\u00e9", 80));
    write_text("list", text("%s1\n%s2", longest, longest));
    expect_actions(batch("list", "-o", "out"), 0, "written written");
}

TEST(a_pack_named_twice_is_taken_once)
{
    write_plain("a", 10);
    make_link("a", "link");
    struct gguf gguf = {0};
    add_tensor(&gguf.model, "v", "F16", SHAPE(32));
    add_tensor(&gguf.model, "w", "F16", SHAPE(64));
    write_split_gguf("parts/s", &gguf, 2);
    expect_text(names_for("link\na\n./a/\na/model.safetensors\na"), "a");
    expect_text(names_for("parts/s-00002-of-00002.gguf\nparts/s-00001-of-00002.gguf"), "s");
}

TEST(lists_as_editors_and_shells_save_them)
{
    write_plain("a b", 10);
    write_plain("\u00e9#", 20);
    static const char *const lists[] = {
        "a b\n\u00e9#",         "\uFEFFa b\r\n\u00e9#\r\n",
        "a b\r\u00e9#\r",       "# the models\n\n \t\n  a b \t\n  # absent\n\u00a0\u00e9#\u00a0\n\"\"\n",
        "\"a b\"\n'\u00e9#'\n",
    };
    for (size_t i = 0; i < COUNT(lists); i++) {
        name_row("list %zu", i);
        expect_text(names_for(lists[i]), "a b \u00e9#");
    }
    static const char little[] = "\xFF\xFE"
                                 "a\0 \0b\0\r\0\n\0\xE9\0#\0";
    static const char big[] = "\xFE\xFF\0a\0 \0b\0\n\0\xE9\0#";
    write_file("list", copy_bytes(little, sizeof little - 1));
    expect_packs(batch("list", "--dry-run"), "name", "a b \u00e9#");
    write_file("list", copy_bytes(big, sizeof big - 1));
    expect_packs(batch("list", "--dry-run"), "name", "a b \u00e9#");
}

static void read_from_pipe(void)
{
    int ends[2];
    if (pipe(ends) != 0 || write(ends[1], "a\n~/h\n", 6) != 6)
        _exit(126);
    close(ends[1]);
    dup2(ends[0], STDIN_FILENO);
    setenv("HOME", "home", 1);
}

TEST(paths_start_from_the_list_and_else_from_here)
{
    write_plain("a", 10);
    write_plain("b", 20);
    write_plain("lists/a", 30);
    write_plain("home/h", 40);
    write_text("lists/list", "a\nb\n");
    expect_packs(batch("lists/list", "--dry-run"), "path", "lists/a b");
    struct command *command = start_packtool(ARGUMENTS("batch", "-", "--dry-run", "--json"), read_from_pipe);
    expect_packs(finish_packtool(command), "path", "a home/h");
}

static void expect_refusal(struct command *command, int status, const char *code, const char *says)
{
    expect_json(expect_exit(command, status), "findings.0.code", code);
    expect_contains(json_text(command->json, "findings.0.message"), says);
}

TEST(operands_that_are_refused)
{
    write_plain("a", 10);
    write_text("list", "# nothing\n");
    expect_refusal(batch("list", "-o", "out"), 2, "bad-list", "names no pack");
    write_text("list", text("a\r\n\r\n%s", repeated("x", 4096)));
    expect_refusal(batch("list", "-o", "out"), 2, "bad-list", "line 3 is longer");
    write_text("list", repeated("a\n", 3000));
    expect_exit(batch("list", "--dry-run"), 0);
    patch_file("list", 5000, "", 1);
    expect_refusal(batch("list", "-o", "out"), 2, "bad-list", "NUL");
    write_file("list", copy_bytes("\xFF\xFE"
                                  "a\0\1\xD8",
                                  6));
    expect_refusal(batch("list", "-o", "out"), 2, "bad-list", "UTF-16");
    write_text("list", repeated("a\n", 100001));
    expect_refusal(batch("list", "-o", "out"), 3, "limit-exceeded", "100000 paths");
    resize_file("list", (uint64_t)1 << 40);
    expect_refusal(batch("list", "-o", "out"), 3, "limit-exceeded", "16777216 bytes");
    make_folder("empty");
    expect_refusal(batch("empty", "-o", "out"), 3, "not-a-pack", "empty");
    expect_refusal(batch("absent", "-o", "out"), 4, "io-error", "absent");
    expect_refusal(batch("a", "-o", "list"), 4, "bad-output", "is a file");
    expect_refusal(batch("a", "-o", "a/"), 2, "usage", "another folder");
    expect_text(list_files("out"), "");
}

TEST(a_weight_file_is_a_pack_and_no_list)
{
    write_plain_gguf("m.gguf", 32);
    expect_packs(expect_exit(batch("m.gguf", "-o", "out"), 0), "output.path", "out/m.pack");
}

TEST(an_index_or_a_config_is_no_list)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack("m", &model, 2);
    expect_packs(expect_exit(batch(text("m/%s", INDEX_NAME), "-o", "out"), 0), "output.path", "out/m.pack");
    expect_packs(expect_exit(batch("m/config.json", "-o", "out"), 3), "findings.0.code", "not-a-pack");
}

TEST(outputs_inside_the_searched_folder_are_no_sources)
{
    write_llama("a", 1);
    write_llama("outer", 2);
    expect_actions(batch(".", "-o", "out", "--to", "safetensors"), 0, "written written");
    expect_actions(batch(".", "-o", "out", "--to", "safetensors"), 0, "skipped skipped");
    remove_tree("a");
    remove_tree("outer");
    expect_refusal(batch(".", "-o", "out"), 3, "not-a-pack", "outside the output folder");
}

TEST(another_batch_s_outputs_are_no_sources)
{
    write_llama("in/m", 1);
    expect_actions(batch("in", "-o", "in/st", "--to", "safetensors"), 0, "written");
    const struct command *command = expect_exit(batch("in", "-o", "in/packs", "--strict"), 0);
    expect_packs(command, "name", "m");
    expect_json(command, "findings.0.file", "st/");
    expect_lacks(batch("in", "-o", "in/packs")->out, "\"packs/\"");
    expect_packs(expect_exit(batch("in/st", "-o", "out"), 0), "name", "m");
}

TEST(models_beside_another_batch_s_outputs_are_sources)
{
    write_llama("in/models/a", 1);
    write_plain_gguf("in/models/b.gguf", 5);
    write_llama("c", 2);
    expect_exit(batch("c", "-o", "in/models"), 0);
    expect_exit(batch("c", "-o", "in/models", "--to", "safetensors"), 0);
    expect_exit(batch("c", "-o", "in/models", "--to", "gguf", "--no-tokenizer", "--split-size=40K"), 0);
    expect_packs(expect_exit(batch("in", "-o", "out", "--strict"), 0), "source", "models/b.gguf models/a");
}

TEST(stray_weights_hide_no_folder_and_a_model_s_other_forms_are_listed)
{
    write_plain("in", 3);
    write_llama("in/m", 1);
    write_plain_gguf("in/m/q8.gguf", 5);
    write_plain("in/m/checkpoint-5", 7);
    const struct command *command = expect_exit(packtool("batch", "in", "-o", "out", "--strict"), 0);
    expect_text(outputs_in("out"), "in.pack m.pack");
    expect_contains(command->out, "note[left-out]: m/q8.gguf");
    expect_contains(command->out, "note[left-out]: m/checkpoint-5/model.safetensors");
}

TEST(a_model_whose_weights_never_arrived_fails)
{
    static const char *const rows[][3] = {{"q8.gguf.part", "{}", "unfinished-download"},
                                          {"w/tokenizer_config.json", "{}", "missing-file"},
                                          {"w/config.json", "{\"model_type\": \"llama\"}", "missing-file"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i][0]);
        write_plain_gguf("in/q4.gguf", 3);
        write_text("in/w/config.json", "{}");
        expect_exit(batch("in", "-o", "out"), 0);
        write_text(text("in/%s", rows[i][0]), rows[i][1]);
        struct command *command = batch("in", "-o", "out");
        expect_actions(command, 1, "skipped failed");
        expect_json(command, "packs.1.findings.0.code", rows[i][2]);
    }
}

TEST(what_may_be_a_lost_model_is_a_warning)
{
    static const char *const rows[][2] = {{"big.zip.crdownload", "archive's unfinished download"},
                                          {"big.tar.bz2", "does not read"},
                                          {"q4.gguf.part", "is an unfinished download"}};
    write_plain_gguf("in/q4.gguf", 3);
    write_text("in/bare/config.json", "{}");
    write_text("in/film.mkv.part", "x");
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        expect_exit(batch("in", "-o", "out", "--strict"), 0);
        write_text(text("in/%s", rows[i][0]), "{}");
        expect_contains(expect_exit(batch("in", "-o", "out"), 0)->out, rows[i][1]);
        struct command *command = batch("in", "-o", "out", "--strict");
        expect_actions(command, 1, "skipped");
        expect_json(command, "findings.0.code", "passed-over");
        expect(unlink(text("in/%s", rows[i][0])) == 0);
    }
}

TEST(select_keeps_some_packs_under_the_same_names)
{
    write_plain_gguf("x/m-Q4_K.gguf", 32);
    write_plain_gguf("y/m-Q4_K.gguf", 64);
    write_plain_gguf("y/m-Q8_0.gguf", 96);
    write_text("list", "x/m-Q4_K.gguf\ny");
    expect_packs(batch("list", "--dry-run", "--select", "q4_k"), "name", "x-m-Q4_K y-m-Q4_K");
    expect_packs(batch("list", "--dry-run", "--select", "x/"), "name", "x-m-Q4_K");
    expect_refusal(batch("list", "--dry-run", "--select", "Q5"), 2, "usage", "matches none");
}

TEST(a_dry_run_writes_nothing)
{
    write_plain("in/a", 10);
    expect_actions(batch("in", "-o", "out", "--dry-run", "--lock", "l", "--update-lock", "--junit", "j"), 0,
                   "not-run");
    expect_text(list_files("."), "in/a/model.safetensors");
}

TEST(usage_errors)
{
    static const char *const rows[][5] = {
        {"needs --to", "--type", "f16"},
        {"needs --to", "--exact"},
        {"has no q8_0", "--to", "safetensors", "--type", "q8_0"},
        {"needs --lock", "--update-lock"},
        {"a path each", "--junit", "r", "--lock", "r"},
        {"a file's path", "--markdown", "-"},
        {"I from 1 to N", "--shard", "0/2"},
        {"I from 1 to N", "--shard", "3/2"},
        {"I from 1 to N", "--shard", "1"},
        {"I from 1 to N", "--shard", "1/10001"},
    };
    write_plain("in/a", 10);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        expect_refusal(batch("in", "-o", "out", rows[i][1], rows[i][2], rows[i][3], rows[i][4]), 2, "usage",
                       rows[i][0]);
    }
    expect_refusal(batch("in"), 2, "usage", "needs -o DIR");
    expect_text(list_files("."), "in/a/model.safetensors");
}

TEST(parts_beside_the_file_that_they_were_merged_into_are_a_source)
{
    write_llama("m", 1);
    make_folder("in/q");
    const struct command *made = expect_exit(packtool("export", "m", "--to", "gguf", "--no-tokenizer",
                                                      "--json", "-o", "in/q/m.gguf", "--split-size=40K"),
                                             0);
    const char *first = json_text(made->json, "output.path");
    expect_packs(expect_exit(batch(first, "-o", "in/q", "--to", "gguf"), 0), "output.path", "in/q/m.gguf");
    expect_packs(expect_exit(batch("in", "-o", "out"), 0), "source", first + strlen("in/"));
}

RUN(CASE(each_output_is_what_import_writes), CASE(each_export_is_what_export_writes),
    CASE(packs_that_share_a_folder_keep_what_lies_beside_them),
    CASE(a_failure_stops_nothing_and_the_status_is_the_highest),
    CASE(namesakes_take_their_folders_whatever_their_order),
    CASE(a_source_that_goes_missing_does_not_rename_its_namesake), CASE(names_are_made_fit_for_a_file),
    CASE(a_pack_named_twice_is_taken_once), CASE(lists_as_editors_and_shells_save_them),
    CASE(paths_start_from_the_list_and_else_from_here), CASE(operands_that_are_refused),
    CASE(a_weight_file_is_a_pack_and_no_list), CASE(an_index_or_a_config_is_no_list),
    CASE(outputs_inside_the_searched_folder_are_no_sources), CASE(another_batch_s_outputs_are_no_sources),
    CASE(models_beside_another_batch_s_outputs_are_sources),
    CASE(stray_weights_hide_no_folder_and_a_model_s_other_forms_are_listed),
    CASE(a_model_whose_weights_never_arrived_fails), CASE(what_may_be_a_lost_model_is_a_warning),
    CASE(select_keeps_some_packs_under_the_same_names), CASE(a_dry_run_writes_nothing), CASE(usage_errors),
    CASE(parts_beside_the_file_that_they_were_merged_into_are_a_source))

/* What a rerun skips, what it writes again, and what it leaves alone. */
#include <signal.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "tests/cli/batch/fixture.h"

#define WEIGHTS "in/a/model.safetensors"

static const struct target {
    const char *options[4];
    const char *output, *file;
} targets[] = {{{NULL}, "out/a.pack", "out/a.pack"},
               {{"--to", "gguf", "--no-tokenizer"}, "out/a.gguf", "out/a.gguf"},
               {{"--to", "safetensors"}, "out/a", "out/a/model.safetensors"}};

static struct command *run(const struct target *target, const char *option)
{
    return batch("in", "-o", "out", option ? option : "--json", target->options[0], target->options[1],
                 target->options[2]);
}

static void expect_fresh_output(const struct target *target)
{
    remove_tree("fresh");
    expect_exit(packtool(target->options[0] ? "export" : "import", "in/a", "-o", "fresh", target->options[0],
                         target->options[1], target->options[2]),
                0);
    expect_same_files(target->output, "fresh");
}

/* A record from the same tick of the clock as its output is not trusted until a later run has confirmed it.
 */
static void settle(const struct target *target)
{
    usleep(15000);
    expect_actions(run(target, NULL), 0, "skipped");
}

static void start(const struct target *target)
{
    begin_row("%s", target->output);
    write_llama("in/a", 1);
    expect_actions(run(target, NULL), 0, "written");
    settle(target);
}

TEST(an_untouched_pack_is_skipped_unread_unless_more_proof_is_asked_for)
{
    for (const struct target *target = targets; target < targets + COUNT(targets); target++) {
        start(target);
        uint64_t inode = inode_of(target->file);
        struct command *command = run(target, NULL);
        expect_actions(command, 0, "skipped");
        expect_packs(command, "values", "-");
        expect_packs(command, "output.path", target->output);
        expect_packs(command, "content_id",
                     json_text(packtool("verify", "in/a", "--json")->json, "content_id"));
        command = run(target, "--verify=full");
        expect_actions(command, 0, "skipped");
        expect_packs(command, "values.compared", json_text(command->json, "packs.0.values.total"));
        expect_packs(run(target, "--verify=full"), "values", "-");
        expect_count(inode_of(target->file), inode);
        expect_actions(run(target, "--force"), 0, "written");
    }
}

TEST(the_origin_check_is_repeated_if_it_was_left_out_or_has_news)
{
    write_llama("in/a", 1);
    expect_packs(expect_exit(run(targets, "--no-origin"), 0), "origin.status", "skipped");
    usleep(15000);
    expect_actions(run(targets, "--no-origin"), 0, "skipped");
    expect_packs(run(targets, "--no-origin"), "values", "-");
    expect_packs(run(targets, NULL), "origin.status", "no-record");
    struct command *command = run(targets, NULL);
    expect_packs(command, "values", "-");
    expect_packs(command, "origin.status", "no-record");

    write_text("in/a/.cache/huggingface/download/model.safetensors.metadata",
               text("%s\n%s\n9999999999.0\n", repeated("1", 40), repeated("2", 64)));
    expect_packs(expect_exit(run(targets, NULL), 1), "findings.0.code", "origin-mismatch");
    expect_actions(run(targets, "--no-origin"), 0, "skipped");
}

TEST(copies_are_compared_by_content)
{
    for (const struct target *target = targets; target < targets + COUNT(targets); target++) {
        start(target);
        copy_in_place(WEIGHTS);
        copy_in_place(target->file);
        uint64_t inode = inode_of(target->file);
        struct command *command = run(target, NULL);
        expect_actions(command, 0, "skipped");
        expect_packs(command, "values.reference", "cpu");
        expect_count(inode_of(target->file), inode);
    }
}

TEST(a_changed_source_is_written_again)
{
    for (const struct target *target = targets; target < targets + COUNT(targets); target++) {
        start(target);
        for (int change = 0; change < 4; change++) {
            name_row("%s, change %d", target->output, change);
            if (change == 0)
                change_weight(WEIGHTS);
            else if (change == 1)
                edit_text("in/a/tokenizer_config.json", "64", "32");
            else if (change == 2)
                write_text("in/a/README.md", "new");
            else
                remove_tree("in/a/README.md");
            expect_actions(run(target, NULL), 0, "written");
            expect_fresh_output(target);
            settle(target);
        }
    }
}

TEST(a_change_to_the_header_alone_counts)
{
#define HEADER \
    "{\"__metadata__\":{\"by\":\"%s\"},\"w\":{\"dtype\":\"U8\",\"shape\":[8],\"data_offsets\":[0,8]}}"
    write_raw_safetensors(WEIGHTS, text(HEADER, "x"), 8);
    expect_actions(run(targets, NULL), 0, "written");
    write_raw_safetensors(WEIGHTS, text(HEADER, "y"), 8);
    expect_actions(run(targets, NULL), 0, "written");
    expect_fresh_output(targets);
}

TEST(a_changed_output_is_replaced_only_with_force)
{
    for (const struct target *target = targets; target < targets + COUNT(targets); target++) {
        start(target);
        for (int damage = 0; damage < 4; damage++) {
            name_row("%s, damage %d", target->output, damage);
            if (damage == 0)
                flip_bits(target->file, file_size(target->file) / 2, 1);
            else if (damage == 1)
                change_weight(target->file);
            else if (damage == 2)
                resize_file(target->file, file_size(target->file) - 1);
            else
                remove_tree(target->file);
            if (damage < 3) {
                struct bytes mine = read_file(target->file);
                expect_contains(expect_exit(run(target, NULL), 4)->out, "is no longer what the batch wrote");
                expect_bytes(read_file(target->file), mine);
            }
            expect_actions(run(target, damage < 3 ? "--force" : NULL), 0, "written");
            expect_fresh_output(target);
            settle(target);
        }
    }
}

TEST(other_options_give_another_output)
{
    start(&targets[0]);
    write_text("in/a/optimizer.pt", "kept only on request");
    expect_actions(run(&targets[0], NULL), 0, "skipped");
    expect_actions(run(&targets[0], "--keep-all"), 0, "written");
    expect_actions(run(&targets[0], NULL), 0, "written");
    expect_actions(run(&targets[0], "--no-family-rules"), 0, "written");
    expect_actions(run(&targets[0], NULL), 0, "written");
    for (const struct target *target = targets + 1; target < targets + COUNT(targets); target++) {
        start(target);
        expect_actions(run(target, "--threads=3"), 0, "skipped");
        expect_actions(run(target, "--type=bf16"), 0, "written");
        expect_actions(run(target, "--type=bf16"), 0, "skipped");
        expect_actions(run(target, NULL), 0, "written");
        expect_fresh_output(target);
    }
}

TEST(parts_of_an_earlier_split_go_and_other_files_stay)
{
    for (const struct target *target = targets + 1; target < targets + COUNT(targets); target++) {
        start(target);
        write_text("out/a/notes.txt", "mine");
        const char *whole = outputs_in("out");
        const char *split = text("--split-size=%" PRIu64 "K", file_size(target->file) / 1500);
        expect_actions(run(target, split), 0, "written");
        expect(!exists(target->file));
        expect_contains(outputs_in("out"), "-00002-of-");
        expect_actions(run(target, split), 0, "skipped");
        expect_actions(run(target, NULL), 0, "written");
        expect_text(outputs_in("out"), whole);
    }
}

TEST(a_record_gives_no_leave_to_replace_files_that_it_lacks)
{
    for (const struct target *target = targets + 1; target < targets + COUNT(targets); target++) {
        start(target);
        const char *split = text("--split-size=%" PRIu64 "K", file_size(target->file) / 1500);
        expect_actions(run(target, split), 0, "written");
        write_text(target->file, "mine");
        expect_contains(expect_exit(run(target, NULL), 4)->out, "output-exists");
        expect_text(read_text(target->file), "mine");
        expect_actions(run(target, split), 0, "skipped");
        expect_actions(run(target, "--force"), 0, "written");
        expect_fresh_output(target);
    }
}

TEST(no_output_replaces_another_pack_s_source)
{
    write_llama("m", 1);
    write_llama("other", 2);
    for (size_t split = 0; split < 2; split++) {
        remove_tree("out");
        make_folder("out");
        struct command *made =
            expect_exit(packtool("export", "other", "--to", "gguf", "--no-tokenizer", "-o", "out/m.gguf",
                                 "--json", split ? "--split-size=40K" : "--json"),
                        0);
        const char *source = json_text(made->json, "output.path");
        uint64_t inode = inode_of(source);
        write_text("list", text("m\n%s", source));
        struct command *command = batch("list", "-o", "out", "--to", "gguf", "--no-tokenizer", "--force",
                                        split ? "--split-size=40K" : "--json");
        expect_actions(command, 4, "failed written");
        expect_json(command, "packs.0.findings.0.code", "bad-output");
        expect_count(inode_of(source), inode);
    }
}

TEST(waiving_rules_that_do_not_exist_still_changes_the_container)
{
    write_plain("in/a", 3);
    expect_actions(run(&targets[0], "--no-family-rules"), 0, "written");
    expect_actions(run(&targets[0], NULL), 0, "written");
    expect_fresh_output(&targets[0]);
}

TEST(a_gguf_file_that_is_split_is_the_same_source)
{
    write_llama("m", 1);
    make_folder("in");
    expect_exit(packtool("export", "m", "--to", "gguf", "--no-tokenizer", "-o", "in/a.gguf"), 0);
    expect_actions(run(&targets[0], NULL), 0, "written");
    remove_tree("in/a.gguf");
    expect_exit(
        packtool("export", "m", "--to", "gguf", "--no-tokenizer", "-o", "in/a.gguf", "--split-size=40K"), 0);
    expect_actions(run(&targets[0], NULL), 0, "written");
    expect_text(outputs_in("out"), "a.pack");

    name_row("but not while both are there");
    write_plain_gguf("in/a.gguf", 5);
    expect_contains(expect_exit(batch("in/a.gguf", "-o", "out"), 4)->out, "output-exists");
}

TEST(a_record_cannot_have_other_files_removed)
{
    static const char *const names[] = {"b.gguf", "a.gguf.mine", "../in/a/config.json"};
    for (size_t i = 0; i < COUNT(names); i++) {
        start(&targets[1]);
        if (!exists(text("out/%s", names[i])))
            write_text(text("out/%s", names[i]), "mine");
        edit_text("out/.packtool-batch/a.gguf.json", "\"a.gguf\"",
                  text("\"%s\":\"%032d\",\"a.gguf\"", names[i], 0));
        expect_actions(run(&targets[1], "--force"), 0, "written");
        expect(exists(text("out/%s", names[i])));
    }
}

TEST(without_a_record_a_container_speaks_for_itself_and_nothing_is_replaced)
{
    for (const struct target *target = targets; target < targets + COUNT(targets); target++) {
        start(target);
        remove_tree("out/.packtool-batch");
        expect_actions(run(target, NULL), target == targets ? 0 : 4,
                       target == targets ? "skipped" : "failed");
        remove_tree("out/.packtool-batch");
        change_weight(WEIGHTS);
        struct bytes before = read_file(target->file);
        for (int again = 0; again < 2; again++)
            expect_contains(expect_exit(run(target, NULL), 4)->out, "\"output-exists\"");
        expect_bytes(read_file(target->file), before);
        expect_actions(run(target, "--force"), 0, "written");
        expect_fresh_output(target);
    }
}

TEST(another_sources_output_is_not_replaced)
{
    start(targets);
    write_llama("elsewhere/a", 2);
    struct command *command = expect_exit(batch("elsewhere", "-o", "out"), 4);
    expect_contains(json_text(command->json, "packs.0.findings.0.message"), "the output of another source");
    expect_fresh_output(targets);
    expect_actions(batch("elsewhere", "-o", "out", "--force"), 0, "written");
}

TEST(a_source_stays_itself_when_it_moves_with_its_output_or_is_sharded)
{
    start(targets);
    move_file("in", "moved/in");
    move_file("out", "moved/out");
    change_weight("moved/" WEIGHTS);
    expect_actions(batch("moved/in", "-o", "moved/out"), 0, "written");
    move_file("moved/out", "out");
    remove_tree("moved/" WEIGHTS);
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    write_pack("moved/in/a", &model, 2);
    expect_actions(batch("moved/in", "-o", "out"), 0, "written");
}

TEST(a_hub_entrys_next_revision_replaces_the_last)
{
    static const char *const commits[] = {"1", "2"};
    for (unsigned i = 0; i < COUNT(commits); i++) {
        const char *commit = repeated(commits[i], 40);
        write_llama(text("hub/models--org--m/snapshots/%s", commit), i);
        write_text("hub/models--org--m/refs/main", commit);
        expect_packs(expect_exit(batch("hub", "-o", "out"), 0), "output.path", "out/org--m.pack");
        write_text("list", text("hub/models--org--m/snapshots/%s", commit));
        expect_actions(batch("list", "-o", "listed"), 0, "written");
    }
}

TEST(a_source_that_fails_keeps_its_earlier_output)
{
    start(targets);
    struct bytes before = read_file("out/a.pack");
    resize_file(WEIGHTS, file_size(WEIGHTS) - 1);
    expect_packs(expect_exit(run(targets, NULL), 1), "output", "-");
    expect_bytes(read_file("out/a.pack"), before);
}

TEST(a_skipped_pack_keeps_its_warnings)
{
    write_llama("in/a", 1);
    patch_file(WEIGHTS, file_size(WEIGHTS) - 4, "\0\0\xC0\x7F", 4);
    const char *allow = "--allow=non-finite";
    const char *findings = each_pack(expect_exit(run(targets, allow), 0), "findings");
    expect_contains(findings, "non-finite");
    for (int copied = 0; copied < 2; copied++) {
        expect_packs(run(targets, allow), "findings", findings);
        expect_actions(run(targets, allow), 0, "skipped");
        expect_actions(run(targets, NULL), 1, "failed");
        copy_in_place(WEIGHTS);
    }
}

TEST(two_runs_on_one_folder_share_the_work)
{
    for (unsigned i = 0; i < 6; i++)
        write_plain(text("in/m%u", i), 20000 + i);
    const char *const *arguments = ARGUMENTS("batch", "in", "-o", "out", "--json");
    struct command *first = start_packtool(arguments, NULL);
    struct command *second = expect_exit(finish_packtool(start_packtool(arguments, NULL)), 0);
    expect_exit(finish_packtool(first), 0);
    expect_count(json_at(first->json, "counts.written")->valueint +
                     json_at(second->json, "counts.written")->valueint,
                 6);
    expect_lacks(list_files("out"), "guard");
}

/* A background job inherits SIGINT as ignored. */
static void heed_interrupt(void)
{
    signal(SIGINT, SIG_DFL);
}

/* tests/faults/ strikes at each call of a batch in turn. */
TEST(a_stopped_batch_keeps_what_it_finished_and_resumes)
{
    static const int signals[] = {SIGINT, SIGKILL};
    for (size_t i = 0; i < COUNT(signals); i++) {
        begin_row("signal %d", signals[i]);
        /* Sparse, and far more than can be imported before the signal arrives. */
        struct model model = {.hollow = true};
        add_tensor(&model, "w", "F16", SHAPE(40000, 50000));
        write_plain("in/a", 10);
        write_pack("in/b", &model, 1);
        write_plain("in/c", 30);
        const char *const *arguments =
            ARGUMENTS("batch", "in", "-o", "out", "--lock", "lock", "--junit", "j.xml", "--json");
        struct command *command = start_packtool(arguments, heed_interrupt);
        for (int tries = 0; tries < 60000 && !exists("out/.packtool-batch/.b.pack.json.guard"); tries++)
            usleep(1000);
        usleep(20000);
        kill(command->pid, signals[i]);
        expect_exit(finish_packtool(command), 128 + signals[i]);
        expect_text(outputs_in("out"), "a.pack");
        if (signals[i] == SIGINT) {
            expect_packs(command, "action", "written failed not-run");
            expect_json(command, "findings.0.message", "interrupted with 1 pack left");
            expect_text(list_files("out"), ".packtool-batch/a.pack.json a.pack");
            expect_contains(read_text("j.xml"), "errors=\"2\" skipped=\"1\"");
            expect_contains(read_text("lock"), "\"a\"");
        }
        write_plain("in/b", 20);
        expect_actions(finish_packtool(start_packtool(arguments, NULL)), 0, "skipped written written");
        expect_lacks(list_files("."), ".guard");
    }
}

TEST(a_run_that_died_before_its_record_was_complete_owns_only_what_it_planned)
{
    write_llama("in/a", 1);
    expect_actions(run(&targets[1], "--split-size=40K"), 0, "written");
    edit_text("out/.packtool-batch/a.gguf.json", "\"options\"", "\"lost\"");
    write_text("out/a.gguf", "mine");
    expect_contains(expect_exit(run(&targets[1], NULL), 4)->out, "output-exists");
    remove_tree("out/a.gguf");
    expect_actions(run(&targets[1], NULL), 0, "written");
    expect_text(outputs_in("out"), "a.gguf");
}

TEST(what_a_killed_run_left_beside_an_output_or_its_record_goes)
{
    static const char *const paths[] = {"out/a.pack", "out/.packtool-batch/a.pack.json"};
    for (size_t i = 0; i < COUNT(paths); i++) {
        begin_row("%s", paths[i]);
        write_llama("in/a", 1);
        struct pt_findings findings = PT_FINDINGS_INIT;
        struct pt_arena arena = {.findings = &findings};
        struct pt_aside aside;
        expect(pt_output_aside_beside(&aside, paths[i], &arena));
        write_text(text("%s/%s0.partial", aside.folder, aside.stem), "half");
        pt_arena_free(&arena);
        expect_exit(run(targets, NULL), 0);
        expect(file_size(paths[i]) > 0);
        expect_lacks(list_files("out"), ".partial");
    }
}

RUN(CASE(what_a_killed_run_left_beside_an_output_or_its_record_goes),
    CASE(a_stopped_batch_keeps_what_it_finished_and_resumes),
    CASE(an_untouched_pack_is_skipped_unread_unless_more_proof_is_asked_for),
    CASE(the_origin_check_is_repeated_if_it_was_left_out_or_has_news), CASE(copies_are_compared_by_content),
    CASE(a_changed_source_is_written_again), CASE(a_change_to_the_header_alone_counts),
    CASE(a_changed_output_is_replaced_only_with_force), CASE(other_options_give_another_output),
    CASE(parts_of_an_earlier_split_go_and_other_files_stay),
    CASE(a_record_gives_no_leave_to_replace_files_that_it_lacks),
    CASE(no_output_replaces_another_pack_s_source),
    CASE(waiving_rules_that_do_not_exist_still_changes_the_container),
    CASE(a_gguf_file_that_is_split_is_the_same_source), CASE(a_record_cannot_have_other_files_removed),
    CASE(without_a_record_a_container_speaks_for_itself_and_nothing_is_replaced),
    CASE(another_sources_output_is_not_replaced),
    CASE(a_source_stays_itself_when_it_moves_with_its_output_or_is_sharded),
    CASE(a_hub_entrys_next_revision_replaces_the_last), CASE(a_source_that_fails_keeps_its_earlier_output),
    CASE(a_skipped_pack_keeps_its_warnings), CASE(two_runs_on_one_folder_share_the_work),
    CASE(a_run_that_died_before_its_record_was_complete_owns_only_what_it_planned))

/* The table, and where report files may go. Real parsers read the files in tests/interop/test_batch.py. */
#include <stdlib.h>

#include "tests/cli/batch/fixture.h"

static void write_packs(void)
{
    write_llama("in/good", 1);
    write_llama("in/cut\033[2J\u202E", 2);                      /* NOLINT(misc-misleading-bidirectional) */
    resize_file("in/cut\033[2J\u202E/model.safetensors", 5000); /* NOLINT(misc-misleading-bidirectional) */
}

TEST(the_table_goes_to_stdout_and_the_faults_to_stderr)
{
    write_packs();
    struct command *command = expect_exit(packtool("batch", "in", "-o", "out", "--lock", "lock"), 1);
    expect_contains(command->out, "\ndamaged        5.0 kB             cut_[2J\\xE2\\x80\\xAE: truncated\n");
    expect_contains(command->out, "\nwritten       94.9 kB  none       good: lock added\n");
    expect_contains(command->out, "\ndamaged: 2 packs: 1 written, 1 failed (");
    expect_contains(command->err, ", from cut\\x1B[2J\\xE2\\x80\\xAE:\nerror[truncated]: model.safetensors");
    expect_lacks(text("%s%s", command->out, command->err), "\033");

    struct command *quiet = expect_exit(packtool("batch", "in", "-o", "out", "--quiet"), 1);
    expect_text(quiet->out, "");
    expect_text(quiet->err, command->err);
    expect_contains(packtool("batch", "in", "-o", "out")->out, "\nup to date    94.9 kB  none       good\n");
    expect_text(batch("in", "-o", "out")->err, "");
    struct command *export = packtool("batch", "in/good", "-o", "out", "--to", "safetensors");
    expect(strncmp(expect_exit(export, 0)->out, "result ", 7) == 0);
    expect_lacks(export->out, "F32");
}

TEST(a_report_replaces_only_an_earlier_one)
{
    write_llama("in/a", 1);
    write_text("in/a/README.md", "# A model");
    write_text("empty.md", "");
    expect_exit(batch("in", "-o", "out", "--junit", "new/j.xml", "--markdown", "empty.md"), 0);
    expect_exit(batch("in", "-o", "out", "--junit", "new/j.xml", "--markdown", "empty.md"), 0);
    expect_contains(read_text("new/j.xml"), "result: up to date");
    expect_lacks(read_text("empty.md"), "written");

    static const char *const rows[][2] = {{"--markdown", "in/a/README.md"},
                                          {"--junit", "in/a/config.json"},
                                          {"--junit", "empty.md"},
                                          {"--junit", "in"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][1]);
        expect_json(expect_exit(batch("in", "-o", "other", "--force", rows[i][0], rows[i][1]), 4),
                    "findings.0.code", "bad-output");
    }
    expect_text(read_text("in/a/README.md"), "# A model");
    expect(!exists("other"));
}

TEST(a_run_that_cannot_start_leaves_no_green_report)
{
    write_llama("in/a", 1);
    expect_exit(batch("in", "-o", "out", "--junit", "j.xml", "--markdown", "s.md"), 0);
    expect_exit(batch("absent", "-o", "out", "--junit", "j.xml", "--markdown", "s.md"), 4);
    expect_contains(read_text("j.xml"), "tests=\"1\" failures=\"0\" errors=\"1\"");
    expect_contains(read_text("s.md"), "## packtool batch: error");
}

static void name_step_summary(void)
{
    setenv("GITHUB_STEP_SUMMARY", "summary", 1);
}

TEST(githubs_step_summary_is_added_to)
{
    write_llama("in/a", 1);
    write_text("summary", "# Earlier");
    const char *const *arguments = ARGUMENTS("batch", "in", "-o", "out", "--markdown", "summary");
    expect_exit(finish_packtool(start_packtool(arguments, name_step_summary)), 0);
    expect_contains(read_text("summary"), "# Earlier\n## packtool batch: ok\n");
}

TEST(a_summary_stays_within_what_github_shows)
{
    struct bytes list = {0};
    for (int i = 0; i < 3000; i++)
        add_text(&list, "/%s%d\n", repeated("x", 150), i);
    write_file("list", list);
    expect_exit(packtool("batch", "list", "-o", "out", "--markdown", "s.md"), 4);
    expect(file_size("s.md") < 1 << 20);
    expect_contains(read_text("s.md"), "3,000 packs: 3,000 failed");
    expect_contains(read_text("s.md"), " more with faults");
    expect_contains(read_text("s.md"), "|\n\nAnd ");
}

TEST(every_report_has_a_finding_s_own_advice)
{
    write_plain("in/a", 3);
    const char *advice = json_text(packtool("export", "in/a", "--to", "gguf", "--dry-run", "--json")->json,
                                   "findings.1.advice");
    struct command *command =
        batch("in", "-o", "out", "--to", "gguf", "--junit", "x.xml", "--markdown", "x.md");
    expect_contains(advice, "config.json");
    expect_json(command, "packs.0.findings.1.advice", advice);
    expect_contains(read_text("x.xml"), advice);
    expect_contains(read_text("x.md"), advice);

    write_text("list", "Nobody/Nothing");
    advice = json_text(packtool("verify", "Nobody/Nothing", "--json")->json, "findings.0.advice");
    expect_json(batch("list", "-o", "out"), "packs.0.findings.0.advice", advice);
    expect_json(batch("in", "-o", "in"), "findings.0.advice", "See `packtool batch --help`.");
}

RUN(CASE(every_report_has_a_finding_s_own_advice), CASE(the_table_goes_to_stdout_and_the_faults_to_stderr),
    CASE(a_report_replaces_only_an_earlier_one), CASE(a_run_that_cannot_start_leaves_no_green_report),
    CASE(githubs_step_summary_is_added_to), CASE(a_summary_stays_within_what_github_shows))

/* The command line itself: help, the version and usage errors. */
#include "tests/support/command.h"
#include "tests/support/gguf.h"

TEST(help_lists_every_command_with_examples)
{
    static const char *const rows[][3] = {{"measure", "--tensors", "--force"},
                                          {"import", "--force", "--tensors"},
                                          {"verify", "--reference", "--output"},
                                          {"restore", "--output", "--verify"},
                                          {"dump", "--output", "--tensors  "}};
    struct command *overview = expect_exit(packtool("--help"), 0);
    expect_text(overview->err, "");
    expect_text(packtool("help")->out, overview->out);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        expect_contains(overview->out, text("\n  %s ", rows[i][0]));
        const char *help = expect_exit(packtool(rows[i][0], "--help"), 0)->out;
        expect_contains(help, text("Usage: packtool %s ", rows[i][0]));
        expect_contains(strstr(help, "Examples:"), text("  packtool %s ", rows[i][0]));
        expect_contains(help, rows[i][1]);
        expect_lacks(help, rows[i][2]);
        expect_text(packtool("help", rows[i][0])->out, help);
        expect_text(packtool("-h", rows[i][0])->out, help);
    }
}

TEST(help_fits_80_columns)
{
    static const char *const commands[] = {"help", "measure", "import", "verify", "restore", "export",
                                           "diff", "repair",  "dump",   "batch",  "golden"};
    for (size_t i = 0; i < COUNT(commands); i++) {
        name_row("%s", commands[i]);
        const char *line = expect_exit(packtool("--help", commands[i]), 0)->out;
        for (; *line; line = strchr(line, '\n') + 1)
            expect(strcspn(line, "\n") <= 80);
    }
}

TEST(the_version_as_text_and_as_json)
{
    struct command *json = expect_exit(packtool("--version", "--json"), 0);
    expect_json(json, "container_version", "1");
    expect_contains(expect_exit(packtool("--version"), 0)->out,
                    text("packtool %s\n", json_text(json->json, "version")));
}

TEST(usage_errors_exit_with_2_and_write_nothing)
{
    static const struct {
        const char *arguments[6], *says;
    } rows[] = {
        {{"--quiet"}, "name a command"},
        {{"meassure", "m.gguf"}, "no command \"meassure\"; did you mean measure?"},
        {{"export", "m.gguf", "--dryrun"}, "did you mean --dry-run?"},
        {{"verify", "m.gguf", "--thread=2"}, "did you mean --threads?"},
        {{"measure"}, "measure needs PACK"},
        {{"dump", "m.gguf"}, "dump needs PACK TENSOR"},
        {{"measure", "m.gguf", "more"}, "\"more\" is one too many"},
        {{"import", "m.gguf", "out.pack"}, "name the output with -o"},
        {{"import", "m.gguf"}, "import needs -o"},
        {{"restore", "m.gguf"}, "restore needs -o"},
        {{"import", "m.gguf", "-o"}, "-o needs a value"},
        {{"import", "m.gguf", "-o", "--force"}, "-o needs a value"},
        {{"import", "m.gguf", "--output="}, "needs a value"},
        {{"import", "m.gguf", "-o", "-"}, "does not write to a pipe"},
        {{"import", "m.gguf", "-o", "out", "--forc"}, "no option --forc"},
        {{"import", "m.gguf", "-o", "out", "--force=yes"}, "--force takes no value"},
        {{"verify", "m.gguf", "-o", "out"}, "verify does not take -o"},
        {{"measure", "m.gguf", "--verify", "full"}, "measure does not take --verify"},
        {{"verify", "m.gguf", "--verify", "all"}, "takes sample|full, not \"all\""},
        {{"verify", "m.gguf", "--reference", "gpu"}, "not \"gpu\""},
        {{"verify", "m.gguf", "--cpu", "z80"}, "not \"z80\""},
        {{"verify", "m.gguf", "--threads", "0"}, "not \"0\""},
        {{"verify", "m.gguf", "--threads", "-1"}, "not \"-1\""},
        {{"verify", "m.gguf", "--threads=2x"}, "not \"2x\""},
        {{"measure", ".", "--select", "Q8"}, "matches none"},
    };
    write_gguf("m.gguf", &(struct gguf){0});
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].says);
        struct command *command = expect_exit(finish_packtool(start_packtool(rows[i].arguments, NULL)), 2);
        expect_text(command->out, "");
        expect_contains(command->err, rows[i].says);

        const char *with_json[1 + COUNT(rows[i].arguments)] = {"--json"};
        memcpy(with_json + 1, rows[i].arguments, sizeof rows[i].arguments);
        command = expect_exit(finish_packtool(start_packtool(with_json, NULL)), 2);
        expect_json(command, "findings.0.code", "usage");
        expect_contains(json_text(command->json, "findings.0.message"), rows[i].says);
        expect_text(list_files("."), "m.gguf");
    }
    expect_lacks(expect_exit(packtool("convert", "m.gguf"), 2)->err, "did you mean");
    expect_contains(expect_exit(packtool("export", "m.gguf", "--type", "q4_k_x"), 2)->err, "q4_k_s, q4_1");
}

TEST(options_stand_anywhere_and_two_dashes_end_them)
{
    write_gguf("-m.gguf", &(struct gguf){0});
    struct command *command =
        packtool("--threads=3", "import", "--output=a.pack", "--json", "--reference", "cpu", "--", "-m.gguf");
    expect_json(expect_exit(command, 0), "output.path", "a.pack");
    expect_exit(packtool("measure", "-m.gguf"), 2);
}

RUN(CASE(help_lists_every_command_with_examples), CASE(help_fits_80_columns),
    CASE(the_version_as_text_and_as_json), CASE(usage_errors_exit_with_2_and_write_nothing),
    CASE(options_stand_anywhere_and_two_dashes_end_them))

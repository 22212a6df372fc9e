/* The text report as a newcomer reads it: the answer first, within 80 columns, with advice that can help. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/pipeline/open/downloads.h"

#define LONG_FOLDER "a folder whose name is long, and has it's own quote in it too"

static void as_in_a_log(void)
{
    unsetenv("COLUMNS");
    dup2(STDOUT_FILENO, STDERR_FILENO);
}

/* Both streams, in their order. */
#define shown(status, ...) \
    expect_exit(finish_packtool(start_packtool(ARGUMENTS(__VA_ARGS__), as_in_a_log)), status)->out

static size_t count_narrow_lines(const char *report)
{
    size_t lines = 0;
    for (const char *line = report; *line; line += strcspn(line, "\n") + 1, lines++) {
        size_t columns = 0;
        for (const char *at = line; *at != '\n'; at++)
            columns += (*at & 0xC0) != 0x80;
        if (columns > 80)
            fail_at(HERE, "a line has %zu columns: %s", columns, line);
    }
    return lines;
}

TEST(a_good_run_starts_with_its_verdict_and_is_short)
{
    static const struct {
        const char *arguments[8], *first, *detail;
    } rows[] = {
        {{"measure", "p"}, "ok: the headers agree", "\nWitnesses\n"},
        {{"verify", "p"}, "ok: read every weight", "\nProofs\n"},
        {{"import", "p", "-o", "p.pack", "--force"}, "ok: wrote p.pack (", "content id"},
        {{"restore", "p.pack", "-o", "again", "--force"}, "ok: wrote again (", "config.json"},
        {{"export", "p", "--to=safetensors", "-o", "out", "--force", "--type=f16"},
         "ok: wrote out (",
         "\nPlan: "},
    };
    write_llama("p", 2);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].arguments[0]);
        const char *verbose[1 + COUNT(rows[i].arguments)] = {"--verbose"};
        memcpy(verbose + 1, rows[i].arguments, sizeof rows[i].arguments);
        const char *brief = expect_exit(finish_packtool(start_packtool(verbose + 1, as_in_a_log)), 0)->out;
        const char *full = expect_exit(finish_packtool(start_packtool(verbose, as_in_a_log)), 0)->out;
        expect(pt_after_prefix(brief, rows[i].first) && pt_after_prefix(full, rows[i].first));
        expect(count_narrow_lines(brief) <= 8 && count_narrow_lines(full) > count_narrow_lines(brief));
        expect_lacks(brief, rows[i].detail);
        expect_contains(full, rows[i].detail);
    }
    expect_contains(expect_exit(packtool("verify", "p", "-q", "-v"), 2)->err,
                    "--quiet cannot go with --verbose");
}

TEST(a_run_with_a_warning_does_not_say_that_it_found_no_damage)
{
    write_llama("p", 1);
    expect_contains(shown(0, "verify", "p"), "ok: read every weight and found no damage");
    write_text("p/generation_config.json", "{\"cut");
    expect_contains(shown(1, "verify", "p"), "To go on regardless, add --allow bad-side-file.");
    expect_contains(shown(0, "verify", "p", "--allow=bad-side-file"),
                    "ok, with 1 warning: read every weight (");
}

TEST(a_good_run_says_whether_a_changed_weight_would_pass)
{
    write_llama("p", 1);
    expect_contains(packtool("import", "p", "-o", "p.pack")->out, "checksums   not recorded, so a weight");
    expect_contains(packtool("verify", "p.pack")->out, "checksums   match the container's own");
    record_local_dir("p");
    expect_contains(packtool("verify", "p")->out,
                    "checksums   of the weights match those that the --local-dir");
    expect_contains(packtool("verify", "p", "--no-origin")->out, "checksums   skipped (--no-origin), so a");
    flip_a_weight("p/" WEIGHTS);
    expect_lacks(expect_exit(packtool("verify", "p"), 1)->out, "checksums");
}

TEST(an_export_says_what_it_did_to_the_values_and_what_it_left_out)
{
    write_llama("p", 1);
    write_text("p/optimizer.pt", "state");
    write_text("p/.hidden", "");
    const char *report = expect_exit(packtool("export", "p", "--no-tokenizer", "-o", "a.gguf"), 0)->out;
    expect_contains(report, "output      GGUF, mostly F32, with no tokenizer\n  values      none changed\n");
    expect_contains(report, "left out    optimizer.pt");
    expect_lacks(report, ".hidden");
    expect_contains(packtool("export", "p", "--no-tokenizer", "--type=f16", "-o", "b.gguf")->out,
                    " of 30 tensors were rounded, no value by more than ");
    expect_contains(packtool("import", "p", "-o", "p.pack")->out,
                    "left out    optimizer.pt (5 B); see --keep-all\n");
}

/* The words that a shell makes of the report's command. */
static const char *pasted(const char *report)
{
    const char *start = strstr(report, "`packtool repair");
    expect(start);
    write_text("pasted.sh", text("packtool() { printf '[%%s]' \"$@\" >words; }\n%.*s\n",
                                 (int)strcspn(start + 1, "`"), start + 1));
    /* NOLINTNEXTLINE(cert-env33-c): a shell is what is tested */
    expect_count(system("bash pasted.sh"), 0);
    return read_text("words");
}

TEST(a_bad_run_starts_with_the_fault_and_a_command_that_can_be_pasted)
{
    const char *const folders[] = {"p", LONG_FOLDER, "line\nbreak \xFF"};
    for (size_t i = 0; i < COUNT(folders); i++) {
        name_row("folder %zu", i);
        write_llama(folders[i], 1);
        resize_file(text("%s/" WEIGHTS, folders[i]), 9000);
        const char *report = shown(1, "import", folders[i], "-o", "p.pack");
        expect(pt_after_prefix(report, "damaged: 1 error; nothing was written\nerror[truncated]: "));
        count_narrow_lines(report);
        expect_text(pasted(report), text("[repair][%s][--against][hf://ORG/NAME]", folders[i]));
    }
}

TEST(no_download_is_advised_that_could_not_help)
{
    expect_contains(shown(4, "verify", "p"), "-> Check the path.\n");
    write_llama("p", 1);
    expect_contains(shown(4, "import", "p", "-o", "no/p.pack"), "An output's folder must exist");
    write_text("p/generation_config.json", "{\"cut");
    const char *const export[] = {"export", "p", "--to=safetensors", "-o", "out", NULL};
    expect_contains(expect_exit(finish_packtool(start_packtool(export, NULL)), 1)->err,
                    "Download the file again");

    remove_tree("p/generation_config.json");
    struct bytes weights = read_file("p/" WEIGHTS);
    memset(weights.data + weights.size - 4, 0xFF, 4);
    write_file("p/" WEIGHTS, weights);
    expect_exit(packtool("import", "p", "-o", "p.pack", "--allow=non-finite"), 0);
    record_local_dir("p");
    const char *published = expect_exit(finish_packtool(start_packtool(export, NULL)), 1)->err;
    expect_contains(published, "a new download would be the same");
    expect_lacks(published, "Download");

    resize_file("p.pack", file_size("p.pack") - 9);
    expect_contains(expect_exit(packtool("verify", "p.pack"), 1)->err, "-> Copy the container again");

    write_llama_gguf("m.gguf", 1);
    flip_a_weight(add_to_ollama("store", "library/tiny/1b", "m.gguf"));
    expect_contains(expect_exit(packtool("verify", "store"), 1)->err, "first run `ollama rm`");
}

TEST(the_words_of_other_tools_are_pointed_to_ours)
{
    static const struct {
        const char *arguments[7], *says;
    } rows[] = {
        {{"convert", "p"}, "`packtool export PACK -o OUT.gguf`"},
        {{"quantize", "a.gguf", "b.gguf", "Q4_K_M"}, "--type q4_k_m"},
        {{"info", "p"}, "`packtool measure PACK`"},
        {{"model.gguf"}, "Put a command before the pack"},
        {{"export", "p", "--outtype", "f16", "-o", "a.gguf"}, "Here that is --type"},
        {{"export", "p", "--outfile=a.gguf"}, "Here that is -o."},
        {{"export", "p", "--lora", "l", "-o", "a.gguf"}, "Here that is --adapter"},
        {{"measure", "p", "-c", "4096"}, "Here that is --context"},
        {{"export", "p", "--type", "q4nx", "-o", "a"}, "give it to --to"},
        {{"export", "p", "q4_k_m", "-o", "a.gguf"}, "A type goes after --type"},
        {{"export", "p", "--to", "q4_k_m", "-o", "a.gguf"}, "A type goes after --type"},
        {{"export", "p", "--type", "q4_k_m"}, "such as -o model.gguf"},
        {{"export", "p", "--size", "8", "-o", "a.gguf"}, "a size such as 7G"},
        {{"measure", "p", "--fit", "8"}, "a size such as 8G"},
        {{"verify", "p", "q"}, "name the folder that holds them"},
        {{"export", "p", "--to", "hf", "-o", "a"}, "use --to safetensors"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].says);
        const char *said = expect_exit(finish_packtool(start_packtool(rows[i].arguments, NULL)), 2)->err;
        expect_contains(said, rows[i].says);
        expect_lacks(said, "did you mean");
        expect_lacks(said + 1, "error[");
    }
}

TEST(other_spellings_of_a_type_work)
{
    static const char *const rows[][2] = {{"fp16", "F16"}, {"Float16", "F16"}, {"half", "F16"},
                                          {"FP32", "F32"}, {"float32", "F32"}, {"bfloat16", "BF16"}};
    write_llama("p", 1);
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        const char *const options[] = {text("--type=%s", rows[i][0]),
                                       text("--tensor-type=token_embd=%s", rows[i][0])};
        for (size_t j = 0; j < COUNT(options); j++) {
            struct command *command =
                packtool("export", "p", "--to=gguf", "--no-tokenizer", "--dry-run", "--json", options[j]);
            expect_json(expect_exit(command, 0), "export.tensors.0.type", rows[i][1]);
        }
    }
}

TEST(the_main_help_fits_one_screen)
{
    expect(count_narrow_lines(shown(0, "--help")) < 24);
    expect_text(expect_exit(finish_packtool(start_packtool((const char *[]){NULL}, NULL)), 2)->out,
                packtool("--help")->out);
}

RUN(CASE(a_good_run_starts_with_its_verdict_and_is_short),
    CASE(a_run_with_a_warning_does_not_say_that_it_found_no_damage),
    CASE(a_good_run_says_whether_a_changed_weight_would_pass),
    CASE(an_export_says_what_it_did_to_the_values_and_what_it_left_out),
    CASE(a_bad_run_starts_with_the_fault_and_a_command_that_can_be_pasted),
    CASE(no_download_is_advised_that_could_not_help), CASE(the_words_of_other_tools_are_pointed_to_ours),
    CASE(other_spellings_of_a_type_work), CASE(the_main_help_fits_one_screen))

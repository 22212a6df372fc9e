/* The JSON and text reports, and the exit codes. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/support/command.h"
#include "tests/support/families.h"
#include "tests/support/safetensors.h"

static struct model tiny_llama(void)
{
    struct design design = tiny_design("llama");
    return build_model(&design);
}

static const cJSON *named(const struct command *command, const char *list, const char *name)
{
    for (const cJSON *item = json_at(command->json, text("%s.0", list)); item; item = item->next) {
        if (strcmp(json_text(item, "name"), name) == 0)
            return item;
    }
    fail_at(HERE, "%s has no %s", list, name);
}

static uint64_t sum_of_bytes(const struct command *command, const char *list)
{
    uint64_t sum = 0;
    for (const cJSON *item = json_at(command->json, text("%s.0", list)); item; item = item->next)
        sum += (uint64_t)cJSON_GetNumberValue(json_at(item, "bytes"));
    return sum;
}

TEST(the_fixed_keys_of_the_json_report)
{
    struct model model = tiny_llama();
    write_pack("p", &model, 3);
    struct command *imported = expect_exit(
        packtool("import", "p", "-o", "p.pack", "--json", "--verify", "full", "--reference=cpu"), 0);
    const char *total = text("%" PRIu64, model_bytes(&model) / 4);
    const char *const rows[][2] = {
        {"schema", "1"},
        {"verdict", "ok"},
        {"format", "safetensors"},
        {"variant", "null"},
        {"family", "llama"},
        {"tensor_count", "30"},
        {"stored_tensor_count", "30"},
        {"values.reference", "cpu"},
        {"values.compared", total},
        {"values.total", total},
        {"bytes.proof", "verbatim"},
        {"findings", "[]"},
        {"output.bytes", text("%" PRIu64, file_size("p.pack"))},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        expect_json(imported, rows[i][0], rows[i][1]);
    }
    expect_text(imported->err, "");
    const cJSON *fact = named(imported, "facts", "hidden_size");
    expect_text(json_text(fact, "value"), "24");
    expect_text(json_text(fact, "status"), "agreed");
    expect_text(json_text(fact, "witnesses.0"), "{\"name\":\"config\",\"value\":24}");
    expect_text(json_text(named(imported, "facts", "head_dim"), "status"), "single");

    const char *id = json_text(imported->json, "content_id");
    expect(id && strlen(id) == 32 && strspn(id, "0123456789abcdef") == 32);
    expect_json(packtool("measure", "p", "--json"), "content_id", NULL);
    struct command *verified = expect_exit(packtool("verify", "p.pack", "--json", "--cpu", "portable"), 0);
    expect_json(verified, "content_id", id);
    expect_json(verified, "format", "container");
    expect_json(verified, "stored_tensor_count", "30");
    expect_json(verified, "values.decoder", "portable");
    expect_contains(packtool("verify", "p.pack", "-v")->out, id);
}

TEST(every_byte_is_accounted_for)
{
    struct design design = tiny_design("llama");
    struct model model = build_model(&design);
    struct gguf gguf = convert_to_gguf(&design, &model);
    set_gguf_alignment(&gguf, 256);
    struct gguf_places places = write_gguf("p/m.gguf", &gguf);
    write_text("p/README.md", "12345");
    write_text("p/logo.png", "");
    struct command *command = expect_exit(packtool("measure", "p", "--json", "--tensors"), 0);
    expect_count(sum_of_bytes(command, "account"), file_size("p/m.gguf") + 5);
    expect_count(sum_of_bytes(command, "files"), file_size("p/m.gguf") + 5);
    expect_count(sum_of_bytes(command, "tensors"), model_bytes(&model));
    expect_text(json_text(named(command, "account", "padding"), "bytes"),
                text("%" PRIu64, file_size("p/m.gguf") - places.table_end - model_bytes(&model)));
    expect_json(command, "left_out", "[\"logo.png\"]");
    const cJSON *q = named(command, "tensors", "model.layers.0.self_attn.q_proj.weight");
    expect_text(json_text(q, "stored_name"), "blk.0.attn_q.weight");
    expect_text(json_text(q, "shape"), "[60,24]");
    expect_text(json_text(q, "offset"), text("%" PRIu64, places.tensors[2].data));

    expect_json(packtool("import", "p", "-o", "p.pack", "--json"), "bytes.proof", "round-trip");
    expect_count(sum_of_bytes(packtool("measure", "p.pack", "--json"), "account"), file_size("p.pack"));
}

static void hide_gpus(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
}

static struct command *verify_without_gpu(const char *option)
{
    return finish_packtool(start_packtool(ARGUMENTS("verify", "p", "--strict", "-v", option), hide_gpus));
}

/* With this machine's own driver, or lack of one. tests/golden/gpu has every reason. */
TEST(without_a_gpu_the_report_says_why_and_a_demand_is_exit_4)
{
    struct model model = tiny_llama();
    write_pack("p", &model, 1);
    struct command *json = expect_exit(verify_without_gpu("--json"), 0);
    expect_json(json, "values.reference", "cpu");
    expect_json(json, "findings", "[]");
    bool built = pt_equal(json_text(packtool("--version", "--json")->json, "cuda"), "true");
    expect(built != pt_equal(json_text(json->json, "values.why_cpu.code"), "not-built"));
    expect(built != (strstr(packtool("--version")->out, "built without CUDA") != NULL));
    expect_contains(expect_exit(verify_without_gpu("--reference=auto"), 0)->out, "reference   on the CPU: ");
    expect_contains(expect_exit(verify_without_gpu("--reference=cuda"), 4)->err,
                    "error[no-device]: --reference cuda was demanded, but ");
}

TEST(each_verdict_has_its_exit_code_in_both_reports)
{
    static const struct {
        const char *pack, *option;
        int status;
        const char *verdict, *severity, *code;
    } rows[] = {
        {"extra.gguf", "--allow=extra-bytes", 0, "ok", "warning", "extra-bytes"},
        {"extra.gguf", "--threads=1", 1, "damaged", "error", "extra-bytes"},
        {"cut.gguf", "--threads=1", 1, "damaged", "error", "truncated"},
        {"new.gguf", "--threads=1", 3, "unsupported", "error", "newer-version"},
        {"notes.txt", "--threads=1", 3, "unsupported", "error", "not-a-pack"},
        {"absent", "--threads=1", 4, "error", "error", "io-error"},
    };
    write_gguf("extra.gguf", &(struct gguf){0});
    resize_file("extra.gguf", 40);
    write_text("cut.gguf", "GGUF\3");
    write_gguf("new.gguf", &(struct gguf){.version = 4});
    write_text("notes.txt", "some words");
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s %s", rows[i].pack, rows[i].option);
        struct command *json =
            expect_exit(packtool("verify", rows[i].pack, rows[i].option, "--json"), rows[i].status);
        expect_json(json, "verdict", rows[i].verdict);
        expect_json(json, "findings.0.severity", rows[i].severity);
        expect_json(json, "findings.0.code", rows[i].code);
        const char *line =
            text("%s[%s]: %s%s", rows[i].severity, rows[i].code, json_text(json->json, "findings.0.message"),
                 rows[i].status ? "\n  -> " : " (allowed)\n");
        expect_contains(expect_exit(packtool("verify", rows[i].pack, rows[i].option), rows[i].status)->err,
                        line);
        struct command *quiet =
            expect_exit(packtool("verify", rows[i].pack, rows[i].option, "-q"), rows[i].status);
        expect_text(quiet->out, "");
        expect_contains(quiet->err, line);
    }
}

TEST(a_fork_s_type_is_refused_and_still_measured)
{
    struct gguf gguf = {0};
    add_tensor_of(&gguf.model, "w", &(struct type){"fork", 139, false, 256, 144, 0, 0}, SHAPE(3, 512));
    write_gguf("m.gguf", &gguf);
    struct command *command = expect_exit(packtool("measure", "m.gguf", "--json"), 3);
    expect_text(json_text(named(command, "account", "IQ4_K"), "bytes"), "864");
    expect_contains(expect_exit(packtool("measure", "m.gguf"), 3)->out, "4.50 bits a weight");
}

TEST(a_conflict_has_no_value_and_alike_faults_are_folded)
{
    struct model model = tiny_llama();
    set_config(&model, "intermediate_size", "45");
    write_pack("p", &model, 1);
    struct command *json = expect_exit(packtool("measure", "p", "--json"), 1);
    const cJSON *fact = named(json, "facts", "intermediate_size");
    expect_text(json_text(fact, "status"), "conflict");
    expect_text(json_text(fact, "value"), "null");
    expect_count(cJSON_GetArraySize(json_at(json->json, "findings")), 1 + 3 * 3);
    expect_json(json, "findings.1.file", "model.safetensors");
    expect_json(json, "findings.1.tensor", "model.layers.0.mlp.gate_proj.weight");

    struct command *plain = expect_exit(packtool("measure", "p", "-v"), 1);
    expect_contains(plain->out, "config = 45, tensor shapes = 44");
    expect_contains(plain->out, "damaged: 10 errors\n");
    expect_contains(plain->err, "the same for 2 more: model.layers.*.mlp.up_proj.weight where * is 1-2\n");
}

TEST(a_good_pack_is_folded_or_listed_or_quiet)
{
    struct model model = tiny_llama();
    write_pack("p", &model, 2);
    struct command *folded = expect_exit(packtool("measure", "p", "-v"), 0);
    expect_contains(folded->out, "model.layers.*.mlp.up_proj.weight");
    expect_lacks(folded->out, "model.layers.2.");
    expect_text(folded->err, "");
    const char *listed = expect_exit(packtool("measure", "p", "--tensors"), 0)->out;
    for (size_t i = 0; i < model.count; i++)
        expect_contains(listed, model.tensors[i].name);
    struct command *quiet = expect_exit(packtool("import", "p", "-o", "p.pack", "--quiet"), 0);
    expect(!*quiet->out && !*quiet->err && exists("p.pack"));
}

TEST(names_from_a_file_are_escaped)
{
    /* NOLINTNEXTLINE(misc-misleading-bidirectional): that is the point */
    const char *name = "a\033[2J\n\xC2\x9B\xE2\x80\xAE\xC3\xA9";
    struct gguf gguf = {.model.hollow = true};
    set_gguf_string(&gguf, "general.architecture", "b\033\xFF");
    add_tensor(&gguf.model, name, "F32", SHAPE(3, 5));
    write_gguf("p/c\033.gguf", &gguf);
    write_text("p/d\033", "");
    const char *const *commands[] = {ARGUMENTS("measure", "p", "-v"), ARGUMENTS("measure", "p", "--tensors"),
                                     ARGUMENTS("import", "p", "-o", "e\033.pack"),
                                     ARGUMENTS("dump", "e\033.pack", name),
                                     ARGUMENTS("restore", "e\033.pack", "-o", "f\033", "-v")};
    for (size_t i = 0; i < COUNT(commands); i++) {
        name_row("command %zu", i);
        struct command *command = expect_exit(finish_packtool(start_packtool(commands[i], NULL)), 0);
        const char *all = text("%s%s", command->out, command->err);
        expect_contains(all, i < 4 ? "a\\x1B[2J\\x0A\\xC2\\x9B\\xE2\\x80\\xAE\xC3\xA9" : "c\\x1B.gguf");
        expect(!strpbrk(all, "\033\x9B\xAE\xFF"));
    }
    struct command *json = packtool("measure", "p", "--json", "--tensors");
    expect_json(json, "tensors.0.name", name);
    expect_json(json, "family", "b\033\uFFFD");
}

static void print_to_terminal(void)
{
    dup2(open("terminal", O_WRONLY | O_NOCTTY), STDOUT_FILENO);
}

/* What packtool shows on a new pseudo-terminal, which counts as 80 columns wide. */
static const char *on_terminal(const char *const *arguments)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0 || grantpt(terminal) != 0 || unlockpt(terminal) != 0) {
        print_message("# this machine gives no pseudo-terminal\n");
        skip();
    }
    remove_tree("terminal");
    make_link(ptsname(terminal), "terminal");
    expect_exit(finish_packtool(start_packtool(arguments, print_to_terminal)), 0);
    struct bytes shown = copy_bytes("", 0);
    char piece[512];
    for (ssize_t size = 0; (size = read(terminal, piece, sizeof piece)) > 0;)
        add_bytes(&shown, piece, (size_t)size);
    close(terminal);
    return (const char *)shown.data;
}

static const char *terminal_output(void)
{
    const char *shown = on_terminal(ARGUMENTS("verify", "m.gguf"));
    expect_contains(shown, "found no damage");
    return shown;
}

#define LONG_NAME "model.vision_tower.vision_model.encoder.layers.self_attention.output_projection.weight"

TEST(long_names_are_cut_to_fit_a_terminal_and_whole_elsewhere)
{
    struct model model = {0};
    add_tensor(&model, LONG_NAME, "F16", SHAPE(3, 5));
    add_tensor(&model, "short", "F16", SHAPE(7));
    write_pack("both/" LONG_NAME, &model, 1);
    write_pack("both/b", &model, 1);
    setenv("NO_COLOR", "1", 1);
    static const char *const packs[] = {"both/b", "both"};
    for (size_t i = 0; i < COUNT(packs); i++) {
        name_row("%s", packs[i]);
        expect_contains(packtool("measure", packs[i], "-v")->out, "  " LONG_NAME);
        const char *shown = on_terminal(ARGUMENTS("measure", packs[i], "-v"));
        expect_contains(shown, "  ...");
        expect_contains(shown, "projection.weight");
        for (const char *line = shown; *line; line += strspn(line, "\r\n")) {
            size_t columns = 0;
            for (; *line && *line != '\r' && *line != '\n'; line++)
                columns += (*line & 0xC0) != 0x80;
            expect(columns <= 80);
        }
    }
}

TEST(colour_follows_the_terminal_and_no_color)
{
    write_gguf("m.gguf", &(struct gguf){0});
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    expect_lacks(packtool("verify", "m.gguf")->out, "\033");
    expect_contains(terminal_output(), "\033[1;32mok\033[0m");
    setenv("NO_COLOR", "", 1);
    expect_contains(terminal_output(), "\033");
    setenv("NO_COLOR", "1", 1);
    expect_lacks(terminal_output(), "\033");
    unsetenv("NO_COLOR");
    setenv("TERM", "dumb", 1);
    expect_lacks(terminal_output(), "\033");
}

static void print_to_a_full_device(void)
{
    dup2(open("/dev/full", O_WRONLY), STDOUT_FILENO);
}

TEST(a_report_that_cannot_be_written_is_an_error)
{
    if (!exists("/dev/full")) {
        print_message("# this machine has no /dev/full\n");
        skip();
    }
    struct model model = tiny_llama();
    write_pack("p", &model, 1);
    const char *const *commands[] = {ARGUMENTS("--help"), ARGUMENTS("measure", "p"),
                                     ARGUMENTS("measure", "p", "--json", "--tensors")};
    for (size_t i = 0; i < COUNT(commands); i++) {
        name_row("command %zu", i);
        struct command *command = finish_packtool(start_packtool(commands[i], print_to_a_full_device));
        expect_contains(expect_exit(command, 4)->err, "cannot write the report: No space left");
    }
}

RUN(CASE(the_fixed_keys_of_the_json_report), CASE(every_byte_is_accounted_for),
    CASE(without_a_gpu_the_report_says_why_and_a_demand_is_exit_4),
    CASE(each_verdict_has_its_exit_code_in_both_reports), CASE(a_fork_s_type_is_refused_and_still_measured),
    CASE(a_conflict_has_no_value_and_alike_faults_are_folded), CASE(a_good_pack_is_folded_or_listed_or_quiet),
    CASE(names_from_a_file_are_escaped), CASE(colour_follows_the_terminal_and_no_color),
    CASE(long_names_are_cut_to_fit_a_terminal_and_whole_elsewhere),
    CASE(a_report_that_cannot_be_written_is_an_error))

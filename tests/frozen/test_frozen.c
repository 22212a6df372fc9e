/* Every container that a release wrote must open whole in every later one. */
#include "formats/container/entries.h"
#include "tests/frozen/record.h"
#include "tests/support/command.h"

#define CONTAINERS GOLDEN_FOLDER "/containers"

static const char *next_container(char **names)
{
    const char *name = strsep(names, " ");
    while (name && !pt_ends_with(name, ".pack"))
        name = strsep(names, " ");
    return name ? text("%s/%s", CONTAINERS, name) : NULL;
}

TEST(each_verifies_decodes_and_restores_as_recorded)
{
    char *names = list_files(CONTAINERS);
    size_t count = 0;
    for (const char *path = next_container(&names); path; path = next_container(&names), count++) {
        begin_row("%s", path);
        struct outcome *proved = run_job((struct job){VERIFY, .path = path, .run.compare_all = true});
        expect(pt_findings_ok(&restore(path, "again")->findings));
        expect_text(record_of(proved, "again"),
                    read_text(text("%.*s.txt", (int)(strlen(path) - strlen(".pack")), path)));
    }
    expect(count > 0);
}

TEST(together_they_hold_every_codec_and_layout)
{
    bool codecs[PT_CODEC_COUNT] = {0};
    bool layouts[PT_LAYOUT_COUNT] = {0};
    char *names = list_files(CONTAINERS);
    for (const char *path = next_container(&names); path; path = next_container(&names)) {
        const struct pt_pack *pack = &measure(path)->pack;
        for (size_t i = 0; i < pack->tensors.count; i++)
            codecs[pack->tensors.items[i].codec] = true;
        for (size_t i = 0; i < pt_source_map(pack)->segments.count; i++)
            layouts[pt_source_map(pack)->segments.items[i].layout] = true;
    }
    for (unsigned codec = 0; codec < PT_CODEC_COUNT; codec++) {
        name_row("codec %u", codec);
        expect(codecs[codec]);
    }
    for (unsigned layout = 0; layout < PT_LAYOUT_COUNT; layout++) {
        name_row("layout %u", layout);
        expect(layouts[layout]);
    }
}

TEST(one_that_holds_a_description_still_follows_it)
{
    const char *path = CONTAINERS "/v1/own-family.pack";
    struct command *command = packtool("export", path, "--no-tokenizer", "-o", "toy.gguf", "--json");
    expect_contains(json_text(expect_exit(command, 0)->json, "export.tensors"), "blk.0.x.weight");
}

/* Release 0.1.0 wrote each of these without a word. */
TEST(a_container_of_a_faulty_source_shows_the_fault_and_still_restores)
{
    static const struct {
        const char *name, *code;
        int verified, exported;
    } rows[] = {{"hole", "zero-run", 1, 1},
                {"layers", "missing-layers", 1, 1},
                {"tokenizer", "bad-side-file", 1, 1},
                {"wrapped", "unloadable", 0, 3},
                {"adapter", "unmerged-adapter", 0, 3},
                {"inverse", "own-runtime", 0, 3}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].name);
        const char *path = text(GOLDEN_FOLDER "/screened/v1/%s.pack", rows[i].name);
        expect_exit(packtool("verify", path), rows[i].verified);
        expect_contains(
            expect_exit(packtool("export", path, "--to=safetensors", "-o", "out"), rows[i].exported)->err,
            rows[i].code);
        expect_exit(packtool("restore", path, "-o", "back", "--strict"), 0);
        expect(exists("back/model.safetensors"));
    }
}

TEST(a_batchs_lock_holds_and_its_records_are_honoured)
{
    char *names = list_files(GOLDEN_FOLDER "/batches/v1");
    for (const char *name; (name = strsep(&names, " "));)
        copy_file(text(GOLDEN_FOLDER "/batches/v1/%s", name), name);
    expect_json(expect_exit(packtool("batch", "in", "-o", "packs", "--lock", "packs.lock", "--json"), 0),
                "counts.skipped", "1");

    /* Only its record gives leave to replace an export. */
    write_text("folders/a/config.json", "{}");
    expect_exit(packtool("batch", "in", "-o", "folders", "--to=safetensors"), 4);
    copy_file(GOLDEN_FOLDER "/batches/v1/folders/a/config.json", "folders/a/config.json");
    expect_exit(packtool("batch", "in", "-o", "folders", "--to=safetensors"), 0);

    edit_text("in/a/config.json", "5", "7");
    expect_exit(packtool("batch", "in", "-o", "packs", "--lock", "packs.lock"), 1);
}

#define RULELESS GOLDEN_FOLDER "/ruleless/v1/"

/* Release 0.1.0 had no rules for BERT and OLMo 2, and left Qwen4Exp's tensors their GGUF names. */
TEST(a_container_from_before_its_familys_rules_opens_restores_and_exports)
{
    static const struct {
        const char *name, *restored, *to;
    } rows[] = {{"bert", "back", "--to=safetensors"},
                {"olmo2", "back/olmo2.gguf", "--to=gguf"},
                {"qwen4exp", "back/qwen4exp.gguf", "--to=gguf"},
                {"qwen4exp", "back/qwen4exp.gguf", "--to=safetensors"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s %s", rows[i].name, rows[i].to);
        const char *path = text(RULELESS "%s.pack", rows[i].name);
        const char *ending = pt_equal(rows[i].to, "--to=gguf") ? ".gguf" : "";
        expect_exit(packtool("verify", path, "--strict"), 0);
        expect_exit(packtool("restore", path, "-o", "back"), 0);
        expect_exit(packtool("diff", path, rows[i].restored), 0);
        expect_exit(packtool("diff", rows[i].restored, path), 0);
        expect_exit(packtool("export", path, rows[i].to, "-o", text("old%s", ending)), 0);
        expect_exit(packtool("export", rows[i].restored, rows[i].to, "-o", text("new%s", ending)), 0);
        expect_exit(packtool("diff", text("old%s", ending), text("new%s", ending)), 0);
    }
}

TEST(a_lock_says_that_a_family_has_gained_rules)
{
    static const char says[] = "it was taken without the olmo2 rules";
    copy_file(RULELESS "in/olmo2.gguf", "in/olmo2.gguf");
    copy_file(RULELESS "in/qwen4exp.gguf", "in/qwen4exp.gguf");
    copy_file(RULELESS "packs.lock", "lock");
    /* The second time, the packs are up to date and are not read for the batch's own sake. */
    for (int run = 0; run < 2; run++) {
        struct command *command = expect_exit(packtool("batch", "in", "-o", "packs", "--lock", "lock"), 1);
        expect_contains(command->err, says);
        expect_contains(command->err, "without the qwen4_exp rules");
        expect_contains(command->err, "--update-lock");
        expect_exit(packtool("batch", "in", "-o", "packs"), 0);
    }
    copy_file("lock", "stale");
    expect_exit(packtool("batch", "in", "-o", "packs", "--lock", "lock", "--update-lock"), 0);
    expect_exit(packtool("batch", "in", "-o", "packs", "--lock", "lock"), 0);

    flip_bits("in/olmo2.gguf", file_size("in/olmo2.gguf") - 64, 1);
    const char *changed = expect_exit(packtool("batch", "in", "-o", "fresh", "--lock", "stale"), 1)->err;
    expect_contains(changed, "the weights have changed");
    expect_lacks(changed, says);
}

RUN(CASE(one_that_holds_a_description_still_follows_it),
    CASE(a_container_from_before_its_familys_rules_opens_restores_and_exports),
    CASE(a_lock_says_that_a_family_has_gained_rules),
    CASE(a_container_of_a_faulty_source_shows_the_fault_and_still_restores),
    CASE(a_batchs_lock_holds_and_its_records_are_honoured),
    CASE(each_verifies_decodes_and_restores_as_recorded), CASE(together_they_hold_every_codec_and_layout))

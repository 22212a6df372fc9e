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
        write_file(name, read_file(text(GOLDEN_FOLDER "/batches/v1/%s", name)));
    expect_json(expect_exit(packtool("batch", "in", "-o", "packs", "--lock", "packs.lock", "--json"), 0),
                "counts.skipped", "1");

    /* Only its record gives leave to replace an export. */
    write_text("folders/a/config.json", "{}");
    expect_exit(packtool("batch", "in", "-o", "folders", "--to=safetensors"), 4);
    write_file("folders/a/config.json", read_file(GOLDEN_FOLDER "/batches/v1/folders/a/config.json"));
    expect_exit(packtool("batch", "in", "-o", "folders", "--to=safetensors"), 0);

    edit_text("in/a/config.json", "5", "7");
    expect_exit(packtool("batch", "in", "-o", "packs", "--lock", "packs.lock"), 1);
}

RUN(CASE(a_container_of_a_faulty_source_shows_the_fault_and_still_restores),
    CASE(a_batchs_lock_holds_and_its_records_are_honoured),
    CASE(each_verifies_decodes_and_restores_as_recorded), CASE(together_they_hold_every_codec_and_layout))

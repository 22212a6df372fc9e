/* Every container that a release wrote must open whole in every later one. */
#include "formats/container/entries.h"
#include "tests/frozen/record.h"

static const char *next_container(char **names)
{
    const char *name = strsep(names, " ");
    while (name && !pt_ends_with(name, ".pack"))
        name = strsep(names, " ");
    return name ? text("%s/%s", FROZEN_FOLDER, name) : NULL;
}

TEST(each_verifies_decodes_and_restores_as_recorded)
{
    char *names = list_files(FROZEN_FOLDER);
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
    char *names = list_files(FROZEN_FOLDER);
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

RUN(CASE(each_verifies_decodes_and_restores_as_recorded), CASE(together_they_hold_every_codec_and_layout))

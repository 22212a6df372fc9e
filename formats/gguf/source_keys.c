/* The keys of a pack that was saved as GGUF, from its first part or from a container's copy of that. */
#include "formats/files/sides.h"
#include "formats/gguf/gguf.h"
#include "formats/gguf/header.h"

#include <stdlib.h>

/* The header is parsed again as that of a pack of one file, whose strings go to `arena`. What it would only
 * warn of was reported when the pack was opened. */
static bool reread_header(const struct pt_pack *pack, struct pt_arena *arena, struct pt_settings *settings,
                          struct pt_gguf_keys *keys)
{
    struct pt_file file;
    if (!pt_open_side(pack, pt_source_map(pack)->files.items[0].name, &file))
        return false;
    struct pt_findings quiet;
    pt_findings_init(&quiet, NULL);
    struct pt_pack part = {.findings = &quiet, .arena = {&quiet, arena->blocks}, .map.files = {&file, 1, 1}};
    struct pt_gguf_header header;
    pt_gguf_entry_list entries = {0};
    bool ok = pt_gguf_read_header(&part, 0, &header, &entries);
    arena->blocks = part.arena.blocks;
    *settings = header.metadata;
    for (const struct pt_finding *finding = quiet.first; finding && !ok; finding = finding->next)
        pt_report_advised(pack->findings, finding->code, finding->advice, NULL, NULL, "%s", finding->message);
    if (ok && keys) {
        struct pt_cursor cursor;
        pt_cursor_init(&cursor, &file, pack->findings);
        cursor.big_endian = header.big_endian;
        pt_cursor_seek(&cursor, header.keys_start);
        ok = pt_gguf_read_keys(keys, &cursor, header.keys_end, header.version);
    }
    free(entries.items);
    pt_findings_free(&quiet);
    pt_file_close(&file);
    return ok;
}

bool pt_load_gguf_keys(const struct pt_pack *pack, struct pt_gguf_keys *keys)
{
    *keys = (struct pt_gguf_keys){.bytes.findings = pack->findings};
    struct pt_arena arena = {.findings = pack->findings};
    struct pt_settings settings = {0};
    bool ok = reread_header(pack, &arena, &settings, keys);
    pt_settings_free(&settings);
    pt_arena_free(&arena);
    return ok;
}

bool pt_gguf_load_settings(const struct pt_pack *pack, struct pt_settings *settings, struct pt_arena *arena)
{
    return reread_header(pack, arena, settings, NULL);
}

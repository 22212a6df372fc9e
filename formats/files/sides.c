#include "formats/files/sides.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/archive/spool.h"
#include "base/text_file.h"
#include "formats/rows/walk.h"

#define MAX_SIDE_BYTES (1024 * PT_MIB)
#define MAX_HELD_BYTES (8 * PT_MIB)

bool pt_has_side(const struct pt_pack *pack, const char *name)
{
    return pt_file_map_find(pt_source_map(pack), name) != NULL;
}

bool pt_copy_side(const struct pt_pack *pack, const struct pt_run *run, const struct pt_file *source,
                  const struct pt_sink *sink)
{
    if (pack->reader->copy_source_file)
        return pack->reader->copy_source_file(pack, run, (size_t)(source - pt_source_map(pack)->files.items),
                                              sink);
    uint8_t block[256 << 10];
    bool ok = true;
    for (uint64_t at = 0; ok && at < source->size; at += sizeof block) {
        size_t size = PT_MIN(source->size - at, sizeof block);
        ok = pt_run_progress(run, at, source->size, pack->findings) &&
             pt_file_read(source, at, block, size, pack->findings) &&
             pt_sink_write(sink, at, block, size, pack->findings);
    }
    return ok;
}

/* A config or a tokenizer is held in memory, and what may be weights on disk. */
static bool extract(const struct pt_pack *pack, const struct pt_file *described, struct pt_file *file)
{
    struct pt_arena arena = {.findings = pack->findings};
    struct pt_spool copy = {.sink = {file->name, .fd = -1}};
    bool ok = false;
    if (file->size > MAX_HELD_BYTES && pt_companion_kind(file->name) >= PT_COMPANION_ADAPTER &&
        described != pt_source_map(pack)->files.items) {
        ok = pt_spool_grow(&copy, file->size, &arena);
    } else {
        copy.sink.fd = memfd_create("side", MFD_CLOEXEC);
        ok = (copy.sink.fd >= 0 && ftruncate(copy.sink.fd, (off_t)file->size) == 0) ||
             pt_fail_errno(pack->findings, file->name, "hold it in memory");
    }
    file->fd = copy.sink.fd;
    ok = ok && pt_copy_side(pack, &(struct pt_run){0}, described, &copy.sink);
    pt_arena_free(&arena);
    return ok;
}

bool pt_open_side(const struct pt_pack *pack, const char *name, struct pt_file *file)
{
    const struct pt_file *source = pt_file_map_find(pt_source_map(pack), name);
    *file = (struct pt_file){.fd = -1};
    if (!source)
        return pt_fail(pack->findings, PT_MISSING_FILE, name, NULL, "is not in the pack");
    if (!pack->container)
        return pt_file_reopen(file, source, pack->findings);
    *file = *source;
    bool ok = extract(pack, source, file);
    if (!ok)
        pt_file_close(file);
    return ok;
}

char *pt_load_side_as(const struct pt_pack *pack, const char *name, enum pt_code code, size_t *size)
{
    struct pt_file file;
    if (!pt_open_side(pack, name, &file))
        return NULL;
    struct pt_text text = {.findings = pack->findings};
    if (file.size <= MAX_SIDE_BYTES)
        pt_text_load(&text, &file, code);
    else
        pt_report(pack->findings, PT_LIMIT_EXCEEDED, name, NULL,
                  "has %" PRIu64 " bytes, and the limit is %" PRIu64, file.size, MAX_SIDE_BYTES);
    pt_file_close(&file);
    *size = text.size;
    return text.data;
}

cJSON *pt_parse_side(const struct pt_pack *pack, const char *name, enum pt_code code)
{
    struct pt_file file;
    if (!pt_has_side(pack, name) || !pt_open_side(pack, name, &file))
        return NULL;
    cJSON *root = pt_json_parse_file(&file, code, pack->findings);
    pt_file_close(&file);
    return root;
}

bool pt_load_config(const struct pt_pack *pack, struct pt_config *config)
{
    *config = (struct pt_config){0};
    if (pack->source_reader->load_config)
        return pack->source_reader->load_config(pack, config);
    if (!pt_has_side(pack, "config.json"))
        return true;
    struct pt_file file;
    bool ok = pt_open_side(pack, "config.json", &file) && pt_config_parse(config, &file, pack->findings);
    pt_file_close(&file);
    return ok;
}

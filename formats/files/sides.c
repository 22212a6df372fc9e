#include "formats/files/sides.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/spool.h"
#include "base/text_file.h"
#include "formats/rows/walk.h"

#define MAX_SIDE_BYTES (1024 * PT_MIB)
#define MAX_HELD_BYTES (8 * PT_MIB)

static bool refuse_size(const struct pt_file *file, struct pt_findings *findings)
{
    return pt_fail(findings, PT_LIMIT_EXCEEDED, file->name, NULL,
                   "has %" PRIu64 " bytes, and the limit is %" PRIu64, file->size, MAX_SIDE_BYTES);
}

static struct pt_overlay *add_layer(struct pt_pack *copy, const char *name, struct pt_arena *arena)
{
    struct pt_overlay *layer = pt_arena_alloc(arena, 1, sizeof *layer);
    if (layer) {
        *layer = (struct pt_overlay){copy->overlay, .file = {name, .fd = -1}};
        copy->overlay = layer;
    }
    return layer;
}

bool pt_overlay_file(struct pt_pack *copy, const struct pt_file *file, struct pt_arena *arena)
{
    if (file->size > MAX_SIDE_BYTES)
        return refuse_size(file, copy->findings);
    uint8_t *held = pt_arena_alloc(arena, file->size + 1, 1);
    bool is_read = held && pt_file_read(file, 0, held, file->size, copy->findings);
    struct pt_overlay *layer = is_read ? add_layer(copy, file->name, arena) : NULL;
    if (layer)
        layer->file = (struct pt_file){file->name, file->size, .fd = -1, .held = held};
    return layer != NULL;
}

bool pt_overlay_side(struct pt_pack *copy, const char *name, const void *bytes, size_t size,
                     struct pt_arena *arena)
{
    return pt_overlay_file(copy, &(struct pt_file){name, size, .fd = -1, .held = (uint8_t *)bytes}, arena);
}

bool pt_hide_side(struct pt_pack *copy, const char *name, const struct pt_reason *why, struct pt_arena *arena)
{
    struct pt_overlay *layer = add_layer(copy, name, arena);
    if (layer)
        layer->why_hidden = why;
    return layer != NULL;
}

const struct pt_reason *pt_why_hidden(const struct pt_pack *pack, const char *name)
{
    const struct pt_reason *why = NULL;
    for (const struct pt_overlay *layer = pack->overlay; layer; layer = layer->next)
        why = layer->why_hidden && pt_equal(layer->file.name, name) ? layer->why_hidden : why;
    return why;
}

static const struct pt_overlay *find_layer(const struct pt_pack *pack, const char *name)
{
    const struct pt_overlay *layer = pack->overlay;
    while (layer && !pt_equal(layer->file.name, name))
        layer = layer->next;
    return layer;
}

bool pt_is_overlaid(const struct pt_pack *pack, const char *name)
{
    const struct pt_overlay *layer = find_layer(pack, name);
    return layer && layer->file.held;
}

static const struct pt_file *find_side(const struct pt_pack *pack, const char *name)
{
    const struct pt_overlay *layer = find_layer(pack, name);
    return !layer ? pt_file_map_find(pt_source_map(pack), name) : layer->file.held ? &layer->file : NULL;
}

static int compare_files(const void *a, const void *b)
{
    return strcmp((*(const struct pt_file *const *)a)->name, (*(const struct pt_file *const *)b)->name);
}

const struct pt_file *const *pt_list_sides(const struct pt_pack *pack, struct pt_arena *arena)
{
    const struct pt_file_map *map = pt_source_map(pack);
    const bool *companions = pt_find_companions(pack, arena);
    size_t most = map->files.count;
    for (const struct pt_overlay *layer = pack->overlay; layer; layer = layer->next)
        most++;
    const struct pt_file **sides =
        companions ? pt_arena_alloc(arena, most + 1, sizeof(const struct pt_file *)) : NULL;
    size_t count = 0;
    for (size_t i = 0; sides && i < map->files.count; i++) {
        if (companions[i] && !find_layer(pack, map->files.items[i].name))
            sides[count++] = &map->files.items[i];
    }
    for (const struct pt_overlay *layer = pack->overlay; sides && layer; layer = layer->next) {
        if (find_side(pack, layer->file.name) == &layer->file)
            sides[count++] = &layer->file;
    }
    if (pack->overlay)
        pt_sort(sides, count, sizeof(const struct pt_file *), compare_files);
    return sides;
}

const char *pt_side_of_kind(const struct pt_pack *pack, enum pt_companion kind)
{
    const struct pt_file_map *map = pt_source_map(pack);
    for (size_t i = 0; i < map->files.count; i++) {
        if (!strchr(map->files.items[i].name, '/') && pt_companion_kind(map->files.items[i].name) == kind)
            return map->files.items[i].name;
    }
    return NULL;
}

bool pt_has_side(const struct pt_pack *pack, const char *name)
{
    return find_side(pack, name) != NULL;
}

bool pt_copy_side(const struct pt_pack *pack, const struct pt_run *run, const struct pt_file *source,
                  const struct pt_sink *sink)
{
    if (pack->reader->copy_source_file && !source->held)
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
    const struct pt_file *source = find_side(pack, name);
    *file = (struct pt_file){.fd = -1};
    if (!source)
        return pt_fail(pack->findings, PT_MISSING_FILE, name, NULL, "is not in the pack");
    bool is_overlaid = pt_is_overlaid(pack, name);
    if (!pack->container && !is_overlaid)
        return pt_file_reopen(file, source, pack->findings);
    *file = *source;
    bool ok = is_overlaid || extract(pack, source, file);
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
        refuse_size(&file, pack->findings);
    pt_file_close(&file);
    *size = text.size;
    return text.data;
}

static size_t max_values_of_side(const struct pt_pack *pack, const char *name)
{
    /* Release 0.1.0 imported configs of this size, and its containers must still open. */
    enum { MAX_STORED_CONFIG_VALUES = 16000000 };
    if (pt_is_of_tokenizer(pt_companion_kind(name)))
        return PT_JSON_MAX_VALUES;
    return pack->container ? MAX_STORED_CONFIG_VALUES : PT_MAX_CONFIG_VALUES;
}

cJSON *pt_parse_side(const struct pt_pack *pack, const char *name, enum pt_code code)
{
    struct pt_file file;
    if (!pt_has_side(pack, name) || !pt_open_side(pack, name, &file))
        return NULL;
    cJSON *root = pt_json_parse_file_within(&file, max_values_of_side(pack, name), code, pack->findings);
    pt_file_close(&file);
    return root;
}

cJSON *pt_peek_at_side(const struct pt_pack *pack, const char *name)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack view = *pack;
    view.findings = &quiet;
    cJSON *root = pt_parse_side(&view, name, PT_BAD_SIDE_FILE);
    pt_pass_on_machine_faults(&quiet, pack->findings);
    pt_findings_free(&quiet);
    return root;
}

void pt_unify_line_ends(char *text)
{
    char *out = text;
    for (; *text; text++) {
        if (*text != '\r' || text[1] != '\n')
            *out++ = (char)(*text == '\r' ? '\n' : *text);
    }
    *out = '\0';
}

bool pt_load_config(const struct pt_pack *pack, struct pt_config *config)
{
    *config = (struct pt_config){0};
    if (pack->source_reader->load_config)
        return pack->source_reader->load_config(pack, config);
    if (!pt_has_side(pack, "config.json"))
        return true;
    config->file = "config.json";
    config->root = pt_parse_side(pack, config->file, PT_BAD_CONFIG);
    return config->root && pt_config_index(config, config->root, NULL, pack->findings);
}

#include "cli/batch/resume.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/output_steps.h"
#include "formats/container/residue.h"
#include "formats/formats.h"
#include "geometry/family.h"

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

static void chain(struct pt_digest *digest, const void *bytes, size_t size)
{
    struct pt_digest pair[] = {*digest, pt_hash(bytes, size)};
    *digest = pt_hash(pair, sizeof pair);
}

/* Not the device, whose number differs between the machines that share a disk. */
static void add_to_stamp(struct pt_stamp *stamp, const char *name, const struct stat *status)
{
    int64_t numbers[] = {status->st_size,         (int64_t)status->st_ino, status->st_mtim.tv_sec,
                         status->st_mtim.tv_nsec, status->st_ctim.tv_sec,  status->st_ctim.tv_nsec};
    chain(&stamp->digest, name, strlen(name));
    chain(&stamp->digest, numbers, sizeof numbers);
    if (is_before(stamp->newest, status->st_ctim))
        stamp->newest = status->st_ctim;
}

bool pt_stamp_pack(const struct pt_pack *pack, struct pt_stamp *stamp)
{
    *stamp = (struct pt_stamp){0};
    for (size_t i = 0; i < pack->map.files.count; i++) {
        const struct pt_file *file = &pack->map.files.items[i];
        struct stat status;
        if (!pt_file_examine(file, &status, pack->findings))
            return false;
        add_to_stamp(stamp, file->name, &status);
        chain(&stamp->digest, &file->start, sizeof file->start); /* an archive may hold several packs */
    }
    return true;
}

struct pt_digest pt_stamp_origin(const struct pt_pack *pack)
{
    struct pt_digest digest = {0};
    for (size_t i = 0; pack->origin && !pack->origin->skipped && i < pack->map.files.count; i++) {
        const struct pt_origin_record *record = &pack->origin->records[i];
        const char *id = record->kind ? record->id : "";
        chain(&digest, id, strlen(id));
    }
    return digest;
}

bool pt_stamp_outputs(const char *folder, const struct pt_record *record, struct pt_stamp *stamp,
                      struct pt_arena *arena)
{
    *stamp = (struct pt_stamp){0};
    for (size_t i = 0; i < record->files.count; i++) {
        const char *path = pt_output_join(folder, record->files.items[i].name, arena);
        struct stat status;
        if (!path || stat(path, &status) != 0)
            return false;
        add_to_stamp(stamp, record->files.items[i].name, &status);
    }
    return true;
}

bool pt_stamp_holds(const struct pt_stamp *stamp, struct pt_digest recorded, struct timespec written)
{
    return pt_digest_equal(stamp->digest, recorded) && is_before(stamp->newest, written);
}

/* A Hub cache entry's next revision is the same source. */
static struct pt_digest digest_place(const char *place)
{
    const char *entry = strstr(place, "models--");
    const char *snapshot = entry ? strstr(entry, "/snapshots/") : NULL;
    const char *rest = snapshot ? strchr(snapshot + strlen("/snapshots/"), '/') : NULL;
    const char *end = strrchr(place, '/') + 1;
    /* So is a model that has gained or lost shards. */
    const char *parts = strstr(end, "-*-of-");
    const struct pt_writer *one_file = pt_writer_by_file_name(end);
    if (one_file)
        end = parts ? parts : end + strlen(end) - strlen(one_file->extension);
    else if (!pt_after_prefix(end, "model.safetensors") && !pt_after_prefix(end, "model-*"))
        end += strlen(end);
    const char *start = rest ? rest + 1 : place;
    struct pt_digest digest = pt_hash(place, (size_t)((rest ? snapshot + 1 : place) - place));
    pt_digest_add(&digest, pt_hash(start, (size_t)(end - start)));
    chain(&digest, &(bool){one_file != NULL}, sizeof(bool));
    return digest;
}

/* The way from `folder` to `place`, which stays the same when both move together. */
static const char *relative_path(const char *folder, const char *place, struct pt_arena *arena)
{
    size_t common = 0;
    for (size_t i = 0; place[i] && (i == 0 || folder[i - 1]); i++) {
        if (place[i] == '/' && (folder[i] == '/' || folder[i] == '\0'))
            common = i;
        if (place[i] != folder[i])
            break;
    }
    size_t ups = 0;
    for (const char *at = folder + common; *at; at++)
        ups += *at == '/';
    return pt_arena_format(arena, "%zu%s", ups, place + common);
}

bool pt_record_source(struct pt_record *record, const char *place, const char *folder, struct pt_arena *arena)
{
    const char *relative = relative_path(folder, place, arena);
    if (!relative)
        return false;
    record->source = place;
    record->relative_place = digest_place(relative);
    record->absolute_place = digest_place(place);
    return true;
}

/* A GGUF file that was split or merged is gone under its old name. If that is still there, they are two. */
static bool has_other_form(const char *earlier, const char *place, struct pt_arena *arena)
{
    const char *name = strrchr(earlier, '/');
    if (!name || !pt_writer_by_file_name(name) || pt_equal(name, strrchr(place, '/')))
        return false;
    const char *parts = strstr(name, "-*-of-");
    const char *first =
        parts ? pt_arena_format(arena, "%.*s-00001%s", (int)(parts - earlier), earlier, parts + strlen("-*"))
              : earlier;
    struct stat status;
    return !first || lstat(first, &status) == 0;
}

bool pt_is_same_source(const struct pt_record *earlier, const struct pt_record *record,
                       struct pt_arena *arena)
{
    return (pt_digest_equal(earlier->relative_place, record->relative_place) ||
            pt_digest_equal(earlier->absolute_place, record->absolute_place)) &&
           !has_other_form(earlier->source, record->source, arena);
}

/* A source and its container give the same pages, but not in the same runs. */
static bool add_pages(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += PT_PAGE_BYTES)
        pt_digest_add(context, pt_leaf_sum(bytes + at, PT_MIN(size - at, (size_t)PT_PAGE_BYTES),
                                           (offset + at) / PT_PAGE_BYTES));
    return true;
}

bool pt_digest_rest(const struct pt_pack *pack, const struct pt_run *run, struct pt_digest *rest)
{
    const struct pt_file_map *map = pt_source_map(pack);
    *rest = (struct pt_digest){0};
    for (size_t i = 0; i < map->files.count; i++) {
        const struct pt_file *file = &map->files.items[i];
        chain(rest, file->name, strlen(file->name));
        chain(rest, &file->size, sizeof file->size);
    }
    pt_range_list residue = {0};
    bool ok = pt_file_map_residue(map, &residue, PT_BAD_OFFSET, pack->findings) &&
              pt_residue_read(pack, &residue, run, add_pages, rest);
    free(residue.items);
    return ok;
}

bool pt_digest_output(const char *path, const struct pt_run *run, struct pt_digest *digest,
                      struct pt_findings *findings)
{
    const uint64_t step = 16 * PT_MIB;
    struct pt_file file;
    bool ok = pt_open_named_file(&file, path, findings);
    *digest = (struct pt_digest){0};
    chain(digest, &file.size, sizeof file.size);
    for (uint64_t at = 0; ok && at < file.size; at += step) {
        struct pt_digest sum = {0};
        ok = (at == 0 || pt_run_progress(run, at, file.size, findings)) &&
             pt_file_leaf_sum(&file, at, PT_MIN(file.size - at, step), &sum, findings);
        chain(digest, &sum, sizeof sum);
    }
    pt_file_close(&file);
    return ok;
}

static const char *supplied_text(const struct pt_pack *pack)
{
    const struct pt_family *family = pt_applied_family(pack);
    return family && family->is_supplied ? family->sources->text : "";
}

static bool have_same_rules(const struct pt_pack *a, const struct pt_pack *b)
{
    return a->family_rules == b->family_rules && a->rules_waived == b->rules_waived &&
           pt_equal(supplied_text(a), supplied_text(b));
}

bool pt_identify_container(const char *path, const struct pt_pack *source, const struct pt_run *run,
                           struct pt_identity *identity, uint64_t *bytes)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    /* Its digests find any damage. The values were compared when it was written. */
    struct pt_run plain = {.threads = run->threads,
                           .decoders = run->decoders,
                           .progress = run->progress,
                           .progress_context = run->progress_context};
    struct pt_findings quiet;
    pt_findings_init(&quiet, &(struct pt_policy){.purpose = PT_PURPOSE_RESTORE});
    struct pt_pack pack;
    struct pt_proof proof = {0};
    struct pt_digest rest = {0};
    bool ok = pt_open_pack(&pack, path, (struct pt_open_options){.no_origin = true, .is_container = true},
                           &quiet) &&
              pack.container && (!source || have_same_rules(&pack, source)) &&
              pt_digest_rest(&pack, &plain, &rest) && pt_verify_pack(&pack, &plain, NULL, &proof);
    if (ok) {
        *identity =
            (struct pt_identity){proof.content_id, proof.side_digest, rest, pack.container->patches.size > 0};
        *bytes = pt_file_map_bytes(&pack.map);
    }
    pt_proof_free(&proof);
    pt_pack_free(&pack);
    pt_findings_free(&quiet);
    return ok;
}

bool pt_is_as_recorded(const char *path, const struct pt_record *record, size_t index,
                       const struct pt_run *run, struct pt_findings *findings)
{
    struct pt_digest digest = record->files.items[index].digest;
    if (!pt_digest_equal(digest, (struct pt_digest){0})) {
        struct pt_digest found;
        return pt_digest_output(path, run, &found, findings) && pt_digest_equal(found, digest);
    }
    struct pt_identity found;
    uint64_t bytes = 0;
    return pt_identify_container(path, NULL, run, &found, &bytes) &&
           pt_digest_equal(found.content_id, record->identity.content_id) &&
           pt_digest_equal(found.rest, record->identity.rest);
}

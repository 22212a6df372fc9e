#include "pipeline/prove/origin_check.h"

#include <zlib.h>

#include "base/hub/repository.h"
#include "formats/files/companions.h"
#include "formats/files/format.h"
#include "pipeline/open/file_digest.h"
#include "pipeline/open/git_clone.h"
#include "pipeline/prove/checksums.h"

/* The digests of one file, as its window feeds them. */
struct hashes {
    bool is_recorded, has_crc;
    struct pt_sha sha;
    uLong crc;
    struct pt_checksummer ranges;
};

static void add_to_hashes(void *context, const uint8_t *bytes, size_t size)
{
    struct hashes *hashes = context;
    if (hashes->is_recorded)
        pt_sha_add(&hashes->sha, bytes, size);
    if (hashes->has_crc)
        hashes->crc = crc32_z(hashes->crc, bytes, size);
    pt_add_to_checksums(&hashes->ranges, bytes, size);
}

/* Git's index does not say whether it has the id of a pointer or of the content, so a file that is not in LFS
 * is read again. */
static bool find_blob_id(const struct pt_pack *pack, const struct pt_run *run, size_t index,
                         struct pt_sha_text *id)
{
    return pt_digest_file(&pack->map.files.items[index], (struct pt_digest_request){true, .run = run}, id,
                          pack->findings);
}

/* A config, a tokenizer or an index: people edit those, and Git changes their line ends. */
static bool is_text(const struct pt_pack *pack, size_t index)
{
    const char *name = pack->map.files.items[index].name;
    struct pt_arena arena = {.findings = pack->findings};
    const bool *companions = pack->container ? NULL : pt_find_companions(pack, &arena);
    enum pt_companion kind = pt_companion_kind(name);
    bool is = companions && companions[index] &&
              (pt_is_side_name(name) || pt_ends_with(name, ".json") || kind == PT_COMPANION_PAPER ||
               kind == PT_COMPANION_CODE || pt_is_of_tokenizer(kind));
    pt_arena_free(&arena);
    return is || (pack->reader->is_index && pack->reader->is_index(name));
}

static bool compare_with_record(const struct pt_origin_check *check, const struct pt_run *run, size_t index,
                                struct pt_sha_text id)
{
    const struct pt_pack *pack = check->pack;
    const struct pt_origin_record *record = &pack->origin->records[index];
    struct pt_file_origin *found = &check->files[index];
    *(record->kind == PT_RECORD_BLOB_ID ? &found->blob_id : &found->sha256) = id;
    if (record->kind == PT_RECORD_GIT_ENTRY) {
        if (!pt_lfs_pointer_id(found->sha256.text, pack->map.files.items[index].size, &id, pack->findings) ||
            (!pt_equal(id.text, record->id) && !find_blob_id(pack, run, index, &found->blob_id)))
            return false;
        id = *found->blob_id.text ? found->blob_id : id;
    }
    found->status = strstr(record->id, id.text) ? PT_FILE_MATCHED
                    : record->kind != PT_RECORD_SHA256 && !pack->on_hub && is_text(pack, index)
                        ? PT_FILE_CHANGED
                        : PT_FILE_MISMATCH;
    return true;
}

static bool is_cut(const struct pt_findings *findings, const char *name)
{
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->code == PT_TRUNCATED && finding->file && pt_equal(finding->file, name))
            return true;
    }
    return false;
}

static void report_mismatches(const struct pt_origin_check *check)
{
    const struct pt_pack *pack = check->pack;
    for (size_t i = 0; i < pack->map.files.count; i++) {
        const struct pt_file_origin *found = &check->files[i];
        const struct pt_origin_record *record = &pack->origin->records[i];
        const char *name = pack->map.files.items[i].name;
        const char *repository = pack->origin->repository;
        const char *keeper = repository ? repository : pt_keeper_text(record->keeper);
        const char *since = repository              ? "; it is damaged, edited, or of another revision"
                            : record->written_since ? "; the file was written or copied after the download"
                                                    : "";
        if (found->status < PT_FILE_CHANGED || is_cut(pack->findings, name))
            continue;
        if (pack->on_hub)
            pt_report_other_digest(&pack->map.files.items[i],
                                   *found->sha256.text ? found->sha256.text : found->blob_id.text,
                                   pack->findings);
        else if (found->status == PT_FILE_CHANGED &&
                 pt_differs_in_line_ends(&pack->map.files.items[i], record->id, pack->findings))
            pt_report_advised(pack->findings, PT_CHANGED_SIDE_FILE,
                              "Git on Windows writes CRLF unless core.autocrlf is false. Few loaders mind.",
                              name, NULL,
                              "is not the file that %s recorded, but differs only in its line ends", keeper);
        else if (found->status == PT_FILE_CHANGED)
            pt_report(pack->findings, PT_CHANGED_SIDE_FILE, name, NULL, "is not the file that %s recorded%s",
                      keeper, since);
        else if (record->kind == PT_RECORD_GIT_ENTRY)
            pt_report(pack->findings, PT_ORIGIN_MISMATCH, name, NULL,
                      "has the SHA-256 %s, which is not that of the file that %s recorded as %s",
                      found->sha256.text, keeper, record->id);
        else
            pt_report(pack->findings, PT_ORIGIN_MISMATCH, name, NULL, "has the %s %s, but %s recorded %s%s",
                      *found->sha256.text ? "SHA-256" : "Git id",
                      *found->sha256.text ? found->sha256.text : found->blob_id.text, keeper, record->id,
                      since);
    }
}

static bool walk_and_hash(const struct pt_origin_check *check, const struct pt_run *run, struct pt_walk walk,
                          struct hashes *hashes)
{
    const struct pt_pack *pack = check->pack;
    for (size_t i = 0; i < pack->map.files.count; i++) {
        const struct pt_file *file = &pack->map.files.items[i];
        enum pt_record_kind kind = pack->origin->records[i].kind;
        check->files[i].status = pack->origin->skipped ? PT_FILE_SKIPPED : PT_FILE_NO_RECORD;
        hashes[i] = (struct hashes){kind != PT_RECORD_NONE, .has_crc = file->crc.known && walk.visit};
        if (kind)
            hashes[i].sha = kind == PT_RECORD_BLOB_ID ? pt_blob_id_begin(file->size) : pt_sha256_begin();
        if (walk.visit)
            hashes[i].ranges = pt_begin_checksums(pack, i);
        if (kind || hashes[i].has_crc || hashes[i].ranges.next)
            walk.windows[i] = (struct pt_window){file, pack->findings, add_to_hashes, .context = &hashes[i]};
    }
    bool ok = pt_walk(pack, run, walk);
    if (ok && walk.visit)
        pt_report_checksums(pack);
    for (size_t i = 0; i < pack->map.files.count; i++) {
        struct pt_sha_text id;
        if (hashes[i].is_recorded)
            ok = pt_sha_finish(&hashes[i].sha, &id, pack->findings) && ok &&
                 compare_with_record(check, run, i, id);
        /* pt_file_check_unchanged() reports one that differs, and need not read the others. */
        struct pt_crc *crc = &pack->map.files.items[i].crc;
        crc->is_confirmed = ok && hashes[i].has_crc && hashes[i].crc == crc->value;
    }
    return ok;
}

bool pt_walk_with_origin_check(struct pt_origin_check *check, const struct pt_pack *pack,
                               const struct pt_run *run, struct pt_walk walk)
{
    if (!pack->origin)
        return pt_walk(pack, run, walk) && (!walk.visit || pt_read_checksums(pack, run, NULL));
    size_t count = pack->map.files.count;
    *check = (struct pt_origin_check){pack, pt_alloc(pack->findings, count, sizeof *check->files)};
    struct hashes *hashes = check->files ? pt_alloc(pack->findings, count, sizeof *hashes) : NULL;
    walk.windows = hashes ? pt_alloc(pack->findings, count, sizeof *walk.windows) : NULL;
    bool ok = walk.windows && walk_and_hash(check, run, walk, hashes);
    if (ok)
        report_mismatches(check);
    free(walk.windows);
    free(hashes);
    return ok;
}

enum pt_vouching pt_origin_vouches(const void *context, const char *file)
{
    const struct pt_origin_check *check = context;
    if (!check->files)
        return PT_NOT_VOUCHED;
    size_t first = 0;
    size_t end = 0;
    pt_files_at_issue(check->pack, file, &first, &end);
    bool matched = first < end;
    for (size_t i = first; i < end; i++)
        matched &= check->files[i].status == PT_FILE_MATCHED;
    return matched ? PT_VOUCHED : PT_NOT_VOUCHED;
}

enum pt_origin_status pt_origin_verdict(const struct pt_origin_check *check)
{
    enum pt_origin_status verdict = PT_FILE_MATCHED;
    for (size_t i = 0; i < check->pack->map.files.count; i++) {
        enum pt_origin_status status = check->files[i].status;
        if (status > verdict && (status == PT_FILE_MISMATCH || !is_text(check->pack, i)))
            verdict = status;
    }
    return verdict;
}

const char *pt_origin_status_name(enum pt_origin_status status)
{
    static const char *const names[] = {"matched", "no-record", "skipped", "changed", "mismatch"};
    return names[status];
}

#include "pipeline/prove/origin_check.h"

#include "formats/files/companions.h"
#include "formats/formats.h"
#include "pipeline/open/git_clone.h"

enum { BUFFER_BYTES = 65536 };

#define FORCE_DOWNLOAD \
    "Run `hf download` with --force-download: a deleted link would only be made again, to the same blob. " \
    "If you changed it on purpose, add --no-origin."

/* `sha` is finished in any case. */
static bool hash_file(const struct pt_file *file, struct pt_sha sha, struct pt_sha_text *digest,
                      struct pt_walk *walk, struct pt_findings *findings)
{
    /* Aligned, since the kernel's copy from a page to a place 16 bytes into one is several times slower on
     * some processors. */
    _Alignas(64) uint8_t buffer[BUFFER_BYTES];
    bool ok = true;
    for (uint64_t at = 0; ok && at < file->size; at += sizeof buffer) {
        size_t size = PT_MIN(file->size - at, sizeof buffer);
        ok = pt_file_read(file, at, buffer, size, findings) && pt_walk_advance(walk, size);
        if (ok)
            pt_sha_add(&sha, buffer, size);
    }
    return pt_sha_finish(&sha, digest, findings) && ok;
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

static bool check_file(void *context, size_t index, struct pt_walk *walk)
{
    const struct pt_origin_check *check = context;
    struct pt_findings *findings = check->pack->findings;
    const struct pt_file *file = &check->pack->map.files.items[index];
    const struct pt_origin_record *record = &check->pack->origin->records[index];
    struct pt_file_origin *found = &check->files[index];
    if (!record->kind)
        return true;
    if (record->kind != PT_RECORD_BLOB_ID &&
        !hash_file(file, pt_sha256_begin(), &found->sha256, walk, findings))
        return false;
    struct pt_sha_text id = found->sha256;
    if (record->kind == PT_RECORD_GIT_ENTRY &&
        !pt_lfs_pointer_id(found->sha256.text, file->size, &id, findings))
        return false;
    if (record->kind != PT_RECORD_SHA256 && !pt_equal(id.text, record->id)) {
        if (!hash_file(file, pt_blob_id_begin(file->size), &found->blob_id, walk, findings))
            return false;
        id = found->blob_id;
    }
    found->status = strstr(record->id, id.text)                                       ? PT_FILE_MATCHED
                    : record->kind != PT_RECORD_SHA256 && is_text(check->pack, index) ? PT_FILE_CHANGED
                                                                                      : PT_FILE_MISMATCH;
    return true;
}

bool pt_origin_check_begin(struct pt_origin_check *check, const struct pt_pack *pack,
                           struct pt_errands *errands)
{
    size_t count = pack->map.files.count;
    *check = (struct pt_origin_check){pack, pt_alloc(pack->findings, count, sizeof *check->files)};
    *errands = (struct pt_errands){count, 0, check_file, check};
    for (size_t i = 0; check->files && i < count; i++) {
        check->files[i].status = pack->origin->skipped ? PT_FILE_SKIPPED : PT_FILE_NO_RECORD;
        errands->bytes += pack->origin->records[i].kind ? pack->map.files.items[i].size : 0;
    }
    return check->files != NULL;
}

static bool is_cut(const struct pt_findings *findings, const char *name)
{
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->code == PT_TRUNCATED && finding->file && pt_equal(finding->file, name))
            return true;
    }
    return false;
}

void pt_origin_check_conclude(const struct pt_origin_check *check)
{
    const struct pt_pack *pack = check->pack;
    for (size_t i = 0; i < pack->map.files.count; i++) {
        const struct pt_file_origin *found = &check->files[i];
        const struct pt_origin_record *record = &pack->origin->records[i];
        const char *name = pack->map.files.items[i].name;
        const char *keeper = pt_keeper_text(record->keeper);
        const char *since =
            record->written_since ? "; the file was written or copied after the download" : "";
        if (found->status < PT_FILE_CHANGED || is_cut(pack->findings, name))
            continue;
        if (found->status == PT_FILE_CHANGED)
            pt_report(pack->findings, PT_CHANGED_SIDE_FILE, name, NULL, "is not the file that %s recorded%s",
                      keeper, since);
        else if (record->kind == PT_RECORD_GIT_ENTRY)
            pt_report(pack->findings, PT_ORIGIN_MISMATCH, name, NULL,
                      "has the SHA-256 %s, which is not that of the file that %s recorded as %s",
                      found->sha256.text, keeper, record->id);
        else
            pt_report_advised(
                pack->findings, PT_ORIGIN_MISMATCH,
                record->keeper == PT_KEEPER_HUB_CACHE ? FORCE_DOWNLOAD : NULL, name, NULL,
                "has the %s %s, but %s recorded %s%s", *found->sha256.text ? "SHA-256" : "Git id",
                *found->sha256.text ? found->sha256.text : found->blob_id.text, keeper, record->id, since);
    }
}

bool pt_origin_check_alone(struct pt_origin_check *check, const struct pt_pack *pack,
                           const struct pt_run *run)
{
    struct pt_run with_errands = *run;
    bool ok = pt_origin_check_begin(check, pack, &with_errands.errands) &&
              pt_walk(pack, NULL, 0, &with_errands, NULL, NULL);
    if (ok)
        pt_origin_check_conclude(check);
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

#include "base/archive/members.h"

#include <archive_entry.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>

#include "base/archive/stream.h"
#include "base/archive/zip_record.h"
#include "base/bytes.h"
#include "base/text.h"

enum { MAX_MEMBERS = 100000 };
#define MAX_NAME_BYTES (16 * PT_MIB)
/* tar pads its end to a whole record, of 10 KiB unless it is told otherwise. */
#define MAX_TAR_PADDING (4 * PT_MIB)
/* A stored member up to this size has its CRC checked at once, so that a damaged config is never parsed. */
#define SMALL_MEMBER PT_MIB

struct scan {
    const struct pt_file *file;
    const struct pt_archive_kind *kind;
    pt_member_list *members;
    struct pt_spool *spool;
    struct pt_arena *arena;
    struct pt_findings *findings;
    struct pt_archive_stream stream;
    struct archive *reader;
    size_t index;                     /* of the member at hand */
    uint64_t name_bytes, spool_bytes; /* of all that are listed */
    size_t spooled_count;
};

static bool explain(struct scan *scan)
{
    return pt_archive_explain(&scan->stream, scan->reader,
                              scan->stream.ended && scan->kind->form != PT_ARCHIVE_ZIP);
}

static bool count_name(struct scan *scan, const char *name)
{
    if (!name)
        return pt_fail(scan->findings, PT_UNSUPPORTED_ARCHIVE, scan->file->name, NULL,
                       "has a member whose name cannot be decoded");
    size_t length = strlen(name);
    scan->name_bytes += length;
    if (length >= PATH_MAX)
        return pt_fail(scan->findings, PT_LIMIT_EXCEEDED, scan->file->name, NULL,
                       "has a name of %zu bytes, and the limit is %d", length, PATH_MAX - 1);
    return scan->name_bytes <= MAX_NAME_BYTES ||
           pt_fail(scan->findings, PT_LIMIT_EXCEEDED, scan->file->name, NULL,
                   "has more than %" PRIu64 " bytes of names, which is the limit", MAX_NAME_BYTES);
}

/* Without its empty and "." parts. */
static const char *clean_name(struct scan *scan, const char *name, bool is_folder)
{
    char *clean = count_name(scan, name) ? pt_arena_alloc(scan->arena, strlen(name) + 2, 1) : NULL;
    if (!clean)
        return NULL;
    char *end = clean;
    bool escapes = name[0] == '/';
    for (const char *part = name; *part;) {
        size_t length = strcspn(part, "/");
        escapes |= length == 2 && memcmp(part, "..", 2) == 0;
        if (length > 1 || (length == 1 && *part != '.')) {
            end = mempcpy(end, part, length);
            *end++ = '/';
        }
        part += length + (part[length] == '/');
    }
    if (escapes || (end == clean && !is_folder)) {
        pt_report(scan->findings, PT_UNSAFE_PATH, scan->file->name, NULL,
                  "names \"%s\", which is no path inside the archive", name);
        return NULL;
    }
    if (!is_folder)
        end[-1] = '\0';
    return clean;
}

static bool describe(struct scan *scan, struct archive_entry *entry, struct pt_member *member)
{
    mode_t type = archive_entry_filetype(entry);
    member->type = archive_entry_hardlink(entry) ? PT_MEMBER_HARD_LINK
                   : type == AE_IFREG            ? PT_MEMBER_FILE
                   : type == AE_IFDIR            ? PT_MEMBER_FOLDER
                   : type == AE_IFLNK            ? PT_MEMBER_LINK
                                                 : PT_MEMBER_OTHER;
    member->modified = (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    member->size = member->type == PT_MEMBER_FILE ? (uint64_t)archive_entry_size(entry) : 0;
    member->name = clean_name(scan, archive_entry_pathname(entry), member->type == PT_MEMBER_FOLDER);
    if (!member->name)
        return false;
    if (member->type == PT_MEMBER_HARD_LINK)
        member->target = clean_name(scan, archive_entry_hardlink(entry), false);
    else if (member->type != PT_MEMBER_LINK)
        return true;
    else if (count_name(scan, archive_entry_symlink(entry)))
        member->target = pt_arena_string(scan->arena, archive_entry_symlink(entry));
    return member->target != NULL;
}

static bool spool_member(struct scan *scan, struct pt_member *member)
{
    member->start = scan->spool->size;
    if (!pt_spool_grow(scan->spool, member->size, scan->arena))
        return false;
    for (;;) {
        const void *block = NULL;
        size_t size = 0;
        la_int64_t offset = 0;
        int status = archive_read_data_block(scan->reader, &block, &size, &offset);
        if (status != ARCHIVE_OK) /* a wrong CRC is a mere warning */
            return status == ARCHIVE_EOF || explain(scan);
        if ((uint64_t)offset > member->size || size > member->size - (uint64_t)offset)
            return pt_archive_is_corrupt(&scan->stream, "the member is longer than its header says");
        if (!pt_all_zero(block, size) &&
            !pt_sink_write(&scan->spool->sink, member->start + (uint64_t)offset, block, size, scan->findings))
            return false;
    }
}

/* That the reader stands at a member's data is no promise of libarchive's, so each format confirms it. */
static bool place_in_tar(struct scan *scan, struct archive_entry *entry, struct pt_member *member)
{
    if (archive_read_data_skip(scan->reader) != ARCHIVE_OK)
        return explain(scan);
    uint64_t stored = (uint64_t)archive_filter_bytes(scan->reader, 0) - member->start;
    member->spooled =
        archive_entry_sparse_count(entry) > 0 || stored != pt_round_up(member->size, PT_TAR_BLOCK);
    return true;
}

static bool place_in_zip(struct scan *scan, struct pt_member *member)
{
    if (member->size == 0 && strstr(archive_format_name(scan->reader), "(lzma)")) {
        member->spooled = false; /* libarchive fails to expand it */
        return true;
    }
    if (!pt_zip_find_crc(scan->file, member->start, member->size, &member->crc, scan->findings))
        return false;
    member->spooled = !member->crc.known;
    if (member->spooled || member->size > SMALL_MEMBER)
        return true;
    struct pt_file part = *scan->file;
    pt_file_narrow(&part, member->name, member->start, member->size);
    part.crc = member->crc;
    member->crc.known = false;
    return pt_file_check_crc(&part, scan->findings);
}

static bool place(struct scan *scan, struct archive_entry *entry, struct pt_member *member)
{
    enum pt_archive_form form = scan->kind->form;
    member->start = (uint64_t)archive_filter_bytes(scan->reader, 0);
    member->spooled = true;
    if ((form == PT_ARCHIVE_TAR && !place_in_tar(scan, entry, member)) ||
        (form == PT_ARCHIVE_ZIP && !place_in_zip(scan, member)))
        return false;
    if (!member->spooled)
        return true;
    scan->spooled_count++;
    if (!pt_add(scan->spool_bytes, member->size, &scan->spool_bytes))
        scan->spool_bytes = UINT64_MAX;
    return pt_archive_check_expansion(scan->file, scan->spool_bytes, scan->findings) &&
           (!pt_archive_is_compressed(scan->kind) || spool_member(scan, member));
}

static bool list_member(struct scan *scan, struct archive_entry *entry)
{
    if (scan->members->count == MAX_MEMBERS)
        return pt_fail(scan->findings, PT_LIMIT_EXCEEDED, scan->file->name, NULL,
                       "has more than %d members, which is the limit", MAX_MEMBERS);
    struct pt_member *member = PT_APPEND(scan->members, scan->findings);
    if (!member || !describe(scan, entry, member))
        return false;
    scan->stream.member = member->name;
    if (archive_entry_is_encrypted(entry))
        return pt_archive_is_encrypted(&scan->stream);
    return member->type != PT_MEMBER_FILE || place(scan, entry, member);
}

static bool spool_if_marked(struct scan *scan, struct archive_entry *entry)
{
    (void)entry;
    if (scan->index >= scan->members->count)
        return pt_fail(scan->findings, PT_SOURCE_CHANGED, scan->file->name, NULL,
                       "changed while it was being read");
    struct pt_member *member = &scan->members->items[scan->index];
    scan->stream.member = member->name;
    return !member->spooled || spool_member(scan, member);
}

/* libarchive takes the end of its input, or any block of zeros, for a tar's end. Reading on also brings a
 * compressed stream to its checksum. */
static bool check_tar_end(struct scan *scan)
{
    struct pt_archive_stream *stream = &scan->stream;
    uint64_t end = (uint64_t)archive_filter_bytes(scan->reader, 0);
    uint64_t last_header = (uint64_t)archive_read_header_position(scan->reader);
    const void *block = NULL;
    while (stream->position - end <= MAX_TAR_PADDING && pt_archive_stream_next(stream, &block) > 0)
        continue;
    if (stream->zeros_from > end)
        return pt_archive_is_corrupt(stream, "more data follows a block of zeros, which marks a tar's end");
    if (stream->position - end > MAX_TAR_PADDING)
        return pt_archive_is_corrupt(stream, "it ends in megabytes of zeros, as an unfinished download does");
    return !stream->failed && (end > last_header || pt_archive_is_cut(stream));
}

static bool explain_no_format(struct scan *scan)
{
    if (scan->stream.failed || archive_errno(scan->reader) == ENOMEM)
        return explain(scan);
    if (scan->kind->form == PT_ARCHIVE_ZIP)
        return pt_archive_is_cut(&scan->stream); /* its directory comes last */
    if (scan->kind->form == PT_ARCHIVE_TAR)
        return scan->stream.ended ? pt_archive_is_cut(&scan->stream)
                                  : pt_archive_is_corrupt(&scan->stream, "its first header is damaged");
    /* Damage can look like this, and then soon shows. */
    const void *block = NULL;
    while (scan->stream.position <= MAX_TAR_PADDING && pt_archive_stream_next(&scan->stream, &block) > 0)
        continue;
    return !scan->stream.failed &&
           pt_fail(scan->findings, PT_UNSUPPORTED_ARCHIVE, scan->file->name, NULL,
                   "is compressed with %s, but what it holds is not a tar archive", scan->kind->name);
}

static bool open_reader(struct scan *scan)
{
    scan->reader = archive_read_new();
    bool is_zip = scan->kind->form == PT_ARCHIVE_ZIP;
    if (!scan->reader || (is_zip ? archive_read_support_format_zip_seekable(scan->reader)
                                 : archive_read_support_format_tar(scan->reader)) != ARCHIVE_OK) {
        pt_report_no_memory(scan->findings);
        return false;
    }
    return pt_archive_stream_attach(&scan->stream, scan->reader) == ARCHIVE_OK || explain_no_format(scan);
}

/* A name that does not convert is kept as it is. Any other warning is of something that was lost. */
static bool is_harmless(struct scan *scan, int status)
{
    const char *why = archive_error_string(scan->reader);
    return status == ARCHIVE_OK || (status == ARCHIVE_WARN && why && strstr(why, " be converted "));
}

static bool visit_members(struct scan *scan, bool (*visit)(struct scan *, struct archive_entry *))
{
    scan->reader = NULL;
    bool ok =
        pt_archive_stream_open(&scan->stream, scan->file, scan->kind, scan->findings) && open_reader(scan);
    for (scan->index = 0; ok; scan->index++) {
        struct archive_entry *entry = NULL;
        scan->stream.member = NULL;
        int status = archive_read_next_header(scan->reader, &entry);
        if (status == ARCHIVE_EOF)
            break;
        ok = is_harmless(scan, status) ? visit(scan, entry) : explain(scan);
    }
    ok = ok && !scan->stream.failed && (scan->kind->form == PT_ARCHIVE_ZIP || check_tar_end(scan));
    archive_read_free(scan->reader);
    pt_archive_stream_close(&scan->stream);
    return ok;
}

static bool has_member(const pt_member_list *members, const char *ending)
{
    for (size_t i = 0; i < members->count; i++) {
        const char *slash = strchr(members->items[i].name, '/');
        if (slash && pt_equal(slash, ending))
            return true;
    }
    return false;
}

/* Some formats of weights are zips. They are known before anything is inflated. */
static bool check_holds_files(const struct scan *scan)
{
    const pt_member_list *members = scan->members;
    size_t arrays = 0;
    while (arrays < members->count && pt_ends_with(members->items[arrays].name, ".npy"))
        arrays++;
    bool is_torch = has_member(members, "/data.pkl") &&
                    (has_member(members, "/version") || has_member(members, "/.data/version"));
    size_t of_first_torch = 0;
    for (size_t i = 0; i < members->count; i++)
        of_first_torch += pt_is_one_of(members->items[i].name, PT_PATTERNS("pickle", "storages", "tensors"));
    bool is_zip = scan->kind->form == PT_ARCHIVE_ZIP;
    if (is_zip && is_torch)
        return pt_fail_advised(
            scan->findings, PT_UNSUPPORTED_FORMAT, "Give it a name that ends with .pt.", scan->file->name,
            NULL, "is a PyTorch checkpoint that was zipped again, and no archive of a model's files");
    if (is_zip ? arrays == 0 || arrays < members->count : of_first_torch < 3)
        return true;
    return pt_fail(
        scan->findings, PT_UNSUPPORTED_FORMAT, scan->file->name, NULL, "is %s, which packtool does not read",
        is_zip ? "a zip of NumPy arrays (.npz)" : "a tar archive in the first format of torch.save");
}

/* A compressed tar is read once. Anything else is listed first, so that the limit and the free space are
 * checked before a byte is spooled. */
static bool scan_archive(struct scan *scan)
{
    if (pt_archive_is_compressed(scan->kind))
        return pt_spool_check_room(scan->spool, scan->file->size, scan->arena) &&
               visit_members(scan, list_member);
    return visit_members(scan, list_member) && check_holds_files(scan) &&
           (scan->spooled_count == 0 || (pt_spool_check_room(scan->spool, scan->spool_bytes, scan->arena) &&
                                         visit_members(scan, spool_if_marked)));
}

bool pt_read_members(const struct pt_file *file, const struct pt_archive_kind *kind, pt_member_list *members,
                     struct pt_spool *spool, struct pt_arena *arena)
{
    struct scan scan = {file, kind, members, spool, arena, .findings = arena->findings};
    /* libarchive converts names to the thread's locale, and composes them (NFC) on the way. Where it cannot,
     * it keeps a tar's bytes, which is what we want, and loses a zip's. */
    locale_t names = newlocale(LC_CTYPE_MASK, kind->form == PT_ARCHIVE_ZIP ? "C.UTF-8" : "C", (locale_t)0);
    locale_t before = uselocale(names);
    bool ok = scan_archive(&scan);
    uselocale(before);
    if (names)
        freelocale(names);
    return ok;
}

#include "base/archive/tree.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/archive/members.h"
#include "base/byte_source.h"
#include "base/text.h"

/* The limit on links is Linux's. A step is a part of the path, or of a link's target on the way. */
enum { MAX_LINKS = 40, MAX_STEPS = 256 };

struct pt_archive {
    atomic_uint holders;
    struct pt_arena arena;
    struct pt_file file, spool;
    pt_member_list members; /* sorted, so that a folder's are adjacent. It need not be one of them itself. */
};

static size_t first_from(const struct pt_archive *archive, const char *name)
{
    size_t low = 0;
    for (size_t high = archive->members.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(archive->members.items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct pt_member *find_member(const struct pt_archive *archive, const char *name)
{
    return pt_search(&name, archive->members.items, archive->members.count, sizeof(struct pt_member),
                     pt_compare_names);
}

static bool is_place(const struct pt_archive *archive, const char *place)
{
    size_t first = first_from(archive, place);
    return first < archive->members.count && pt_after_prefix(archive->members.items[first].name, place);
}

/* Where a path has led so far. */
struct walk {
    const struct pt_archive *archive;
    char place[PATH_MAX + 1];
    size_t length;
    const struct pt_member *member; /* NULL at a folder */
};

static bool step_up(struct walk *walk)
{
    if (walk->length == 0)
        return false;
    const char *slash = memrchr(walk->place, '/', walk->length - 1);
    walk->length = slash ? (size_t)(slash - walk->place) + 1 : 0;
    walk->place[walk->length] = '\0';
    return true;
}

static bool step(struct walk *walk, const char *part, size_t length)
{
    if (walk->member || walk->length + length >= PATH_MAX)
        return false;
    if (pt_is_dot_part(part, length))
        return length < 2 || step_up(walk);
    char *end = mempcpy(walk->place + walk->length, part, length);
    *end = '\0';
    walk->member = find_member(walk->archive, walk->place);
    if (walk->member) {
        walk->place[walk->length] = '\0';
        return true;
    }
    memcpy(end, "/", 2);
    walk->length += length + 1;
    return is_place(walk->archive, walk->place);
}

/* False if there is nothing there. A link at the path's end is followed only on request. */
static bool resolve(struct walk *walk, const struct pt_folder *folder, const char *name, bool follow)
{
    walk->archive = folder->archive;
    walk->length = (size_t)(stpcpy(walk->place, folder->place) - walk->place);
    walk->member = NULL;
    const char *rests[MAX_LINKS + 1] = {name}; /* what remains of the path, and of each link being followed */
    size_t depth = 1, links = 0;
    if (*name == '/' || *name == '\0')
        return false;
    for (size_t steps = 0; depth > 0; steps++) {
        const char *part = rests[depth - 1];
        size_t length = strcspn(part, "/");
        rests[depth - 1] += length + 1;
        depth -= part[length] == '\0';
        if (steps == MAX_STEPS || !step(walk, part, length))
            return false;
        if (walk->member && walk->member->type == PT_MEMBER_LINK && (follow || depth > 0)) {
            const char *target = walk->member->target;
            if (++links > MAX_LINKS || *target == '/' || *target == '\0')
                return false;
            rests[depth++] = target;
            walk->member = NULL;
        }
    }
    return true;
}

static const char *link_target(const struct pt_folder *folder, const char *name)
{
    struct walk walk;
    return resolve(&walk, folder, name, false) && walk.member ? walk.member->target : NULL;
}

static const char *read_link(const struct pt_folder *folder, const char *name, struct pt_arena *arena)
{
    const char *target = link_target(folder, name);
    return target ? pt_arena_string(arena, target) : NULL;
}

static struct pt_entry look(const struct pt_folder *folder, const char *name)
{
    struct pt_entry entry = {.name = name, .is_link = link_target(folder, name) != NULL};
    struct walk walk;
    if (!resolve(&walk, folder, name, true))
        return entry;
    entry.kind = !walk.member                          ? PT_ENTRY_FOLDER
                 : walk.member->type == PT_MEMBER_FILE ? PT_ENTRY_FILE
                                                       : PT_ENTRY_OTHER;
    entry.size = walk.member ? walk.member->size : 0;
    return entry;
}

static bool open_file(const struct pt_folder *folder, const char *name, struct pt_file *file,
                      struct pt_findings *findings)
{
    *file = (struct pt_file){.name = name, .fd = -1};
    struct walk walk;
    if (!resolve(&walk, folder, name, true)) {
        errno = ENOENT;
        return pt_fail_errno(findings, name, "open it");
    }
    const struct pt_member *member = walk.member;
    if (!member || member->type != PT_MEMBER_FILE)
        return pt_fail(findings, PT_NOT_A_PACK, name, NULL, "is not a regular file");
    const struct pt_archive *archive = folder->archive;
    if (!pt_file_reopen(file, member->spooled ? &archive->spool : &archive->file, findings))
        return false;
    pt_file_narrow(file, name, member->start, member->size);
    file->crc = member->crc;
    file->modified = member->modified;
    /* The archive is the input that no output may replace. */
    file->device = archive->file.device;
    file->inode = archive->file.inode;
    return true;
}

static bool enter(struct pt_folder *inner, const struct pt_folder *folder, const char *name,
                  struct pt_arena *arena)
{
    struct walk walk;
    bool exists = resolve(&walk, folder, name, true);
    errno = exists ? ENOTDIR : ENOENT;
    if (!exists || walk.member)
        return pt_fail_errno(arena->findings, name, "open the folder");
    atomic_fetch_add(&folder->archive->holders, 1);
    inner->archive = folder->archive;
    inner->place = pt_arena_string(arena, walk.place);
    return inner->place != NULL;
}

static bool list(struct pt_folder *folder, const char *path, struct pt_arena *arena)
{
    (void)path;
    const pt_member_list *members = &folder->archive->members;
    const char *previous = "";
    for (size_t i = first_from(folder->archive, folder->place); i < members->count; i++) {
        const char *rest = pt_after_prefix(members->items[i].name, folder->place);
        if (!rest)
            break;
        size_t length = strcspn(rest, "/");
        if (length == 0 || strncmp(rest, previous, length + 1) == 0)
            continue;
        previous = rest;
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%.*s", (int)length, rest);
        if (!pt_folder_add_entry(folder, name, arena))
            return false;
    }
    return true;
}

/* tar writes a file that it is given twice as a hard link to itself. */
static void drop_self_links(pt_member_list *members)
{
    size_t kept = 0;
    for (size_t i = 0; i < members->count; i++) {
        const struct pt_member *member = &members->items[i];
        if (member->type != PT_MEMBER_HARD_LINK || !pt_equal(member->name, member->target))
            members->items[kept++] = *member;
    }
    members->count = kept;
}

/* Programs differ on which of two members of one name counts, so neither does. */
static bool check_name_is_its_own(const struct pt_archive *archive, size_t index)
{
    const struct pt_member *member = &archive->members.items[index];
    if (member->type == PT_MEMBER_FOLDER)
        return true;
    char place[PATH_MAX + 1];
    memcpy(stpcpy(place, member->name), "/", 2);
    bool has_children = is_place(archive, place);
    if (has_children && member->type == PT_MEMBER_LINK)
        return pt_fail(archive->arena.findings, PT_UNSAFE_PATH, archive->file.name, NULL,
                       "has members under the link %s, and unpacking it would write through that",
                       member->name);
    return (!has_children && (index == 0 || !pt_equal(member[-1].name, member->name))) ||
           pt_fail(archive->arena.findings, PT_UNSUPPORTED_ARCHIVE, archive->file.name, NULL,
                   "has two members named %s", member->name);
}

static bool resolve_hard_link(const struct pt_archive *archive, struct pt_member *link)
{
    if (link->type != PT_MEMBER_HARD_LINK)
        return true;
    const struct pt_member *target = link;
    for (int links = 0; target && target->type == PT_MEMBER_HARD_LINK; links++)
        target = links < MAX_LINKS ? find_member(archive, target->target) : NULL;
    if (!target)
        return pt_fail(archive->arena.findings, PT_BAD_ARCHIVE, archive->file.name, NULL,
                       "has %s as a hard link to %s, which it does not hold", link->name, link->target);
    const char *name = link->name;
    *link = *target;
    link->name = name;
    return true;
}

static bool build_tree(struct pt_archive *archive)
{
    pt_member_list *members = &archive->members;
    drop_self_links(members);
    pt_sort(members->items, members->count, sizeof *members->items, pt_compare_names);
    bool ok = true;
    for (size_t i = 0; ok && i < members->count; i++)
        ok = check_name_is_its_own(archive, i) && resolve_hard_link(archive, &members->items[i]);
    return ok;
}

static bool load(struct pt_archive *archive, const struct pt_archive_kind *kind, struct pt_findings *findings)
{
    if (kind->form == PT_ARCHIVE_FOREIGN)
        return pt_fail(findings, PT_UNSUPPORTED_ARCHIVE, archive->file.name, NULL,
                       "is in the %s format; packtool reads zip, and tar with gzip, xz or zstd", kind->name);
    struct pt_spool spool = {.sink.fd = -1};
    bool ok = pt_read_members(&archive->file, kind, &archive->members, &spool, &archive->arena);
    /* An archive that is still being written looks cut, so this is said in any case. */
    ok &= pt_file_check_unchanged(&archive->file, findings);
    if (!ok || !build_tree(archive)) {
        pt_spool_close(&spool);
        return false;
    }
    return (spool.sink.fd < 0 || (pt_file_adopt(&archive->spool, spool.sink.fd, spool.sink.name, findings) &&
                                  pt_file_share(&archive->spool, findings))) &&
           pt_file_share(&archive->file, findings);
}

static void release(struct pt_archive *archive)
{
    if (!archive || atomic_fetch_sub(&archive->holders, 1) > 1)
        return;
    pt_file_close(&archive->file);
    pt_file_close(&archive->spool);
    free(archive->members.items);
    pt_arena_free(&archive->arena);
    free(archive);
}

struct pt_archive *pt_archive_open(struct pt_file *file, const struct pt_archive_kind *kind,
                                   struct pt_findings *findings)
{
    struct pt_archive *archive = pt_alloc(findings, 1, sizeof *archive);
    if (!archive) {
        pt_file_close(file);
        return NULL;
    }
    *archive = (struct pt_archive){.holders = 1, .arena.findings = findings, .file = *file, .spool.fd = -1};
    if (load(archive, kind, findings))
        return archive;
    release(archive);
    return NULL;
}

static void close_folder(struct pt_folder *folder)
{
    release(folder->archive);
}

const struct pt_byte_source pt_archive_source = {look, read_link, list, enter, close_folder, open_file};

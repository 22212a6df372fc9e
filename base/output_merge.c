/* While its files move, the aside folder has the one name ".packtool-KEY-moving", which keeps a second writer
 * out. It holds N.new and N.old for each file, and a journal of records "INODE SECONDS NAME\0" that say which
 * file N is. A superseded file has only N.old, and the record "- - NAME\0". Moving back follows from those
 * alone, so a later run can do it. */
#include "base/output_merge.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/output_steps.h"
#include "base/text.h"

enum { MAX_JOURNAL_BYTES = 1 << 29, IDENTITY_BYTES = 48 };

struct move {
    const char *identity; /* starts with that of the new file */
    const char *target, *fresh, *old;
};

struct merge {
    struct pt_aside *aside;
    struct pt_findings *findings;
    PT_LIST(struct move) moves;
};

static const char *moving_path(const struct pt_aside *aside)
{
    return pt_arena_format(aside->arena, "%s/%smoving", aside->folder, aside->stem);
}

const char *pt_merge_new_path(const struct pt_aside *aside, size_t index)
{
    return pt_arena_format(aside->arena, "%s/%zu.new", aside->path, index);
}

/* The identity is empty if there is no such file. One that cannot be examined is not taken for absent. */
static bool identify(const char *path, char identity[IDENTITY_BYTES], struct pt_findings *findings)
{
    struct stat status;
    *identity = '\0';
    if (lstat(path, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR || pt_fail_errno(findings, path, "examine it");
    snprintf(identity, IDENTITY_BYTES, "%ju %jd ", (uintmax_t)status.st_ino, (intmax_t)status.st_mtime);
    return true;
}

/* All paths are made before the first rename, so that moving back needs no memory. */
static bool plan_moves(struct merge *merge, const char *moving, const char *journal, size_t size)
{
    struct pt_arena *arena = merge->aside->arena;
    for (const char *record = journal; record < journal + size; record += strlen(record) + 1) {
        const char *name = strchr(record, ' ');
        name = name ? strchr(name + 1, ' ') : NULL;
        if (!name || !pt_is_safe_name(name + 1))
            return pt_fail(merge->findings, PT_BAD_OUTPUT, moving, NULL, "has a damaged journal; remove it");
        size_t index = merge->moves.count;
        struct move move = {record, pt_output_join(merge->aside->folder, name + 1, arena),
                            pt_arena_format(arena, "%s/%zu.new", moving, index),
                            pt_arena_format(arena, "%s/%zu.old", moving, index)};
        if (!move.target || !move.fresh || !move.old || !PT_PUSH(&merge->moves, merge->findings, move))
            return false;
    }
    return true;
}

static void remove_empty_subfolders(const struct merge *merge, const char *target)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", target);
    char *name = path + PT_MIN(strlen(merge->aside->folder) + 1, strlen(path));
    for (char *slash = strrchr(name, '/'); slash; slash = strrchr(name, '/')) {
        *slash = '\0';
        rmdir(path);
    }
}

/* A file that someone else has put there since is left alone. */
static bool move_back(const struct merge *merge)
{
    const struct move *moves = merge->moves.items;
    char target[IDENTITY_BYTES];
    char old[IDENTITY_BYTES];
    for (size_t i = 0; i < merge->moves.count; i++) {
        if (!identify(moves[i].target, target, merge->findings))
            return false;
        if (*target && pt_after_prefix(moves[i].identity, target) &&
            rename(moves[i].target, moves[i].fresh) != 0)
            return pt_fail_errno(merge->findings, moves[i].target, "take it away again");
    }
    for (size_t i = 0; i < merge->moves.count; i++) {
        if (!identify(moves[i].old, old, merge->findings) ||
            !identify(moves[i].target, target, merge->findings))
            return false;
        if (*old && !*target && rename(moves[i].old, moves[i].target) != 0)
            return pt_fail_errno(merge->findings, moves[i].old, "move this earlier file back");
    }
    for (size_t i = 0; i < merge->moves.count; i++)
        remove_empty_subfolders(merge, moves[i].target);
    return true;
}

static bool move_in(const struct merge *merge, const struct pt_file *files, size_t count, bool replace)
{
    const struct move *moves = merge->moves.items;
    for (size_t i = 0; i < merge->moves.count; i++) {
        /* A folder that has taken a file's name since the start must not be removed with the old files. */
        if (!pt_output_check_replaceable(&(struct pt_destination){.force = replace}, moves[i].target,
                                         merge->findings))
            return false;
        if (replace && rename(moves[i].target, moves[i].old) != 0 && errno != ENOENT)
            return pt_fail_errno(merge->findings, moves[i].target, "replace it");
    }
    for (size_t i = 0; i < PT_MIN(count, merge->moves.count); i++) {
        if (!pt_output_subfolders(merge->aside->folder, files[i].name, true, merge->aside->arena) ||
            !pt_output_rename(moves[i].fresh, moves[i].target, false, merge->findings))
            return false;
    }
    return true;
}

static bool write_journal(const struct pt_aside *aside, const struct pt_file *files, size_t count,
                          const char *const *superseded, struct pt_text *journal)
{
    struct pt_findings *findings = aside->arena->findings;
    for (size_t i = 0; i < count; i++) {
        char identity[IDENTITY_BYTES];
        const char *path = pt_merge_new_path(aside, i);
        if (!path || !identify(path, identity, findings))
            return false;
        if (!*identity)
            return pt_fail_errno(findings, path, "examine it");
        pt_text_format(journal, "%s%s%c", identity, files[i].name, '\0');
    }
    for (; superseded && *superseded; superseded++)
        pt_text_format(journal, "- - %s%c", *superseded, '\0');
    struct pt_sink sink = {pt_output_join(aside->path, "journal", aside->arena), .fd = -1};
    bool ok = sink.name && !journal->failed &&
              (pt_name_file(&sink.fd, sink.name, 0666) || pt_fail_errno(findings, sink.name, "create it")) &&
              pt_sink_write(&sink, 0, journal->data, journal->size, findings) &&
              pt_sink_sync(&sink, findings) && pt_sink_close(&sink, findings);
    if (sink.fd >= 0)
        close(sink.fd);
    return ok;
}

bool pt_merge_files(struct pt_aside *aside, const struct pt_file *files, size_t count,
                    const struct pt_destination *destination)
{
    struct merge merge = {aside, aside->arena->findings, {0}};
    struct pt_text journal = {.findings = merge.findings};
    const char *moving = moving_path(aside);
    bool ok = moving && write_journal(aside, files, count, destination->superseded, &journal) &&
              plan_moves(&merge, moving, pt_text_string(&journal), journal.size) &&
              pt_undo_killed_merge(aside);
    if (ok && rename(aside->path, moving) != 0)
        ok = errno == ENOTEMPTY || errno == EEXIST
                 ? pt_fail(merge.findings, PT_OUTPUT_EXISTS, aside->folder, NULL,
                           "is being written by another program; if none is running, remove %s", moving)
                 : pt_fail_errno(merge.findings, aside->folder, "write in it");
    if (ok) {
        pt_output_sync_folder(moving);
        /* The rename of the aside is the commit. If even moving back fails, the old files stay in it. */
        ok =
            move_in(&merge, files, count, destination->force) &&
            (rename(moving, aside->path) == 0 || pt_fail_errno(merge.findings, aside->folder, "write in it"));
        if (!ok && !(move_back(&merge) && rename(moving, aside->path) == 0))
            pt_aside_release(aside);
    }
    for (size_t i = count; ok && i < merge.moves.count; i++)
        remove_empty_subfolders(&merge, merge.moves.items[i].target);
    free(merge.moves.items);
    pt_text_free(&journal);
    return ok;
}

bool pt_undo_killed_merge(const struct pt_aside *aside)
{
    struct pt_aside left = *aside;
    struct merge merge = {&left, aside->arena->findings, {0}};
    const char *moving = moving_path(aside);
    const char *path = moving ? pt_output_join(moving, "journal", aside->arena) : NULL;
    if (!path || !pt_aside_adopt(&left, moving))
        return path != NULL;
    struct pt_file file = {.fd = -1};
    char *journal = NULL;
    /* Without a journal, it was being removed. */
    bool ok = access(path, F_OK) != 0 && errno == ENOENT;
    if (!ok && pt_file_open(&file, AT_FDCWD, path, merge.findings)) {
        size_t size = PT_MIN(file.size, MAX_JOURNAL_BYTES);
        journal = pt_file_load(&file, 0, size, merge.findings);
        ok = journal && plan_moves(&merge, moving, journal, size) && move_back(&merge);
    }
    pt_file_close(&file);
    (ok ? pt_aside_remove : pt_aside_release)(&left);
    free(journal);
    free(merge.moves.items);
    return ok;
}

/* What an archive holds, and where each file's bytes are to be read. */
#ifndef PT_BASE_ARCHIVE_MEMBERS_H
#define PT_BASE_ARCHIVE_MEMBERS_H

#include "base/archive/kind.h"
#include "base/spool.h"

enum pt_member_type {
    PT_MEMBER_FILE,
    PT_MEMBER_FOLDER,
    PT_MEMBER_LINK,
    PT_MEMBER_HARD_LINK,
    PT_MEMBER_OTHER,
};

struct pt_member {
    const char *name;   /* safe; a folder's ends with "/", and the top folder's is empty */
    const char *target; /* of a link as it is written, and of a hard link as a member's name */
    enum pt_member_type type;
    bool spooled; /* `start` is in the spool, not the archive */
    uint64_t start, size;
    struct pt_crc crc; /* not `known` once it has been checked */
    struct timespec modified;
};

typedef PT_LIST(struct pt_member) pt_member_list;

/* Lists the members in the archive's order, and spools those that cannot be read in place. */
bool pt_read_members(const struct pt_file *file, const struct pt_archive_kind *kind, pt_member_list *members,
                     struct pt_spool *spool, struct pt_arena *arena);

#endif

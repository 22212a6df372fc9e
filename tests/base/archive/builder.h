/* Writes tar and zip from the formats' descriptions, so that a test can make what no archiver would.
 * tests/interop/test_archives.py reads what real archivers make. */
#ifndef PT_TESTS_BASE_ARCHIVE_BUILDER_H
#define PT_TESTS_BASE_ARCHIVE_BUILDER_H

#include "tests/support/files.h"

enum form { TAR, TAR_GZIP, TAR_XZ, TAR_ZSTD, ZIP_STORED, ZIP_STREAMED, ZIP_DEFLATED, FORMS };
extern const char *const form_names[FORMS];

/* The values are tar's type flags. A zip has no hard links and no pipes. */
enum member_type { REGULAR = 0, HARD_LINK = '1', LINK = '2', FOLDER = '5', PIPE = '6' };

enum { MEMBER_TIME = 1234567890 };

struct member {
    const char *name;
    struct bytes data;
    enum member_type type;
    const char *target;
    uint64_t claimed_size;          /* in place of the true one */
    unsigned zip_flags, zip_method; /* in place of the form's */
};

/* Start it zeroed. */
struct members {
    struct member *items;
    size_t count, capacity;
};

void add_member(struct members *members, struct member member);
void add_text_member(struct members *members, const char *name, const char *string);
/* Every file under the folder, with `prefix` before its name. */
void add_folder(struct members *members, const char *folder, const char *prefix);

struct bytes build_archive(enum form form, const struct members *members);
/* As that form of tar is compressed. */
struct bytes compress_as(enum form form, struct bytes bytes);

#define MEMBERS(...) \
    (&(struct members){(struct member[]){__VA_ARGS__}, .count = COUNT(((struct member[]){__VA_ARGS__}))})

#endif

/* Telling an archive by its first bytes. */
#ifndef PT_BASE_ARCHIVE_KIND_H
#define PT_BASE_ARCHIVE_KIND_H

#include "base/file.h"

enum { PT_TAR_BLOCK = 512 };

enum pt_archive_form {
    PT_ARCHIVE_TAR,
    PT_ARCHIVE_ZIP,
    PT_ARCHIVE_GZIP,
    PT_ARCHIVE_XZ,
    PT_ARCHIVE_ZSTD,
    PT_ARCHIVE_FOREIGN, /* known only so that it can be refused by name */
};

struct pt_archive_kind {
    enum pt_archive_form form;
    const char *name;
};

/* `*kind` is NULL if the file is no archive. A PyTorch checkpoint counts as none, though it is a zip. */
bool pt_find_archive_kind(const struct pt_file *file, const struct pt_archive_kind **kind,
                          struct pt_findings *findings);

#endif

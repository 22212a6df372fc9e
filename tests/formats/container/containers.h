/* Containers read and written from docs/container.md alone. It shares no code with formats/. */
#ifndef PT_TESTS_FORMATS_CONTAINER_CONTAINERS_H
#define PT_TESTS_FORMATS_CONTAINER_CONTAINERS_H

#include "tests/support/model.h"

struct entry {
    const char *name, *dtype;
    const char *shape; /* "[2,3]" */
    uint64_t offset;   /* in the file */
    struct bytes bytes;
};

struct entries {
    struct entry items[64];
    size_t count;
};

/* In the header's order. */
struct entries *read_entries(const char *path);
const struct entry *find_entry(const struct entries *entries, const char *name);

/* Digests, as they are stored. */
struct bytes leaf_sum(struct bytes bytes);
struct bytes hash(struct bytes bytes);
const char *hex(struct bytes bytes);
/* One tensor's term of the content id. */
struct bytes tensor_digest(const struct tensor *tensor, bool transposed);

struct bytes deflated(const char *manifest);

/* The parts of a container, which need not agree with each other. */
struct draft {
    const char *start; /* of the header; NULL for the right one */
    struct model planes;
    struct bytes manifest, residue, map;
    struct bytes plane_digests, content_id;
    const char *omitted; /* a reserved entry to leave out */
    bool entry_after_table;
};

/* With every digest of the seal right. */
void write_sealed(const char *path, const struct draft *draft);

#endif

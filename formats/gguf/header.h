/* The header of one GGUF file: counts, typed keys, then a table of tensors. */
#ifndef PT_FORMATS_GGUF_HEADER_H
#define PT_FORMATS_GGUF_HEADER_H

#include "geometry/config.h"
#include "geometry/pack.h"

struct pt_gguf_entry {
    const char *name;
    struct pt_shape shape; /* row-major: the file's `ne` reversed */
    uint64_t elements;
    uint32_t type_id;
    uint64_t offset; /* from the start of the data */

    uint32_t file;
    uint32_t position;  /* in its file's table */
    uint64_t alignment; /* of its file */
    uint64_t room;      /* up to the next tensor, or to the end of the file */
    bool last;
};

typedef PT_LIST(struct pt_gguf_entry) pt_gguf_entry_list;

struct pt_gguf_header {
    uint32_t file;
    uint32_t version;
    bool big_endian;
    uint64_t alignment;
    uint64_t keys_start, keys_end, table_end, data_start;
    size_t first_entry, entry_count;
    struct pt_config metadata;
};

/* Appends the file's tensors to `entries` in data order, or none of them if it fails. Free the metadata in
 * either case. */
bool pt_gguf_read_header(struct pt_pack *pack, uint32_t file, struct pt_gguf_header *header,
                         pt_gguf_entry_list *entries);

/* tensors.c */

/* Decides what each type id means, checks every tensor's size against the gap to the next, and adds the
 * tensors to the pack under their stored names. False only if memory ran out or a limit was passed. */
bool pt_gguf_add_tensors(struct pt_pack *pack, const struct pt_gguf_header *parts, size_t part_count,
                         const pt_gguf_entry_list *entries);

#endif

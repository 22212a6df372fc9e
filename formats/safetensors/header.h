/* A safetensors header: a little-endian u64 N, then N bytes of JSON that place each tensor in the data. */
#ifndef PT_FORMATS_SAFETENSORS_HEADER_H
#define PT_FORMATS_SAFETENSORS_HEADER_H

#include "base/json.h"
#include "base/json_writer.h"
#include "geometry/pack.h"

#define PT_MAX_HEADER_BYTES ((uint64_t)100000000) /* as in the reference reader */

struct pt_header_entry {
    struct pt_tensor tensor; /* plain, or opaque if its dtype is unknown */
    uint64_t offset, size;   /* in the file, as data_offsets give them */
};

struct pt_safetensors_header {
    /* Set by the caller, for q4nx. It has the dtypes Q4NX, which is left opaque, and FP16. Its metadata may
     * be any JSON, and its tensors may be aligned to 64 bytes. */
    bool is_q4nx;
    uint64_t data_start;
    uint64_t described_size;                 /* of the file */
    bool complete;                           /* every entry could be read */
    PT_LIST(struct pt_header_entry) entries; /* in file order */
};

/* Fills a header that starts zeroed. Reports all that the reference reader refuses, but for repeated names.
 * False if there is no header to speak of. Free the entries in either case. */
bool pt_safetensors_read_header(const struct pt_file *file, struct pt_arena *arena,
                                struct pt_safetensors_header *header);

/* The header's __metadata__ object, or NULL if it has none. cJSON_Delete() it in either case. */
bool pt_safetensors_read_metadata(const struct pt_file *file, cJSON **metadata, struct pt_findings *findings);
/* Adds its texts to the object `gathered`. Of two with one key, the first stays. */
bool pt_safetensors_gather_metadata(const struct pt_file *file, cJSON *gathered,
                                    struct pt_findings *findings);

/* Keeps nothing of a header but its count of entries, which it adds to `count`. Reports only the limits that
 * are passed, and the machine's faults. */
bool pt_safetensors_count_entries(const struct pt_file *file, uint64_t *count, struct pt_findings *findings);

/* One member of a header. `begin` counts from the start of the data. */
void pt_safetensors_write_entry(struct pt_json_writer *json, const char *name, enum pt_type type,
                                struct pt_shape shape, uint64_t begin, uint64_t size);

#endif

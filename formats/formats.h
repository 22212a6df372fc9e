/* The tables of formats and writers. All above formats/ reaches them through these. */
#ifndef PT_FORMATS_FORMATS_H
#define PT_FORMATS_FORMATS_H

#include "formats/files/format.h"
#include "formats/model/plan.h"

/* What a message says of the formats that are read. */
#define PT_HOLDS_NO_PACK \
    "holds no safetensors file, PyTorch checkpoint, GGUF file, q4nx file, NPU pack or container"
#define PT_IS_NO_PACK_FILE \
    "is not a safetensors file, a PyTorch checkpoint, a GGUF file, a q4nx file or a container"

/* Ends with NULL. */
extern const struct pt_format *const pt_formats[];

/* A name that this release does not know, or NULL, gives a format that has no operations. */
const struct pt_format *pt_format_named(const char *name);

/* These give NULL if there is none. */
const struct pt_format *pt_format_by_content(const struct pt_file_ends *ends, const char *name);
const struct pt_format *pt_format_by_file_name(const char *name);
const struct pt_format *pt_format_by_claim(const char *name);
const struct pt_writer *pt_writer_named(const char *name);
/* The writer of one file with that ending. */
const struct pt_writer *pt_writer_by_file_name(const char *name);

#endif

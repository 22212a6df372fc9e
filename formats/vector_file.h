/* The files of `golden` are safetensors: the vectors that it writes, and the inputs or an engine's outputs
 * that the user gives it. */
#ifndef PT_FORMATS_VECTOR_FILE_H
#define PT_FORMATS_VECTOR_FILE_H

#include "base/json.h"
#include "base/output.h"
#include "formats/codecs/decoders.h"
#include "formats/safetensors/header.h"

#define PT_VECTOR_FILE_SUFFIX ".safetensors"

/* A file from the user. Start it zeroed, and close it whether or not it was opened. */
struct pt_vector_file {
    bool open;
    struct pt_file file;
    struct pt_safetensors_header header;
    cJSON *metadata;
    struct pt_findings *findings;
    const struct pt_decoders *decoders;
};

bool pt_vector_file_open(struct pt_vector_file *user, const char *path, const struct pt_decoders *decoders,
                         struct pt_arena *arena);
void pt_vector_file_close(struct pt_vector_file *user);

/* These give NULL if there is none. */
const struct pt_header_entry *pt_vector_file_tensor(const struct pt_vector_file *user, const char *name);
const char *pt_vector_file_metadata(const struct pt_vector_file *user, const char *key);

/* Reports a tensor whose dtype is no real number of whole bytes. */
bool pt_vector_file_check_type(const struct pt_vector_file *user, const struct pt_header_entry *entry);
bool pt_vector_file_read(const struct pt_vector_file *user, const struct pt_header_entry *entry,
                         uint64_t first, size_t count, double *values);

/* Writing. Open the metadata, put its strings and close it; place each tensor; then start the file. */

void pt_vector_file_open_metadata(struct pt_json_writer *header);
/* Adds the tensor's size to `data_bytes`, and returns its offset in the data. */
uint64_t pt_vector_file_place(struct pt_json_writer *header, const char *name, enum pt_type type,
                              struct pt_shape shape, uint64_t *data_bytes);
/* Writes the header. Data that is never written reads as zeros. */
bool pt_vector_file_start(const struct pt_sink *sink, struct pt_json_writer *header, uint64_t data_bytes,
                          uint64_t *data_start);

#endif

/* A safetensors file from the user: the inputs, or an engine's outputs. */
#ifndef PT_PIPELINE_VECTORS_USER_FILE_H
#define PT_PIPELINE_VECTORS_USER_FILE_H

#include "base/json.h"
#include "formats/codecs/decoders.h"
#include "formats/safetensors/header.h"

/* Start it zeroed, and close it whether or not it was opened. */
struct pt_user_file {
    bool open;
    struct pt_file file;
    struct pt_safetensors_header header;
    cJSON *json; /* the header again, for its metadata */
    struct pt_findings *findings;
    const struct pt_decoders *decoders;
};

bool pt_user_file_open(struct pt_user_file *user, const char *path, const struct pt_decoders *decoders,
                       struct pt_arena *arena);
void pt_user_file_close(struct pt_user_file *user);

/* These give NULL if there is none. */
const struct pt_header_entry *pt_user_tensor(const struct pt_user_file *user, const char *name);
const char *pt_user_metadata(const struct pt_user_file *user, const char *key);

/* Reports a tensor whose dtype is no real number of whole bytes. */
bool pt_user_check_type(const struct pt_user_file *user, const struct pt_header_entry *entry);
bool pt_user_read(const struct pt_user_file *user, const struct pt_header_entry *entry, uint64_t first,
                  size_t count, double *values);

/* Axes of length 1, such as an engine's batch, make no difference. */
bool pt_shapes_alike(struct pt_shape a, struct pt_shape b);

#endif

/* Writes safetensors files from the format's description. It shares no code with formats/. */
#ifndef PT_TESTS_SUPPORT_SAFETENSORS_H
#define PT_TESTS_SUPPORT_SAFETENSORS_H

#include "tests/support/model.h"

#define INDEX_NAME "model.safetensors.index.json"

/* The header exactly as given, then `data_size` bytes that are finite and not zero in any dtype. */
void write_raw_safetensors(const char *path, const char *header, size_t data_size);

/* Compact JSON for the tensors in their order. Names are not escaped. */
char *safetensors_header(const struct model *model);
/* With that header, padded to a multiple of 8 bytes. */
void write_safetensors(const char *path, const struct model *model);
void write_safetensors_with_header(const char *path, const char *header, const struct model *model);

/* "model-00002-of-00003.safetensors" */
char *shard_name(size_t number, size_t count);
/* An index that puts part n of the model in files[n]. */
void write_index(const char *path, const struct model *model, const char *const *files, size_t count);
/* Part n of the model in files[n], and the index of that name unless it is NULL. */
void write_shards(const char *folder, const struct model *model, const char *const *files, size_t count,
                  const char *index);
/* model.safetensors if `shards` is 1, else the shards and their index; and config.json if there is a config.
 */
void write_pack(const char *folder, const struct model *model, size_t shards);

#endif

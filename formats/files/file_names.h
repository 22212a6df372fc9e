/* What a file's name says of it. Content decides the format; names decide what is likely meant. */
#ifndef PT_FORMATS_FILES_FILE_NAMES_H
#define PT_FORMATS_FILES_FILE_NAMES_H

#include "base/memory.h"

#define PT_SINGLE_FILE_NAME "model.safetensors"
#define PT_PICKLED_FILE_NAME "pytorch_model.bin"
#define PT_INDEX_NAME PT_SINGLE_FILE_NAME ".index.json"

/* Within a batch's output folder. No pack's name starts with a dot. */
#define PT_RECORD_FOLDER ".packtool-batch"

/* What downloaders add to the name of a file that is still arriving. Ends with NULL. */
extern const char *const pt_unfinished_suffixes[];
size_t pt_unfinished_suffix_length(const char *name);
bool pt_is_unfinished_name(const char *name);
/* NAME.part1of3: a run of a file's bytes, not a part with its own header. */
bool pt_is_piece_name(const char *name);
/* The index of a sharded safetensors checkpoint. */
bool pt_is_index_name(const char *name);

/* Whether only torch.save's files are usually named so. */
bool pt_is_torch_name(const char *name);
/* "a Keras model" and the like, for weights in a format that is not read; else NULL. */
const char *pt_other_format(const char *name);
bool pt_is_archive_name(const char *name);
bool pt_is_unfinished_archive_name(const char *name);
bool pt_is_foreign_archive_name(const char *name);

/* The name without its extensions and part number. */
const char *pt_stem(const char *name, struct pt_arena *arena);
/* Whether every model's weights may have this stem, so that it names none. */
bool pt_is_usual_stem(const char *stem);

#endif

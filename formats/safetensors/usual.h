/* Headers and indexes as the usual writers make them, read without a tree, which on half a million tensors
 * would take most of the time. These judge nothing: at anything unusual or wrong they are false, and the
 * general readers take over. The text is followed by a NUL, and is overwritten. */
#ifndef PT_FORMATS_SAFETENSORS_USUAL_H
#define PT_FORMATS_SAFETENSORS_USUAL_H

#include "formats/safetensors/header.h"
#include "formats/safetensors/index.h"

/* Appends the entries, whose offsets count from the header's `data_start`. */
bool pt_read_usual_header(char *text, size_t size, struct pt_arena *arena,
                          struct pt_safetensors_header *header);
/* Appends the entries and their files, unsorted. */
bool pt_read_usual_index(char *text, size_t size, struct pt_arena *arena, struct pt_index *index);

/* For both readers of an index. */
bool pt_index_add(struct pt_index *index, const char *tensor, const char *file, struct pt_arena *arena);

#endif

#ifndef PT_FORMATS_GGUF_TENSORS_H
#define PT_FORMATS_GGUF_TENSORS_H

#include "formats/gguf/header.h"

/* Decides what each type id means, checks every tensor's size against the gap to the next, and adds the
 * tensors to the pack under their stored names. False only if memory ran out or a limit was passed. */
bool pt_gguf_add_tensors(struct pt_pack *pack, const struct pt_gguf_header *parts, size_t part_count,
                         const pt_gguf_entry_list *entries);

#endif

/* A chat template that a user gives as a file. */
#ifndef PT_FORMATS_TOKENIZER_TEMPLATE_FILE_H
#define PT_FORMATS_TOKENIZER_TEMPLATE_FILE_H

#include "base/file.h"
#include "base/memory.h"

/* From Jinja, or from JSON that has it as its chat_template or is that string. The text is the arena's, in
 * UTF-8. NULL, with the cause reported, if the file holds no whole template. */
const char *pt_read_template_file(const struct pt_file *file, struct pt_arena *arena);

#endif

/* Text files as editors and shells save them. Without a byte order mark the bytes are kept as they are, for
 * their parser to judge: a path in a list need not be UTF-8. */
#ifndef PT_BASE_TEXT_FILE_H
#define PT_BASE_TEXT_FILE_H

#include "base/file.h"
#include "base/text.h"

/* The size of the byte order mark that a file starts with; 0 if decoding would not change the file. */
size_t pt_text_mark_size(const void *bytes, size_t size);
/* Whether the first bytes of a file hold no NUL character. */
bool pt_looks_like_text(const char *bytes, size_t size);

/* Turns a file's bytes into UTF-8 with no mark. Bytes that contradict their mark are reported under `code`.
 */
bool pt_text_decode(struct pt_text *text, const char *file, enum pt_code code);
/* The same for a whole file, into an empty `text`, which stays empty if this fails. */
bool pt_text_load(struct pt_text *text, const struct pt_file *file, enum pt_code code);

#endif

/* A fuzzer's input is a folder of files, in a form that survives mutation. It is a series of parts, each
 * "\n@@ NAME HOW\n" and then its bytes. HOW is one of:
 *
 *   a number   the bytes go at that offset; the file is at least that long, and zeros fill its gaps
 *   link       the bytes are the target of a symbolic link
 *   header     the bytes are a safetensors header; its length and zeros for its data are added
 *   tensors    each line is a safetensors file's tensor, "NAME DTYPE DIMENSION... [=HEX]", whose data is HEX
 *              over and over, or else random
 */
#ifndef PT_TESTS_FUZZ_INPUT_H
#define PT_TESTS_FUZZ_INPUT_H

#include "tests/support/files.h"
#include "tests/support/model.h"

void write_input(const char *folder, const uint8_t *data, size_t size);
/* The tensors of a list as above, which is changed. */
struct model parse_tensors(char *list);

/* These add to a seed. */

void put_bytes(struct bytes *seed, const char *name, uint64_t offset, struct bytes bytes);
void put_text(struct bytes *seed, const char *name, const char *string);
/* Of a long file, only the first `kept` bytes; and in those, no long run of zeros. */
void put_file(struct bytes *seed, const char *name, struct bytes bytes, size_t kept);
void put_header(struct bytes *seed, const char *name, const char *header);
/* Every file of the folder, as by put_file(), or by put_header() if it is a safetensors file. */
void put_folder(struct bytes *seed, const char *folder);
char *list_tensors(const struct model *model);
/* model.safetensors as a list of tensors, and config.json. */
void put_model(struct bytes *seed, const struct model *model);

#endif

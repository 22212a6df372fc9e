/* Files for tests. A failure here ends the program. */
#ifndef PT_TESTS_SUPPORT_FILES_H
#define PT_TESTS_SUPPORT_FILES_H

#include "tests/support/scratch.h"

/* Makes a new temporary folder the working directory; leaving removes it. */
void enter_temporary_folder(void);
void leave_temporary_folder(void);

/* These create the folders on the way. */
void write_file(const char *path, struct bytes bytes);
void write_text(const char *path, const char *string);
void make_folder(const char *path);
void make_link(const char *target, const char *path);

struct bytes read_file(const char *path);
char *read_text(const char *path);
uint64_t file_size(const char *path);
/* A link that leads nowhere exists. */
bool exists(const char *path);
/* Every file under a folder, hidden ones too, sorted and joined by spaces: "a b/c". An empty folder is "d/".
 */
char *list_files(const char *folder);

/* Cuts a file, or extends it with a hole. */
void resize_file(const char *path, uint64_t size);
void patch_file(const char *path, uint64_t offset, const void *data, size_t size);
void put_zeros(const char *path, uint64_t offset, size_t size);
void flip_bits(const char *path, uint64_t offset, uint8_t mask);
/* Replaces the first `from` in a text file. */
void edit_text(const char *path, const char *from, const char *to);
void copy_file(const char *from, const char *to);
void move_file(const char *from, const char *to);
/* A file or a folder, if it is there. "." is only emptied. */
void remove_tree(const char *path);

#endif

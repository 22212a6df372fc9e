/* What a pack says of its model besides the weights: its config, its tokenizer. A container
 * gives those of its source. */
#ifndef PT_FORMATS_FILES_SIDES_H
#define PT_FORMATS_FILES_SIDES_H

#include "formats/files/companions.h"
#include "formats/files/format.h"
#include "geometry/config.h"

static inline bool pt_has_config_in_header(const struct pt_pack *pack)
{
    return pack->source_reader->config_place == PT_CONFIG_IN_HEADER;
}

struct pt_reason;

/* An overlay gives a copy of a `struct pt_pack` other side files, which all functions here then read. It is a
 * list in the caller's arena, newest first, so the original pack does not change. Names must outlive it. */
struct pt_overlay {
    const struct pt_overlay *next;
    struct pt_file file; /* held in memory; without bytes if the name is hidden */
    const struct pt_reason *why_hidden;
};

/* These two add a file or replace one, with a copy of the bytes. */
bool pt_overlay_side(struct pt_pack *copy, const char *name, const void *bytes, size_t size,
                     struct pt_arena *arena);
bool pt_overlay_file(struct pt_pack *copy, const struct pt_file *file, struct pt_arena *arena);
/* An export's account gives `why` for the source's file of that name, even if another takes its place. It
 * may be NULL. */
bool pt_hide_side(struct pt_pack *copy, const char *name, const struct pt_reason *why,
                  struct pt_arena *arena);
const struct pt_reason *pt_why_hidden(const struct pt_pack *pack, const char *name);
/* Whether the pack's file of that name is one of its overlay. */
bool pt_is_overlaid(const struct pt_pack *pack, const char *name);

/* The pack's companions under its overlay, in the arena and ending with NULL. */
const struct pt_file *const *pt_list_sides(const struct pt_pack *pack, struct pt_arena *arena);

bool pt_has_side(const struct pt_pack *pack, const char *name);
/* The name of the source's first file of that kind, outside subfolders; NULL if it has none. */
const char *pt_side_of_kind(const struct pt_pack *pack, enum pt_companion kind);
/* A file that the pack has, to be closed by the caller. From a container it is a temporary copy, checked
 * against its digest, in which the bytes of tensors read as zeros. */
bool pt_open_side(const struct pt_pack *pack, const char *name, struct pt_file *file);
/* A text file as UTF-8 with a NUL after it, for the caller to free. Bad text is reported under `code`. */
char *pt_load_side_as(const struct pt_pack *pack, const char *name, enum pt_code code, size_t *size);
#define pt_load_side(pack, name, size) pt_load_side_as(pack, name, PT_BAD_SIDE_FILE, size)
/* The same as a JSON object, for the caller to cJSON_Delete(). NULL, with no finding, if the pack lacks it.
 */
cJSON *pt_parse_side(const struct pt_pack *pack, const char *name, enum pt_code code);
/* The same, but a file that does not parse gives NULL with no finding too. */
cJSON *pt_peek_at_side(const struct pt_pack *pack, const char *name);
/* Turns CRLF and CR into LF, as Python does when it reads a text file. */
void pt_unify_line_ends(char *text);

/* Writes the file into a sink that is all zeros. */
bool pt_copy_side(const struct pt_pack *pack, const struct pt_run *run, const struct pt_file *source,
                  const struct pt_sink *sink);

/* The keys of the source's header if it has its config there, or else config.json; empty if there is
 * none. Free it in either case. */
bool pt_load_config(const struct pt_pack *pack, struct pt_config *config);

#endif

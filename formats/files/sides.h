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

bool pt_has_side(const struct pt_pack *pack, const char *name);
/* A file that the pack has, to be closed by the caller. From a container it is a temporary copy, checked
 * against its digest, in which the bytes of tensors read as zeros. */
bool pt_open_side(const struct pt_pack *pack, const char *name, struct pt_file *file);
/* A text file as UTF-8 with a NUL after it, for the caller to free. Bad text is reported under `code`. */
char *pt_load_side_as(const struct pt_pack *pack, const char *name, enum pt_code code, size_t *size);
#define pt_load_side(pack, name, size) pt_load_side_as(pack, name, PT_BAD_SIDE_FILE, size)
/* The same as a JSON object, for the caller to cJSON_Delete(). NULL, with no finding, if the pack lacks it.
 */
cJSON *pt_parse_side(const struct pt_pack *pack, const char *name, enum pt_code code);

/* Writes the file into a sink that is all zeros. */
bool pt_copy_side(const struct pt_pack *pack, const struct pt_run *run, const struct pt_file *source,
                  const struct pt_sink *sink);

/* The keys of the source's header if it has its config there, or else config.json; empty if there is
 * none. Free it in either case. */
bool pt_load_config(const struct pt_pack *pack, struct pt_config *config);

#endif

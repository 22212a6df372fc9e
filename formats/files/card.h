/* A model card's front matter: the YAML between two lines of "---" at the top of README.md. */
#ifndef PT_FORMATS_FILES_CARD_H
#define PT_FORMATS_FILES_CARD_H

#include "formats/files/sides.h"

#define PT_CARD_FILE "README.md"
#define PT_HUB_SITE "https://huggingface.co/"

/* The lines between the two marks, as the arena's UTF-8 with LF. NULL if the pack has no card or the card no
 * front matter; `fault` then says why one that is there cannot be read, or is NULL. */
const char *pt_front_matter(const struct pt_pack *pack, const char **fault, struct pt_arena *arena);

/* An object with a member for each key at the top, for the caller to cJSON_Delete(). A value is a string, a
 * list of strings or null; and false if it is any other YAML. No text is taken for a number or a switch, as
 * the language "no" would be. Of model-index, only the first name is read. */
cJSON *pt_parse_front_matter(const char *text, struct pt_findings *findings);

/* Whether it is a word that trainers and users name any model's folder with, such as checkpoint-2 or final.
 */
bool pt_is_stock_name(const char *name);
/* Whether it is ORG/NAME or NAME as the Hub spells them, and does not look like a path. */
bool pt_is_repository_id(const char *text);

/* These two say whether a text of a card is fit to publish. A link's user or query may hold a credential. */
bool pt_is_no_path(const char *text);
bool pt_is_public_link(const char *text);

#endif

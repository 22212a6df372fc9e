/* Names of things on the Hugging Face Hub: hf://ORG/NAME[@REVISION][/PATH], and the URLs of its pages. */
#ifndef PT_BASE_HUB_NAME_H
#define PT_BASE_HUB_NAME_H

#include "base/memory.h"

#define PT_WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define PT_HUB_NAME_CHARACTERS PT_WORD_CHARACTERS "-."

struct pt_hub_name {
    const char *repository; /* ORG/NAME */
    const char *revision;   /* NULL if none was given, which means main */
    const char *path;       /* of a file or a folder; empty for the whole repository */
};

/* Whether the text is meant as such a name, however wrong the rest of it is. A name with no scheme, such as
 * hf.co/ORG/NAME, is one only if no folder here has the name of its host. */
bool pt_is_hub_name(const char *text);
bool pt_parse_hub_name(const char *text, struct pt_hub_name *name, struct pt_arena *arena);
/* In the form hf://..., which parses to the same name. */
const char *pt_hub_name_text(struct pt_hub_name name, struct pt_arena *arena);

/* Removes from a URL what may be a credential, and is no part of the name: a user, a query and a fragment. */
void pt_strip_url(char *text);

/* For a URL. Slashes stay if it is a path. */
const char *pt_percent_encode(const char *text, bool is_path, struct pt_arena *arena);

#endif

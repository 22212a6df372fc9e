/* Which pack a path means, and which reader takes it. */
#ifndef PT_FORMATS_SOURCE_CHOICE_H
#define PT_FORMATS_SOURCE_CHOICE_H

#include "formats/source/format.h"

struct pt_choice {
    const char *file;
    const struct pt_format *format;
};

/* `path` is what opened the folder, for messages. `select` may be NULL. */
bool pt_choose_pack(const struct pt_folder *folder, const char *path, const char *select,
                    struct pt_choice *choice, struct pt_arena *arena);

#endif

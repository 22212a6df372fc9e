/* What a frozen container must give for ever, as the text of the file beside it. */
#ifndef PT_TESTS_FROZEN_RECORD_H
#define PT_TESTS_FROZEN_RECORD_H

#include "tests/support/packs.h"

/* The ids of a proved pack, and digests of its decoded values and of the files in `folder`. */
const char *record_of(struct outcome *proved, const char *folder);

#endif

/* The known answers, by type. */
#ifndef PT_TESTS_GOLDEN_REFERENCE_KNOWN_ANSWERS_H
#define PT_TESTS_GOLDEN_REFERENCE_KNOWN_ANSWERS_H

#include "golden/known_inputs.h"

/* NULL if the type has none. */
static inline const struct pt_known_answer *known_answer_for(enum pt_type type)
{
    for (size_t i = 0; i < PT_KNOWN_ANSWER_COUNT; i++) {
        if (pt_known_answers[i].type == type)
            return &pt_known_answers[i];
    }
    return NULL;
}

#endif

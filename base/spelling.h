/* Which known word a mistyped one was meant to be. */
#ifndef PT_BASE_SPELLING_H
#define PT_BASE_SPELLING_H

#include <stddef.h>

enum { PT_LONGEST_WORD = 96 };

/* Start it as {.typed = ...}. What follows an "=" in `typed` does not count. */
struct pt_guess {
    const char *typed;
    size_t distance;
    char question[PT_LONGEST_WORD + 24]; /* "; did you mean WORD?", or empty while no word is near */
};

void pt_offer_word(struct pt_guess *guess, const char *word);
/* Takes the word however it is spelt, in place of any other. */
void pt_suggest_word(struct pt_guess *guess, const char *word);

#endif

/* Which known word a mistyped one was meant to be. */
#ifndef PT_CLI_SPELLING_H
#define PT_CLI_SPELLING_H

#include <stddef.h>

struct pt_guess {
    const char *typed;
    size_t distance;
    char question[64]; /* "; did you mean WORD?", or empty while no word is near */
};

struct pt_guess pt_guess_for(const char *typed);
void pt_guess_offer(struct pt_guess *guess, const char *word);

#endif

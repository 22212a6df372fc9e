#include "base/spelling.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { MOST_EDITS = 2 };

/* Levenshtein's. */
static size_t edit_distance(const char *typed, const char *word)
{
    size_t length = strnlen(word, PT_LONGEST_WORD);
    size_t row[PT_LONGEST_WORD + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *typed && *typed != '='; typed++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (*typed != word[i - 1]);
            size_t added = PT_MIN(row[i], row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = PT_MIN(replaced, added);
        }
    }
    return row[length];
}

void pt_suggest_word(struct pt_guess *guess, const char *word)
{
    guess->distance = 0;
    snprintf(guess->question, sizeof guess->question, "; did you mean %.*s?", PT_LONGEST_WORD, word);
}

void pt_offer_word(struct pt_guess *guess, const char *word)
{
    size_t distance = edit_distance(guess->typed, word);
    if (distance < (*guess->question ? guess->distance : MOST_EDITS + 1) && 2 * distance < strlen(word)) {
        pt_suggest_word(guess, word);
        guess->distance = distance;
    }
}

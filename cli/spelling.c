#include "cli/spelling.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { LONGEST_WORD = 32, MOST_EDITS = 2 };

struct pt_guess pt_guess_for(const char *typed)
{
    return (struct pt_guess){typed, MOST_EDITS + 1, ""};
}

/* Levenshtein's, up to an option's "=". */
static size_t edit_distance(const char *typed, const char *word)
{
    size_t length = strnlen(word, LONGEST_WORD);
    size_t row[LONGEST_WORD + 1];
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

void pt_guess_offer(struct pt_guess *guess, const char *word)
{
    size_t distance = edit_distance(guess->typed, word);
    if (distance < guess->distance && 2 * distance < strlen(word)) {
        guess->distance = distance;
        snprintf(guess->question, sizeof guess->question, "; did you mean %s?", word);
    }
}

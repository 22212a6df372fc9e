/* SentencePiece's compiled normalisation rules: a u32 that gives the size of a trie, the trie as a double
 * array of u32, and then the replacements, each ending with a NUL. */
#ifndef PT_FORMATS_TOKENIZER_CHARSMAP_H
#define PT_FORMATS_TOKENIZER_CHARSMAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With a size of 0 it changes no text. */
struct pt_charsmap {
    const uint8_t *bytes;
    size_t size;
};

/* Whether its parts lie where they should. llama.cpp loads no other. */
bool pt_charsmap_is_whole(struct pt_charsmap map);
/* For a whole one: whether it turns tabs and line breaks into spaces. */
bool pt_charsmap_blanks_breaks(struct pt_charsmap map);

#endif

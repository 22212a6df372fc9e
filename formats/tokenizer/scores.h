/* SentencePiece joins the neighbours that make the token with the highest score; `tokenizers` joins those
 * whose merge comes first. Each order gives the other. */
#ifndef PT_FORMATS_TOKENIZER_SCORES_H
#define PT_FORMATS_TOKENIZER_SCORES_H

#include "formats/tokenizer/vocabulary.h"

/* Scores each token as minus the rank of the first merge that makes it, and types the byte pieces. */
void pt_scores_from_merges(struct pt_vocabulary *vocabulary);
/* `problem` says why no list of merges gives the same ids, or is NULL. */
bool pt_merges_from_scores(struct pt_vocabulary *vocabulary, const char **problem);

/* How many of the 256 tokens <0xNN> there are. */
unsigned pt_count_byte_pieces(const struct pt_vocabulary *vocabulary);

#endif

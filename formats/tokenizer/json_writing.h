/* A vocabulary as tokenizer.json. */
#ifndef PT_FORMATS_TOKENIZER_JSON_WRITING_H
#define PT_FORMATS_TOKENIZER_JSON_WRITING_H

#include "base/json_writer.h"
#include "formats/tokenizer/pre_tokenizers.h"
#include "formats/tokenizer/vocabulary.h"

/* Writes members or items that are given as JSON with ' for ". */
void pt_put_quoted_json(struct pt_json_writer *json, const char *literal);
/* The members of the outermost object. Only byte-level BPE has a `pre`. */
void pt_put_tokenizer_json(struct pt_json_writer *json, const struct pt_vocabulary *vocabulary,
                           const struct pt_pre_tokenizer *pre);

#endif

/* Writes a vocabulary as the files that transformers loads. */
#ifndef PT_FORMATS_GGUF_TOKENIZER_FILES_H
#define PT_FORMATS_GGUF_TOKENIZER_FILES_H

#include "formats/gguf/keys.h"
#include "formats/tokenizer/pre_tokenizers.h"
#include "formats/tokenizer/vocabulary.h"

/* `pre` is NULL for SentencePiece. The keys give the architecture and the chat templates. */
bool pt_write_tokenizer_files(struct pt_vocabulary *vocabulary, const struct pt_pre_tokenizer *pre,
                              const struct pt_gguf_keys *keys, pt_made_files *files);

#endif

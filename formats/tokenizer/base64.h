/* Base64, in which tiktoken holds its tokens and tokenizer.json its character map. */
#ifndef PT_FORMATS_TOKENIZER_BASE64_H
#define PT_FORMATS_TOKENIZER_BASE64_H

#include "base/text.h"

/* Overwrites `text` with its bytes. False unless it is whole groups of four, padded as Python pads them. */
bool pt_decode_base64(char *text, size_t *size);
void pt_encode_base64(struct pt_text *text, const uint8_t *bytes, size_t size);

#endif

/* Chat templates, between Hugging Face's places for them and GGUF's keys. */
#ifndef PT_FORMATS_GGUF_CHAT_TEMPLATES_H
#define PT_FORMATS_GGUF_CHAT_TEMPLATES_H

#include "base/json_writer.h"
#include "formats/gguf/keys.h"
#include "formats/tokenizer/reading.h"

bool pt_put_template_keys(struct pt_tokenizer_reading *reading, struct pt_gguf_keys *keys);
/* Writes the chat_template member of tokenizer_config.json, if the keys have any. */
bool pt_put_template_member(const struct pt_gguf_keys *keys, struct pt_json_writer *json,
                            struct pt_arena *arena);

/* A copy with a NUL after it. */
char *pt_copy_gguf_string(struct pt_arena *arena, struct pt_gguf_string string);
/* Whether it is UTF-8 and holds no NUL. */
bool pt_gguf_string_is_text(struct pt_gguf_string string);

#endif

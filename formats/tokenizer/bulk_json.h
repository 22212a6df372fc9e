/* Walks the large parts of a tokenizer's JSON and builds no tree: cJSON would take seven times the file's
 * size. A fault sticks and ends every loop, so check `problem` once. */
#ifndef PT_FORMATS_TOKENIZER_BULK_JSON_H
#define PT_FORMATS_TOKENIZER_BULK_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The text must be followed by a NUL. */
struct pt_bulk_json {
    char *at, *end;
    const char *problem;
    bool is_first; /* a bracket was just opened, so no comma is due */
};

/* The first byte of the next token, or NUL. */
char pt_bulk_peek(struct pt_bulk_json *json);
void pt_bulk_refuse(struct pt_bulk_json *json, const char *problem);

void pt_bulk_open(struct pt_bulk_json *json, char bracket);
/* Whether another member or item comes before the closing `bracket`, which is passed otherwise. */
bool pt_bulk_more(struct pt_bulk_json *json, char bracket);

/* These decode a string over its own text, with \u0000 as PT_JSON_NUL_MARK. It is empty after a fault. */
char *pt_bulk_string(struct pt_bulk_json *json);
char *pt_bulk_key(struct pt_bulk_json *json);
uint64_t pt_bulk_count(struct pt_bulk_json *json);

/* These leave the text as it is, and check only enough to find its end. The key is given as it is written. */
const char *pt_bulk_skip_key(struct pt_bulk_json *json);
void pt_bulk_skip_value(struct pt_bulk_json *json);

#endif

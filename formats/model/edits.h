/* The changes that a user asks for in an export's metadata, whatever its format. */
#ifndef PT_FORMATS_MODEL_EDITS_H
#define PT_FORMATS_MODEL_EDITS_H

#include "formats/model/plan.h"

/* What another tokenizer or chat template makes of a pack. The plans of one export share it. */
struct pt_replacement {
    struct pt_pack pack;  /* a copy of the source's, with an overlay */
    struct pt_pack donor; /* that the tokenizer is from, unless that is a folder of files */
    struct pt_arena arena;
    PT_LIST(struct pt_file) inputs; /* only described, so that no output replaces one */
    const char *template;           /* the new default; may be NULL */
    bool has_tokenizer;
    bool is_in_donors_header; /* the tokenizer, which is otherwise in the overlay */
};

/* Takes NULL too. */
void pt_replacement_free(struct pt_replacement *replacement);

static inline bool pt_replaces_tokenizer(const struct pt_plan *plan)
{
    return plan->replacement && plan->replacement->has_tokenizer;
}

/* Says that --chat-template leaves them as they are. */
void pt_note_named_templates(struct pt_findings *findings);

/* The rows of the embedding; 0 if the pack does not show them. */
uint64_t pt_embedding_rows(const struct pt_plan *plan);
/* Whether `tokens` leave more rows without one than padding explains. */
bool pt_leaves_rows_unused(uint64_t tokens, uint64_t rows);
/* Refuses a new tokenizer that does. */
void pt_check_rows_are_used(const struct pt_plan *plan, uint64_t tokens);

/* One --set or --unset, taken apart. Its strings are the plan's. */
struct pt_key_edit {
    const struct pt_plan *plan;
    const char *key;
    const char *type;  /* as in KEY=TYPE:VALUE; NULL if none is stated */
    const char *value; /* NULL to remove the key */
};

/* False, with the cause reported, if it is no text or an earlier edit has its key. `types` ends with NULL. */
bool pt_read_edit(struct pt_plan *plan, size_t index, const char *const *types, struct pt_key_edit *edit);
/* A value as JSON, for the caller to cJSON_Delete(); NULL, with no finding, if it is none. */
cJSON *pt_parse_edit_value(const struct pt_key_edit *edit);

/* The message is "--set KEY: TEXT". Always false. */
bool pt_refuse_edit(const struct pt_key_edit *edit, enum pt_code code, const char *advice, const char *format,
                    ...) PT_PRINTF(4, 5);
/* For an edit that the runtime may not survive. True if the user allowed that. */
bool pt_risk_edit(const struct pt_key_edit *edit, const char *why);
bool pt_is_edited(const struct pt_plan *plan, const char *key);
/* A value for pt_note_edit(). NULL if `value` is. */
const char *pt_show_edited(const cJSON *value, struct pt_arena *arena);
/* A value is NULL where the key is absent. */
void pt_note_edit(const struct pt_key_edit *edit, const char *file, const char *before, const char *after);

#endif

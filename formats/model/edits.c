#include "formats/model/edits.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "formats/model/folding.h"

void pt_replacement_free(struct pt_replacement *replacement)
{
    if (!replacement)
        return;
    pt_pack_free(&replacement->donor);
    pt_arena_free(&replacement->arena);
    free(replacement->inputs.items);
    free(replacement);
}

void pt_note_named_templates(struct pt_findings *findings)
{
    static const char text[] =
        "only the default chat template is replaced; those with a name, such as tool_use, stay";
    const struct pt_finding *said = findings->first;
    while (said && !pt_equal(said->message, text))
        said = said->next;
    if (!said)
        pt_report(findings, PT_EDITED, NULL, NULL, "%s", text);
}

uint64_t pt_embedding_rows(const struct pt_plan *plan)
{
    static const char *const names[] = {"token_embd.weight", "*embed_tokens.weight",
                                        "*word_embeddings.weight", "*wte.weight", NULL};
    uint64_t rows = pt_token_count(&plan->weights);
    for (size_t i = 0; !rows && i < plan->targets.count; i++) {
        const struct pt_target *target = &plan->targets.items[i];
        if (target->shape.rank == 2 && pt_matches_any(target->name, names))
            rows = target->shape.dims[0];
    }
    return rows;
}

bool pt_leaves_rows_unused(uint64_t tokens, uint64_t rows)
{
    /* Published embeddings are padded by a few in a hundred, or to a multiple of this. */
    enum { LARGEST_MULTIPLE = 1024 };
    return tokens + PT_MAX(rows / 8, (uint64_t)LARGEST_MULTIPLE) < rows;
}

void pt_check_rows_are_used(const struct pt_plan *plan, uint64_t tokens)
{
    uint64_t rows = pt_embedding_rows(plan);
    if (pt_leaves_rows_unused(tokens, rows))
        pt_report(plan->pack->findings, PT_WRONG_TOKENIZER, NULL, NULL,
                  "the new tokenizer has only %" PRIu64 " tokens for the embedding's %" PRIu64 " rows",
                  tokens, rows);
}

static bool is_among(const char *const *edits, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        const char *rest = pt_after_prefix(edits[i], key);
        if (rest && (*rest == '=' || !*rest))
            return true;
    }
    return false;
}

bool pt_is_edited(const struct pt_plan *plan, const char *key)
{
    return is_among(plan->options.edits, plan->options.edit_count, key);
}

bool pt_read_edit(struct pt_plan *plan, size_t index, const char *const *types, struct pt_key_edit *edit)
{
    const char *text = plan->options.edits[index];
    size_t length = strcspn(text, "=");
    *edit = (struct pt_key_edit){plan, pt_arena_format(&plan->arena, "%.*s", (int)length, text),
                                 .value = text[length] ? text + length + 1 : NULL};
    if (!edit->key)
        return false;
    for (; *types && edit->value && !edit->type; types++) {
        const char *rest = pt_after_prefix(edit->value, *types);
        if (rest && *rest == ':') {
            edit->type = *types;
            edit->value = rest + 1;
        }
    }
    if (is_among(plan->options.edits, index, edit->key))
        return pt_refuse_edit(edit, PT_BAD_EDIT, "Give each key once.", "the key is given twice");
    return pt_is_utf8(text, strlen(text)) || pt_refuse_edit(edit, PT_BAD_EDIT, NULL, "it is not UTF-8 text");
}

cJSON *pt_parse_edit_value(const struct pt_key_edit *edit)
{
    struct pt_findings *findings = edit->plan->pack->findings;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_text text = {.findings = findings};
    pt_text_format(&text, "%s ", edit->value);
    cJSON *value = text.failed
                       ? NULL
                       : pt_json_parse_value(text.data, text.size, PT_JSON_CONFIG,
                                             (struct pt_json_origin){&quiet, PT_BAD_EDIT, NULL, "it"});
    pt_pass_on_machine_faults(&quiet, findings);
    pt_findings_free(&quiet);
    pt_text_free(&text);
    return value;
}

bool pt_refuse_edit(const struct pt_key_edit *edit, enum pt_code code, const char *advice, const char *format,
                    ...)
{
    /* What could not be parsed or found for want of memory is no fault of the edit. */
    if (edit->plan->pack->findings->status == PT_STATUS_ERROR)
        return false;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return pt_fail_advised(edit->plan->pack->findings, code, advice, NULL, NULL, "%s %s: %s",
                           edit->value ? "--set" : "--unset", edit->key, text);
}

bool pt_risk_edit(const struct pt_key_edit *edit, const char *why)
{
    pt_refuse_edit(edit, PT_UNLOADABLE, "Leave the key as it is, unless you know that it is wrong.",
                   "%s, so %s may not load the output, or may misread it", why,
                   edit->plan->options.writer->runtime);
    return edit->plan->pack->findings->policy.allowed[PT_UNLOADABLE];
}

const char *pt_show_edited(const cJSON *value, struct pt_arena *arena)
{
    enum { MOST_ITEMS = 8, MOST_BYTES = 80 };
    if (!value)
        return NULL;
    struct pt_text text = {.findings = arena->findings};
    pt_fold_value(value, MOST_ITEMS, MOST_BYTES, &text);
    const char *shown = pt_arena_string(arena, pt_text_string(&text));
    pt_text_free(&text);
    return shown;
}

void pt_note_edit(const struct pt_key_edit *edit, const char *file, const char *before, const char *after)
{
    pt_report(edit->plan->pack->findings, PT_EDITED, file, NULL, "%s is %s, and was %s", edit->key,
              after ? after : "removed", before ? before : "absent");
}

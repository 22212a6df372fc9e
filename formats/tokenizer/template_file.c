#include "formats/tokenizer/template_file.h"

#include "base/bytes.h"
#include "base/json.h"
#include "base/text_file.h"
#include "formats/files/sides.h"
#include "formats/tokenizer/template_syntax.h"

#define MAX_TEMPLATE_BYTES (16 * PT_MIB)
#define WHAT_IS_TAKEN "--chat-template takes a Jinja file, or a JSON file with one chat_template."

/* No template starts as a JSON object does, since its first brace opens a tag. */
static bool starts_as_json_object(const char *text)
{
    text += strspn(text, " \t\n");
    return *text == '{' && text[1 + strspn(text + 1, " \t\n")] == '"';
}

/* Gives `text` itself unless it is JSON, which is parsed in a copy. */
static const char *unwrap(const char *text, const char *file, struct pt_arena *arena)
{
    char *copy = pt_arena_string(arena, text);
    if (!copy)
        return NULL;
    bool is_object = starts_as_json_object(text);
    struct pt_findings quiet = PT_FINDINGS_INIT;
    cJSON *root = pt_json_parse_value(
        copy, strlen(copy), PT_JSON_CONFIG,
        (struct pt_json_origin){is_object ? arena->findings : &quiet, PT_BAD_EDIT, file, "the file"});
    const char *inner = is_object ? pt_json_string(root, "chat_template") : cJSON_GetStringValue(root);
    if (is_object && root && !inner)
        pt_report_advised(arena->findings, PT_BAD_EDIT, WHAT_IS_TAKEN, file, NULL,
                          "is JSON, and has no chat_template that is one text");
    bool ok = pt_pass_on_machine_faults(&quiet, arena->findings);
    text = inner ? pt_arena_string(arena, inner) : is_object ? NULL : text;
    cJSON_Delete(root);
    pt_findings_free(&quiet);
    return ok ? text : NULL;
}

const char *pt_read_template_file(const struct pt_file *file, struct pt_arena *arena)
{
    struct pt_text loaded = {.findings = arena->findings};
    if (file->size <= MAX_TEMPLATE_BYTES && !pt_text_load(&loaded, file, PT_BAD_EDIT))
        return NULL;
    const char *text = NULL;
    const char *fault = NULL;
    if (!loaded.data) {
        fault = "is too large for a chat template";
    } else if (strlen(loaded.data) < loaded.size || !pt_is_utf8(loaded.data, loaded.size)) {
        fault = "is not UTF-8 text; save it so";
    } else {
        pt_unify_line_ends(loaded.data);
        text = pt_arena_string(arena, loaded.data);
        text = text ? unwrap(text, file->name, arena) : NULL;
        fault = text ? pt_find_template_fault(text) : NULL;
    }
    if (fault)
        pt_report_advised(arena->findings, PT_BAD_EDIT, WHAT_IS_TAKEN, file->name, NULL, "%s", fault);
    pt_text_free(&loaded);
    return fault ? NULL : text;
}

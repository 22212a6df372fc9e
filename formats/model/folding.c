#include "formats/model/folding.h"

#include <inttypes.h>

#include "formats/model/config_tree.h"

static void fold_string(const char *string, size_t most_bytes, struct pt_text *text)
{
    size_t size = strlen(string);
    size_t shown = PT_MIN(size, most_bytes);
    while (shown > 0 && (string[shown] & 0xC0) == 0x80)
        shown--;
    struct pt_text start = {.findings = text->findings};
    pt_text_append(&start, string, shown);
    pt_print_json_string(pt_text_string(&start), text);
    text->failed |= start.failed;
    pt_text_free(&start);
    if (shown < size)
        pt_text_format(text, "... (%zu bytes)", size);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parsers bound the depth */
void pt_fold_value(const cJSON *value, size_t most_items, size_t most_bytes, struct pt_text *text)
{
    if (cJSON_IsString(value)) {
        fold_string(value->valuestring, most_bytes, text);
        return;
    }
    if (value->valuestring || !(cJSON_IsArray(value) || cJSON_IsObject(value))) {
        pt_text_add(text, value->valuestring    ? value->valuestring
                          : cJSON_IsNull(value) ? "null"
                          : cJSON_IsTrue(value) ? "true"
                                                : "false");
        return;
    }
    uint64_t count = PT_MAX((uint64_t)cJSON_GetArraySize(value), (uint64_t)value->valuedouble);
    size_t shown = 0;
    pt_text_add(text, cJSON_IsArray(value) ? "[" : "{");
    for (const cJSON *item = value->child; item && shown < most_items; item = item->next) {
        pt_text_add(text, shown++ ? ", " : "");
        if (cJSON_IsObject(value)) {
            fold_string(item->string, most_bytes, text);
            pt_text_add(text, ": ");
        }
        pt_fold_value(item, most_items, most_bytes, text);
    }
    pt_text_format(text, "%s%s",
                   shown == count ? ""
                   : shown        ? ", ..."
                                  : "...",
                   cJSON_IsArray(value) ? "]" : "}");
    if (shown < count)
        pt_text_format(text, " (%" PRIu64 " items)", count);
}

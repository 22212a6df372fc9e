#include "formats/model/config_tree.h"

#include "formats/files/sides.h"
#include <stdio.h>

#include "base/json_writer.h"

void pt_print_json_string(const char *string, struct pt_text *text)
{
    struct pt_json_writer json = {.text = *text};
    pt_json_put_string(&json, NULL, string);
    *text = json.text;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void print_item(const cJSON *item, int indent, struct pt_text *text)
{
    if (cJSON_IsString(item)) {
        pt_print_json_string(item->valuestring, text);
    } else if (item->valuestring) {
        pt_text_add(text, item->valuestring);
    } else if (cJSON_IsArray(item) || cJSON_IsObject(item)) {
        const char *brackets = cJSON_IsArray(item) ? "[]" : "{}";
        pt_text_append(text, brackets, 1);
        for (const cJSON *child = item->child; child; child = child->next) {
            pt_text_format(text, "%s\n%*s", child == item->child ? "" : ",", indent + 2, "");
            if (cJSON_IsObject(item)) {
                pt_print_json_string(child->string, text);
                pt_text_add(text, ": ");
            }
            print_item(child, indent + 2, text);
        }
        pt_text_format(text, "%s%*s%c", item->child ? "\n" : "", item->child ? indent : 0, "", brackets[1]);
    } else {
        pt_text_add(text, cJSON_IsNull(item) ? "null" : cJSON_IsTrue(item) ? "true" : "false");
    }
}

void pt_config_print(const cJSON *config, struct pt_text *text)
{
    print_item(config, 0, text);
    pt_text_add(text, "\n");
}

cJSON *pt_config_count(uint64_t count)
{
    char spelling[24];
    snprintf(spelling, sizeof spelling, "%llu", (unsigned long long)count);
    return pt_json_number(spelling);
}

cJSON *pt_config_real(float real)
{
    char spelling[48] = "0";
    for (int digits = 1; digits <= 9 && strtof(spelling, NULL) != real; digits++)
        snprintf(spelling, sizeof spelling, "%.*g", digits, (double)real);
    if (!strstr(spelling, "e-") && (strchr(spelling, 'e') || !strchr(spelling, '.')))
        snprintf(spelling, sizeof spelling, "%.1f", strtod(spelling, NULL));
    return pt_json_number(spelling);
}

void pt_config_remove(cJSON *object, const char *key)
{
    while (cJSON_GetObjectItemCaseSensitive(object, key))
        cJSON_DeleteItemFromObjectCaseSensitive(object, key);
}

cJSON *pt_config_set(struct pt_findings *findings, cJSON *object, const char *key, cJSON *value)
{
    if (key)
        pt_config_remove(object, key);
    return pt_config_add(findings, object, key, value);
}

cJSON *pt_config_add(struct pt_findings *findings, cJSON *object, const char *key, cJSON *value)
{
    if (key ? cJSON_AddItemToObject(object, key, value) : cJSON_AddItemToArray(object, value))
        return value;
    cJSON_Delete(value);
    pt_report_no_memory(findings);
    return NULL;
}

bool pt_overlay_config(struct pt_pack *copy, const char *name, const cJSON *config, struct pt_arena *arena)
{
    struct pt_text text = {.findings = copy->findings};
    pt_config_print(config, &text);
    bool ok = !text.failed && pt_overlay_side(copy, name, text.data, text.size, arena);
    pt_text_free(&text);
    return ok;
}

#include "formats/model/config_tree.h"

#include <stdio.h>

#include "base/json_writer.h"
#include "formats/files/sides.h"

static bool set_spelling(cJSON *item, const char *spelling, size_t size)
{
    item->valuestring = cJSON_malloc(size + 1);
    if (item->valuestring)
        *(char *)mempcpy(item->valuestring, spelling, size) = '\0';
    return item->valuestring != NULL;
}

/* Leaves one byte of each UTF-16 unit. Only ASCII lies outside strings, so the rest may be anything. */
static void narrow(char *text, size_t size)
{
    bool big_endian = (uint8_t)text[0] == 0xFE;
    if (!big_endian && (uint8_t)text[0] != 0xFF)
        return;
    size_t units = size / 2;
    for (size_t i = 0; i < units; i++)
        text[i] = (char)(text[2 * i + !big_endian] ? '?' : text[2 * i + big_endian]);
    text[units] = '\0';
}

/* To the next number, "[", NaN or Infinity outside a string. */
static const char *next_token(const char *at)
{
    for (bool in_string = false; *at && (in_string || !strchr("-0123456789[NI", *at)); at++) {
        in_string ^= *at == '"';
        at += *at == '\\' && at[1];
    }
    return at;
}

/* The tree has the text's order, and an empty array for each NaN and Infinity. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static bool take_spellings(cJSON *item, const char **text)
{
    if (cJSON_IsNumber(item) || cJSON_IsArray(item)) {
        const char *token = next_token(*text);
        size_t size = *token == '[' ? 1 : strcspn(token, ",]} \t\r\n");
        *text = token + size;
        if (*token != '[' && !set_spelling(item, token, size))
            return false;
    }
    for (cJSON *child = item->child; child; child = child->next) {
        if (!take_spellings(child, text))
            return false;
    }
    return true;
}

cJSON *pt_config_read(const struct pt_pack *pack, const char *side_name)
{
    size_t size = 0;
    cJSON *config = pt_parse_side(pack, side_name, PT_BAD_CONFIG);
    char *text = config ? pt_load_side(pack, side_name, &size) : NULL;
    const char *at = text;
    if (text)
        narrow(text, size);
    bool ok = text && take_spellings(config, &at);
    if (text && !ok)
        pt_report_no_memory(pack->findings);
    free(text);
    if (!ok)
        cJSON_Delete(config);
    return ok ? config : NULL;
}

static void print_string(const char *string, struct pt_text *text)
{
    struct pt_json_writer json = {.text = *text};
    pt_json_put_string(&json, NULL, string);
    *text = json.text;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void print_item(const cJSON *item, int indent, struct pt_text *text)
{
    if (cJSON_IsString(item)) {
        print_string(item->valuestring, text);
    } else if (item->valuestring) {
        pt_text_add(text, item->valuestring);
    } else if (cJSON_IsArray(item) || cJSON_IsObject(item)) {
        const char *brackets = cJSON_IsArray(item) ? "[]" : "{}";
        pt_text_append(text, brackets, 1);
        for (const cJSON *child = item->child; child; child = child->next) {
            pt_text_format(text, "%s\n%*s", child == item->child ? "" : ",", indent + 2, "");
            if (cJSON_IsObject(item)) {
                print_string(child->string, text);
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

static cJSON *spelt_number(const char *spelling)
{
    cJSON *item = cJSON_CreateNumber(strtod(spelling, NULL));
    if (item && set_spelling(item, spelling, strlen(spelling)))
        return item;
    cJSON_Delete(item);
    return NULL;
}

cJSON *pt_config_count(uint64_t count)
{
    char spelling[24];
    snprintf(spelling, sizeof spelling, "%llu", (unsigned long long)count);
    return spelt_number(spelling);
}

cJSON *pt_config_real(float real)
{
    char spelling[48] = "0";
    for (int digits = 1; digits <= 9 && strtof(spelling, NULL) != real; digits++)
        snprintf(spelling, sizeof spelling, "%.*g", digits, (double)real);
    if (!strstr(spelling, "e-") && (strchr(spelling, 'e') || !strchr(spelling, '.')))
        snprintf(spelling, sizeof spelling, "%.1f", strtod(spelling, NULL));
    return spelt_number(spelling);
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
    if (key ? cJSON_AddItemToObject(object, key, value) : cJSON_AddItemToArray(object, value))
        return value;
    cJSON_Delete(value);
    pt_report_no_memory(findings);
    return NULL;
}

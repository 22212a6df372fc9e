#include "cli/report_metadata.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/terminal.h"
#include "formats/model/folding.h"

enum { MOST_ITEMS = 8, MOST_BYTES = 1000, MOST_TOKENS = 32, MOST_INNER_MEMBERS = 100, WIDEST_KEY = 44 };

struct printer {
    const cJSON *metadata;
    struct pt_text key, value;
    size_t width;
};

static const char *token_text(const struct printer *printer, const cJSON *id)
{
    const cJSON *token = pt_setting_first(pt_json_member(printer->metadata, "special_tokens"));
    while (token && pt_setting_count(pt_json_member(token, "id"), 0) != pt_setting_count(id, UINT64_MAX))
        token = token->next;
    return pt_json_string(token, "text");
}

static void add_token_texts(struct printer *printer, const cJSON *ids)
{
    size_t count = 0;
    for (const cJSON *id = pt_setting_first(ids); id && count++ < MOST_ITEMS;
         id = id == ids ? NULL : id->next) {
        const char *text = token_text(printer, id);
        if (text)
            pt_text_format(&printer->value, "%s%s", count == 1 ? "  " : " ", text);
    }
}

static bool is_shown_below(const struct printer *printer, const cJSON *value)
{
    const cJSON *each = pt_json_member(printer->metadata, "chat_templates")->child;
    while (each && !(cJSON_IsString(value) && pt_equal(each->valuestring, value->valuestring)))
        each = each->next;
    return each != NULL;
}

/* A table of tokens is one line, as the special tokens are listed anyway. */
static bool is_opened(const cJSON *value)
{
    return cJSON_IsObject(value) && value->child && cJSON_GetArraySize(value) <= MOST_INNER_MEMBERS &&
           !pt_parse_count(value->child->string, 0, UINT64_MAX, &(uint64_t){0});
}

static void print_row(struct printer *printer, const cJSON *member, const char *type)
{
    pt_text_clear(&printer->value);
    pt_text_add(&printer->value, "  ");
    bool is_template = strstr(member->string, "chat_template") != NULL;
    bool is_of_objects = member->child && member->child->child;
    if (is_template && is_shown_below(printer, member))
        pt_text_format(&printer->value, "%zu bytes, shown below", strlen(member->valuestring));
    else
        pt_fold_value(member, is_of_objects && cJSON_IsObject(member) ? 1 : MOST_ITEMS,
                      is_template || is_of_objects ? 80 : MOST_BYTES, &printer->value);
    if (pt_names_tokens(member->string))
        add_token_texts(printer, member);
    printf("  ");
    size_t at = 2 + pt_print_escaped(stdout, pt_text_string(&printer->key), printer->width);
    at += type ? (size_t)printf("  %-5s", type) : 0;
    pt_print_wrapped(stdout, pt_text_string(&printer->value), at, 6);
}

/* Each member goes by its path, as --set takes it. With `measures`, it only finds the widest. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void walk(struct printer *printer, const cJSON *object, const cJSON *types, bool measures)
{
    size_t prefix = printer->key.size;
    const cJSON *type = types ? types->child : NULL;
    for (const cJSON *member = object->child; member && !printer->key.failed; member = member->next) {
        pt_text_format(&printer->key, "%s%s", prefix ? "." : "", member->string);
        if (is_opened(member))
            walk(printer, member, NULL, measures);
        else if (measures)
            printer->width = PT_MIN(PT_MAX(printer->width, printer->key.size), (size_t)WIDEST_KEY);
        else
            print_row(printer, member, type ? type->valuestring : NULL);
        type = type ? type->next : NULL;
        if (printer->key.data)
            printer->key.data[printer->key.size = prefix] = '\0';
    }
}

static void print_heading(struct printer *printer, const char *start, const char *name)
{
    pt_text_clear(&printer->value);
    pt_text_add(&printer->value, start);
    pt_add_escaped(&printer->value, name);
    pt_print_heading(pt_text_string(&printer->value));
}

static void print_section(struct printer *printer, const char *title, const cJSON *value, const cJSON *types)
{
    if (!value->child)
        return;
    print_heading(printer, "", title);
    printer->width = 0;
    if (is_opened(value) || types) {
        walk(printer, value, types, true);
        walk(printer, value, types, false);
        return;
    }
    pt_text_clear(&printer->value);
    pt_fold_value(value, MOST_ITEMS, MOST_BYTES, &printer->value);
    printf("  ");
    pt_print_wrapped(stdout, pt_text_string(&printer->value), 2, 6);
}

static void print_tokens(const cJSON *tokens)
{
    int count = cJSON_GetArraySize(tokens);
    if (count)
        pt_print_heading("Special tokens");
    int shown = 0;
    for (const cJSON *token = tokens->child; token && shown < MOST_TOKENS; token = token->next, shown++) {
        printf("  %7" PRIu64 "  ", pt_setting_count(pt_json_member(token, "id"), 0));
        pt_print_escaped(stdout, pt_json_string(token, "text"), 0);
        printf("\n");
    }
    if (count > shown)
        printf("  and %d more, which --json lists\n", count - shown);
}

/* Line for line, behind a bar, so that no line can pass for the report's own. */
static void print_text(struct printer *printer, const char *text)
{
    while (*text) {
        pt_text_clear(&printer->value);
        for (size_t size = 0; *text && *text != '\n'; text += size) {
            size = *text == '\t' ? 1 : strcspn(text, "\t\n");
            pt_text_append(&printer->value, *text == '\t' ? "    " : text, *text == '\t' ? 4 : size);
        }
        text += *text == '\n';
        pt_print_quoted_line(stdout, pt_text_string(&printer->value));
    }
}

void pt_print_metadata(const cJSON *metadata, struct pt_findings *findings)
{
    struct printer printer = {metadata, .key.findings = findings, .value.findings = findings};
    print_section(&printer, "Header", pt_json_member(metadata, "header"),
                  pt_json_member(metadata, "header_types"));
    for (const cJSON *file = pt_json_member(metadata, "files")->child; file; file = file->next)
        print_section(&printer, file->string, file, NULL);
    print_section(&printer, "Tokenizer", pt_json_member(metadata, "tokenizer"), NULL);
    print_tokens(pt_json_member(metadata, "special_tokens"));
    const char *front_matter = pt_json_string(metadata, "front_matter");
    if (front_matter) {
        pt_print_heading("Model card");
        print_text(&printer, front_matter);
    }
    for (const cJSON *each = pt_json_member(metadata, "chat_templates")->child; each; each = each->next) {
        bool is_named = !pt_equal(each->string, "default");
        print_heading(&printer, is_named ? "Chat template " : "Chat template", is_named ? each->string : "");
        print_text(&printer, each->valuestring);
    }
    const cJSON *unread = pt_json_member(metadata, "unread");
    if (unread->child)
        pt_print_heading("Could not be read");
    for (const cJSON *each = unread->child; each; each = each->next) {
        printf("  ");
        pt_print_wrapped(stdout, each->valuestring, 2, 4);
    }
    pt_text_free(&printer.key);
    pt_text_free(&printer.value);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static void write_value(struct pt_json_writer *json, const char *key, const cJSON *value)
{
    bool is_folded = cJSON_IsArray(value) && value->valuedouble > cJSON_GetArraySize(value);
    if (cJSON_IsNumber(value) || cJSON_IsNull(value)) {
        pt_json_put_literal(json, key, value->valuestring ? value->valuestring : "null");
    } else if (value->valuestring) { /* also NaN and Infinity, which JSON lacks */
        pt_json_put_string(json, key, value->valuestring);
    } else if (cJSON_IsBool(value)) {
        pt_json_put_bool(json, key, cJSON_IsTrue(value));
    } else if (cJSON_IsObject(value)) {
        pt_json_open_object(json, key);
        for (const cJSON *member = value->child; member; member = member->next)
            write_value(json, member->string, member);
        pt_json_close_object(json);
    } else {
        if (is_folded) {
            pt_json_open_object(json, key);
            pt_json_put_count(json, "count", (uint64_t)value->valuedouble);
        }
        pt_json_open_array(json, is_folded ? "first" : key);
        for (const cJSON *item = value->child; item; item = item->next)
            write_value(json, NULL, item);
        pt_json_close_array(json);
        if (is_folded)
            pt_json_close_object(json);
    }
}

void pt_write_metadata(const cJSON *metadata, struct pt_json_writer *json)
{
    write_value(json, "metadata", metadata);
}

/* The values of formulas. */
#include <math.h>

#include "geometry/formula.h"

struct pt_result pt_result_of(const cJSON *setting)
{
    if (!setting || cJSON_IsNull(setting))
        return (struct pt_result){.kind = PT_NULL};
    if (cJSON_IsBool(setting))
        return pt_switch(cJSON_IsTrue(setting));
    if (cJSON_IsString(setting))
        return (struct pt_result){PT_WORD, .word = setting->valuestring,
                                  .size = strlen(setting->valuestring)};
    /* NaN and Infinity are read as empty arrays that keep their spelling. */
    if (!cJSON_IsNumber(setting) && setting->valuestring)
        return (struct pt_result){PT_REAL, .number = strtod(setting->valuestring, NULL)};
    if (!cJSON_IsNumber(setting))
        return (struct pt_result){PT_LIST, .list = setting};
    double number = setting->valuedouble;
    bool is_whole =
        !(setting->type & PT_SETTING_IS_FLOAT) && number == floor(number) && fabs(number) < PT_MAX_WHOLE;
    return (struct pt_result){is_whole ? PT_WHOLE : PT_REAL, .number = number};
}

static const cJSON *first_item(struct pt_result result)
{
    return result.list ? result.list->child : NULL;
}

bool pt_is_true(struct pt_result result)
{
    return result.number != 0 || result.size > 0 || first_item(result);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parsers bound the depth */
bool pt_results_equal(struct pt_result a, struct pt_result b)
{
    if (pt_is_number(a) && pt_is_number(b))
        return a.number == b.number ||
               ((a.kind == PT_REAL || b.kind == PT_REAL) &&
                fabs(a.number - b.number) <= ldexp(fmin(fabs(a.number), fabs(b.number)), -23));
    if (a.kind != b.kind || a.size != b.size || (a.size && memcmp(a.word, b.word, a.size) != 0))
        return false;
    const cJSON *x = first_item(a);
    const cJSON *y = first_item(b);
    for (; x && y && pt_results_equal(pt_result_of(x), pt_result_of(y)); y = y->next)
        x = x->next;
    return !x && !y && a.kind != PT_NO_VALUE;
}

bool pt_result_is_in(struct pt_result result, const cJSON *list)
{
    const cJSON *item = list ? list->child : NULL;
    while (item && !pt_results_equal(result, pt_result_of(item)))
        item = item->next;
    return item != NULL;
}

void pt_result_append(struct pt_result *list, struct pt_result item, struct pt_arena *arena)
{
    static const int types[] = {[PT_NULL] = cJSON_NULL,
                                [PT_WHOLE] = cJSON_Number,
                                [PT_REAL] = cJSON_Number | PT_SETTING_IS_FLOAT,
                                [PT_WORD] = cJSON_String,
                                [PT_LIST] = cJSON_Array};
    cJSON *head = list->list ? (cJSON *)list->list : pt_arena_alloc(arena, 1, sizeof *head);
    cJSON *node = head && list->kind && item.kind ? pt_arena_alloc(arena, 1, sizeof *node) : NULL;
    char *word = node && item.word ? pt_arena_format(arena, "%.*s", (int)item.size, item.word) : NULL;
    if (!node || (item.word && !word)) {
        *list = (struct pt_result){0};
        return;
    }
    *node = (cJSON){.child = (cJSON *)first_item(item),
                    .type = item.kind != PT_SWITCH ? types[item.kind]
                            : item.number != 0     ? cJSON_True
                                                   : cJSON_False,
                    .valuestring = word,
                    .valuedouble = item.number};
    head->type = cJSON_Array;
    cJSON_AddItemToArray(head, node);
    list->list = head;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parsers bound the depth */
void pt_describe_result(struct pt_result result, struct pt_text *text)
{
    enum { LONGEST_WORD = 64, MOST_ITEMS = 16 };
    if (result.kind == PT_WORD) {
        pt_text_format(text, "%.*s", (int)PT_MIN(result.size, (size_t)LONGEST_WORD), result.word);
    } else if (result.kind == PT_WHOLE || result.kind == PT_REAL) {
        pt_text_format(text, result.kind == PT_WHOLE ? "%.0f" : "%.7g", result.number);
    } else if (result.kind == PT_LIST) {
        pt_text_add(text, "[");
        const cJSON *item = first_item(result);
        for (unsigned i = 0; item && i < MOST_ITEMS; item = item->next, i++) {
            pt_text_add(text, i ? ", " : "");
            pt_describe_result(pt_result_of(item), text);
        }
        pt_text_add(text, item ? ", ...]" : "]");
    } else {
        pt_text_add(text, result.kind == PT_NO_VALUE ? "?"
                          : result.kind == PT_NULL   ? "null"
                          : result.number != 0       ? "true"
                                                     : "false");
    }
}

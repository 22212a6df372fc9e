#include "formats/gguf/key_values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/bytes.h"
#include "formats/model/config_tree.h"

/* A list with an item for each layer is whole. */
enum { LONGEST_WHOLE_LIST = 512, ITEMS_OF_A_LONGER_ONE = 16 };

const char *const pt_gguf_type_names[] = {"u8",  "i8",   "u16", "i16", "u32", "i32", "f32",   "bool",
                                          "str", "list", "u64", "i64", "f64", "int", "float", NULL};

cJSON *pt_gguf_string_as_json(struct pt_gguf_string string, struct pt_findings *findings)
{
    char *text = pt_alloc(findings, string.size + 1, 1);
    for (size_t i = 0; text && i < string.size; i++)
        text[i] = (char)(string.data[i] ? string.data[i] : PT_JSON_NUL_MARK);
    cJSON *json = text ? cJSON_CreateString(text) : NULL;
    free(text);
    return json;
}

static cJSON *take_item(struct pt_gguf_value *value, struct pt_findings *findings)
{
    struct pt_gguf_string string;
    if (pt_gguf_next_string(value, &string))
        return pt_gguf_string_as_json(string, findings);
    uint64_t bits = pt_load_le(value->next, pt_gguf_width(value->kind));
    double number = 0;
    char spelling[32];
    pt_gguf_next_number(value, &number);
    if (value->kind == PT_GGUF_BOOL)
        return cJSON_CreateBool(number != 0);
    if (!isfinite(number))
        return cJSON_CreateString(isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
    if (value->kind == PT_GGUF_F32)
        return pt_config_real((float)number);
    if (value->kind == PT_GGUF_U64)
        snprintf(spelling, sizeof spelling, "%" PRIu64, bits);
    else if (value->kind == PT_GGUF_I64)
        snprintf(spelling, sizeof spelling, "%" PRId64, (int64_t)bits);
    else
        snprintf(spelling, sizeof spelling, "%.17g", number);
    return pt_json_number(spelling);
}

cJSON *pt_gguf_value_as_json(struct pt_gguf_value value, struct pt_findings *findings)
{
    uint64_t count = value.left;
    cJSON *json = value.is_array ? cJSON_CreateArray() : take_item(&value, findings);
    if (!json)
        pt_report_no_memory(findings);
    if (!json || !value.is_array)
        return json;
    json->valuedouble = (double)count;
    uint64_t kept = value.kind == PT_GGUF_ARRAY  ? 0
                    : count > LONGEST_WHOLE_LIST ? ITEMS_OF_A_LONGER_ONE
                                                 : count;
    while (kept > 0 && pt_config_set(findings, json, NULL, take_item(&value, findings)))
        kept--;
    return json;
}

/* Strict JSON in, and exact JSON out. */
#include <math.h>

#include "base/json.h"
#include "base/json_writer.h"
#include "tests/support/test.h"

/* The problem that the parser reports; or "" and the object, printed again. */
static const char *parse(const char *json, enum pt_json_dialect dialect, const char **printed)
{
    struct pt_findings findings;
    pt_findings_init(&findings, NULL);
    struct pt_json_origin origin = {&findings, PT_BAD_CONFIG, "f", "it"};
    cJSON *root = pt_json_parse(text("%s", json), strlen(json), dialect, origin);
    expect_count(root != NULL, pt_findings_ok(&findings));
    const char *problem = text("%s", root ? "" : findings.first->message);
    if (root && printed) {
        char *compact = cJSON_PrintUnformatted(root);
        *printed = text("%s", compact);
        cJSON_free(compact);
    }
    cJSON_Delete(root);
    pt_findings_free(&findings);
    return problem;
}

TEST(both_dialects_refuse_what_is_not_json)
{
    static const char *const rows[][2] = {
        {"", "it is empty"},
        {"[]", "other than an object"},
        {"{} 1", "more text after the object, at its byte 3"},
        {"{\"a\":1", "ends before the object"},
        {"{\"a", "ends inside a string"},
        {"{\"a\\", "ends inside a string"},
        {"{\"a\":01}", "malformed number, at its byte 5"},
        {"{\"a\":1.}", "malformed number"},
        {"{\"a\":1e+}", "malformed number"},
        {"{\"a\":-}", "malformed number"},
        {"{\"a\":+1}", "syntax error"},
        {"{\"a\":.5}", "syntax error"},
        {"{\"a\":True}", "syntax error"},
        {"{\"a\" 1}", "syntax error"},
        {"{\"a\":\"\\x\"}", "bad escape"},
        {"{\"a\":\"\\u12g4\"}", "bad escape"},
        {"{\"a\":\"\t\"}", "control character"},
        {"{\"a\":\"\xC0\x80\"}", "not UTF-8"},
        {"{\"a\":\v1}", "outside a string"},
        {"{\"a\":\xC2\xA0 1}", "outside a string"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        expect_contains(parse(rows[i][0], PT_JSON_COUNTS, NULL), rows[i][1]);
        expect_contains(parse(rows[i][0], PT_JSON_CONFIG, NULL), rows[i][1]);
    }
}

TEST(only_a_config_may_have_a_bom_or_python_s_constants)
{
    static const char *const rows[] = {"\xEF\xBB\xBF{}", "{\"a\":NaN}", "{\"a\":Infinity}",
                                       "{\"a\":-Infinity}"};
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_text(parse(rows[i], PT_JSON_CONFIG, NULL), "");
        expect_contains(parse(rows[i], PT_JSON_COUNTS, NULL), "not valid JSON");
    }
}

TEST(a_nul_never_shortens_a_string)
{
    const char *printed = NULL;
    expect_text(parse("{\"a\\u0000b\":\"c\\u0000d\"}", PT_JSON_CONFIG, &printed), "");
    expect_text(printed, "{\"a\uFFFDb\":\"c\uFFFDd\"}");
    expect_text(parse("{\"a\":[\"\\u0000\",\"\\\\u0000\"]}", PT_JSON_COUNTS, &printed), "");
    expect_text(printed, "{\"a\":[\"\uFFFD\",\"\\\\u0000\"]}");
    expect_contains(parse("{\"a\":[],\"b\\u0000\":1}", PT_JSON_COUNTS, NULL), "NUL");
}

TEST(nesting_has_a_limit)
{
    expect_text(parse(text("{\"a\":%s%s}", repeated("[", 127), repeated("]", 127)), PT_JSON_CONFIG, NULL),
                "");
    expect_contains(parse(text("{\"a\":%s%s}", repeated("[", 128), repeated("]", 128)), PT_JSON_CONFIG, NULL),
                    "128 levels");
}

TEST(counts_are_exact_or_refused)
{
    cJSON *numbers = cJSON_Parse("[0, 9007199254740991, 9007199254740992, -1, 0.5, \"1\", null]");
    for (int i = 0; i < 7; i++) {
        uint64_t value = 0;
        expect_count(pt_json_count(cJSON_GetArrayItem(numbers, i), &value), i < 2);
        expect(i != 1 || value == 9007199254740991);
    }
    cJSON_Delete(numbers);
}

TEST(the_writer_escapes_and_keeps_every_digit)
{
    struct pt_json_writer json = {0};
    pt_json_open_object(&json, NULL);
    pt_json_put_string(&json, "a\"b", "\\\n\x1B\xC3\xA9\xFF");
    pt_json_put_counts(&json, "c", (const uint64_t[]){0, UINT64_MAX}, 2);
    pt_json_open_array(&json, "d");
    pt_json_put_string(&json, NULL, NULL);
    pt_json_put_string(&json, NULL, "");
    pt_json_put_real(&json, NULL, 0.1F);
    pt_json_put_real(&json, NULL, INFINITY);
    pt_json_put_counts(&json, NULL, NULL, 0);
    pt_json_put_bool(&json, NULL, true);
    pt_json_close_array(&json);
    pt_json_close_object(&json);
    expect_text(json.text.data,
                "{\"a\\\"b\":\"\\\\\\u000a\\u001b\xC3\xA9\\ufffd\",\"c\":[0,18446744073709551615],"
                "\"d\":[null,\"\",0.100000001,null,[],true]}");
    pt_text_free(&json.text);
}

RUN(CASE(both_dialects_refuse_what_is_not_json), CASE(only_a_config_may_have_a_bom_or_python_s_constants),
    CASE(a_nul_never_shortens_a_string), CASE(nesting_has_a_limit), CASE(counts_are_exact_or_refused),
    CASE(the_writer_escapes_and_keeps_every_digit))

/* Strict JSON in, and exact JSON out. */
#include <fcntl.h>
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
        {"{\"a\":\"\\ud83d\"}", "bad escape"},
        {"{\"a\":\"\\ude22\\ud83d\"}", "bad escape"},
        {"{\"a\":\"\\ud83d\\u0041\"}", "bad escape"},
        {"{\"a\":[1,]}", "syntax error, at its byte 8"},
        {"{\"a\":[,1]}", "syntax error"},
        {"{\"a\":[1}}", "syntax error"},
        {"{\"a\":nul}", "syntax error"},
        {"{\"a\":0x10}", "syntax error"},
        {"{1:2}", "syntax error"},
        {"\xEF\xBB\xBF{}", "outside a string"},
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

TEST(only_a_config_may_have_python_s_constants)
{
    static const char *const rows[] = {"{\"a\":NaN}", "{\"a\":Infinity}", "{\"a\":-Infinity}"};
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

TEST(escapes_are_decoded)
{
    const char *json =
        "\"!\\\"\\\\\\/\\b\\f\\n\\r\\t \\u007F\\u0080é\\u07fF\\u0800\\uFFFF\\ud83d\\uDE22\\u0000.\"";
    cJSON *string =
        pt_json_parse_value(text("%s", json), strlen(json), PT_JSON_TOKENS, (struct pt_json_origin){0});
    expect_text(cJSON_GetStringValue(string),
                "!\"\\/\b\f\n\r\t \x7F\xC2\x80é\u07FF\u0800\xEF\xBF\xBF\U0001F622\xFF.");
    cJSON_Delete(string);
}

TEST(numbers_keep_their_spelling)
{
    static const struct {
        const char *spelling;
        double value;
        int type_in_config, type_in_header;
    } rows[] = {
        {"0", 0, cJSON_Number, cJSON_Number},
        {"18446744073709551616", 0x1p64, cJSON_Number, cJSON_Number},
        {"1.0", 1, cJSON_Number, cJSON_Object},
        {"-3", -3, cJSON_Number, cJSON_Object},
        {"1E-05", 1e-5, cJSON_Number, cJSON_Object},
        {"NaN", 0, cJSON_Array, cJSON_Invalid},
        {"-Infinity", 0, cJSON_Array, cJSON_Invalid},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i].spelling);
        for (int in_header = 0; in_header <= (rows[i].type_in_header != cJSON_Invalid); in_header++) {
            char *json = text(" %s\n", rows[i].spelling);
            cJSON *item = pt_json_parse_value(json, strlen(json), in_header ? PT_JSON_COUNTS : PT_JSON_CONFIG,
                                              (struct pt_json_origin){0});
            expect_count(item->type, in_header ? rows[i].type_in_header : rows[i].type_in_config);
            expect_text(item->valuestring, rows[i].spelling);
            expect(!cJSON_IsNumber(item) || item->valuedouble == rows[i].value);
            cJSON_Delete(item);
        }
    }
}

/* The problem with a file; or else its member "a", if it is parsed and not only checked. */
static const char *read_json_file(struct bytes bytes, bool only_checks)
{
    struct pt_findings findings;
    pt_findings_init(&findings, NULL);
    struct pt_file file;
    write_file("f", bytes);
    expect(pt_file_open(&file, AT_FDCWD, "f", &findings));
    cJSON *root = only_checks ? NULL : pt_json_parse_file(&file, PT_BAD_CONFIG, &findings);
    bool ok = only_checks ? pt_json_check_file(&file, PT_BAD_CONFIG, &findings) : root != NULL;
    expect_count(findings.errors, !ok);
    const char *result = text("%s", !ok ? findings.first->message : root ? pt_json_string(root, "a") : "");
    cJSON_Delete(root);
    pt_file_close(&file);
    pt_findings_free(&findings);
    return result;
}

#define BYTES(literal) copy_bytes(literal, sizeof(literal) - 1)
#define LITTLE(units) BYTES("\xFF\xFE{\0\"\0a\0\"\0:\0\"\0" units)

TEST(a_file_is_read_by_its_mark)
{
    expect_text(read_json_file(BYTES("\xEF\xBB\xBF{\"a\":\"é\"}"), false), "é");
    expect_text(read_json_file(LITTLE("\xAC\x20\x3D\xD8\x22\xDE\"\0}\0"), false), "\u20AC\U0001F622");
    expect_text(read_json_file(BYTES("\xFE\xFF\0{\0\"\0a\0\"\0:\0\"\x20\xAC\0\"\0}"), false), "\u20AC");
    expect_contains(read_json_file(LITTLE("\x3D\xD8\"\0}\0"), false),
                    "half of a surrogate pair, at its byte 14");
    expect_contains(read_json_file(LITTLE("\"\0}\0\n"), false), "UTF-16, but ends inside a character");
    expect_contains(read_json_file(BYTES("\xFF\xFE\xAC\x20\xAC\x20"), false), "outside a string");
    expect_contains(read_json_file(BYTES("\xFF\xFE"), false), "it is empty");
    expect_contains(read_json_file(BYTES("\xEF\xBB\xBF"), false), "it is empty");
}

TEST(a_check_takes_any_value_that_python_reads)
{
    expect_text(read_json_file(BYTES("[NaN, \"\\ud83d\", {\"\\u0000\": null}]"), true), "");
    expect_contains(read_json_file(BYTES("[\"C:\\models\"]"), true), "bad escape, at its byte 4");
    expect_contains(read_json_file(BYTES("[]\0"), true), "outside a string");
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

RUN(CASE(both_dialects_refuse_what_is_not_json), CASE(only_a_config_may_have_python_s_constants),
    CASE(numbers_keep_their_spelling), CASE(escapes_are_decoded), CASE(a_file_is_read_by_its_mark),
    CASE(a_check_takes_any_value_that_python_reads), CASE(a_nul_never_shortens_a_string),
    CASE(nesting_has_a_limit), CASE(counts_are_exact_or_refused),
    CASE(the_writer_escapes_and_keeps_every_digit))

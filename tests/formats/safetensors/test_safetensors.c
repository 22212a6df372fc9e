/* One safetensors file: what the reference reader accepts and refuses. */
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

#define FILE_NAME "one.safetensors"
#define ENTRY(dtype, shape, offsets) \
    "{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"
#define A "\"a\":" ENTRY("F32", "2,3", "0,24")
#define B "\"b\":" ENTRY("F16", "5", "24,34")
#define EMPTY(offsets) "\"e\":" ENTRY("F32", "7,0", offsets)

TEST(accepted_headers_round_trip)
{
    static const struct {
        const char *what, *header;
        size_t data, tensors;
    } rows[] = {
        {"two tensors", "{" A "," B "}", 34, 2},
        {"JSON order unlike data order", "{" B "," A "}", 34, 2},
        {"no tensors", "{}", 0, 0},
        {"whitespace after the object", "{" A "} \t\r\n", 24, 1},
        {"whitespace before the object", " \t\r\n{" A "}", 24, 1},
        {"a key twice in the metadata", "{\"__metadata__\":{\"k\":\"1\",\"k\":\"2\"}," A "}", 24, 1},
        {"null metadata", "{" A ",\"__metadata__\":null}", 24, 1},
        {"a NUL in the metadata", "{\"__metadata__\":{\"k\\u0000\":\"a\\u0000b\"}," A "}", 24, 1},
        {"an unknown field",
         "{\"a\":{\"x\":[-1.5e3,{}],\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[0,3]}}", 3, 1},
        {"an empty name", "{\"\":" ENTRY("U8", "3", "0,3") "}", 3, 1},
        {"a tensor as an array", "{\"a\":[\"F32\",[2,3],[0,24]]}", 24, 1},
        {"a scalar", "{\"a\":" ENTRY("I64", "", "0,8") "}", 8, 1},
        {"an empty tensor first", "{" A "," EMPTY("0,0") "}", 24, 2},
        {"an empty tensor between two", "{" A "," B "," EMPTY("24,24") "}", 34, 3},
        {"an empty tensor last", "{" EMPTY("24,24") "," A "}", 24, 2},
        {"unaligned data", "{\"a\":" ENTRY("U8", "3", "0,3") ",\"b\":" ENTRY("F64", "2", "3,19") "}", 19, 2},
        {"BOOL bytes other than 0 and 1", "{\"a\":" ENTRY("BOOL", "9", "0,9") "}", 9, 1},
        {"names that differ in case", "{" A ",\"A\":" ENTRY("U8", "1", "24,25") "}", 25, 2},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s", rows[i].what);
        write_raw_safetensors(FILE_NAME, rows[i].header, rows[i].data);
        expect_count(expect_clean(expect_round_trip(FILE_NAME))->pack.tensors.count, rows[i].tensors);
    }
}

struct refusal {
    const char *what, *header;
    size_t data;
    const char *code, *says[2];
};

static void expect_refusals(const struct refusal *rows, size_t count)
{
    for (const struct refusal *row = rows; row < rows + count; row++) {
        begin_row("%s", row->what);
        write_raw_safetensors(FILE_NAME, row->header, row->data);
        struct outcome *outcome = expect_codes(import(FILE_NAME, "out.pack"), row->code);
        expect_finding(outcome, row->code, FILE_NAME, row->says[0], row->says[1]);
        expect_text(list_files("."), FILE_NAME);
    }
}

TEST(tensors_must_tile_the_data)
{
    static const struct refusal rows[] = {
        {"a hole",
         "{" A ",\"b\":" ENTRY("U8", "5", "25,30") "}",
         30,
         "bad-offset",
         {"tensor b", "hole after a"}},
        {"a hole at the start",
         "{\"b\":" ENTRY("U8", "5", "1,6") "}",
         6,
         "bad-offset",
         {"hole after the header"}},
        {"an overlap",
         "{" A ",\"b\":" ENTRY("U8", "5", "23,28") "}",
         28,
         "bad-offset",
         {"tensor b", "inside a"}},
        {"two names for one range",
         "{" A ",\"b\":" ENTRY("U8", "24", "0,24") "}",
         24,
         "bad-offset",
         {"inside a"}},
        {"an empty tensor inside one",
         "{" A "," EMPTY("8,8") "}",
         24,
         "bad-offset",
         {"tensor e", "inside a"}},
        {"an end before the start",
         "{\"b\":" ENTRY("U8", "5", "7,2") "}",
         7,
         "bad-offset",
         {"offset 2", "at 7"}},
        {"a trailing byte", "{" A "}", 25, "trailing-bytes", {"has 90 bytes", "ends at 89"}},
        {"data and no tensor", "{}", 1, "trailing-bytes", {"has 11 bytes", "ends at 10"}},
        {"a missing byte", "{" A "}", 23, "truncated", {"has 88 bytes", "describes 89"}},
        {"the first cut tensor", "{" B "," A "}", 20, "truncated", {"tensor a is the first"}},
        {"a name twice",
         "{" A ",\"a\":" ENTRY("U8", "5", "24,29") "}",
         29,
         "duplicate-tensor",
         {"tensor a", "twice"}},
        {"a name twice, once escaped",
         "{" A ",\"\\u0061\":" ENTRY("U8", "5", "24,29") "}",
         29,
         "duplicate-tensor",
         {"tensor a"}},
    };
    expect_refusals(rows, COUNT(rows));
}

TEST(spans_must_follow_from_dtype_and_shape)
{
    static const struct refusal rows[] = {
        {"too short",
         "{\"a\":" ENTRY("F32", "2,3", "0,20") "}",
         20,
         "size-mismatch",
         {"spans 20", "F32 [2, 3] needs 24"}},
        {"too long",
         "{\"a\":" ENTRY("F16", "2,3", "0,24") "}",
         24,
         "size-mismatch",
         {"spans 24", "needs 12"}},
        {"a scalar of no bytes",
         "{\"a\":" ENTRY("F32", "", "0,0") "}",
         0,
         "size-mismatch",
         {"spans 0", "needs 4"}},
        {"half a byte",
         "{\"a\":" ENTRY("F4", "3", "0,2") "}",
         2,
         "size-mismatch",
         {"F4 [3]", "whole number"}},
        {"six-bit leftovers",
         "{\"a\":" ENTRY("F6_E2M3", "2", "0,2") "}",
         2,
         "size-mismatch",
         {"F6_E2M3 [2]"}},
        {"elements that wrap to 0",
         "{\"a\":" ENTRY("U8", "4294967296,4294967296", "0,0") "}",
         0,
         "size-mismatch",
         {"overflows"}},
        {"bytes that wrap to 0",
         "{\"a\":" ENTRY("F64", "2147483648,1073741824", "0,0") "}",
         0,
         "size-mismatch",
         {"too large"}},
        {"a dtype in lower case", "{\"a\":" ENTRY("f32", "1", "0,4") "}", 4, "unsupported-type", {"\"f32\""}},
        {"a dtype that a NUL cuts short",
         "{\"a\":" ENTRY("F32\\u0000x", "1", "0,4") "}",
         4,
         "unsupported-type",
         {"tensor a"}},
        {"a ggml type", "{\"a\":" ENTRY("Q4_0", "32", "0,18") "}", 18, "unsupported-type", {"\"Q4_0\""}},
    };
    expect_refusals(rows, COUNT(rows));
}

TEST(malformed_headers_are_refused)
{
    static const struct refusal rows[] = {
        {"no header", "", 0, "truncated", {"has 8 bytes"}},
        {"a header of no bytes", "", 24, "bad-header", {"does not start as a safetensors"}},
        {"a BOM", "\xEF\xBB\xBF{" A "}", 24, "bad-header", {"does not start as a safetensors"}},
        {"an array", "[1, 2]", 0, "bad-header", {"does not start as a safetensors"}},
        {"two objects", "{" A "}{}", 24, "bad-header", {"more text after", "byte 57"}},
        {"a trailing comma", "{" A ",}", 24, "bad-header", {"syntax error"}},
        {"a name that is not UTF-8",
         "{\"\xC3(\":" ENTRY("U8", "1", "0,1") "}",
         1,
         "bad-header",
         {"not UTF-8"}},
        {"a NUL in a name", "{\"a\\u0000b\":" ENTRY("U8", "1", "0,1") "}", 1, "bad-header", {"NUL"}},
        {"metadata twice",
         "{\"__metadata__\":{},\"__metadata__\":{}}",
         0,
         "duplicate-key",
         {"__metadata__ twice"}},
        {"a number in the metadata",
         "{\"__metadata__\":{\"step\":7}}",
         0,
         "bad-header",
         {"step", "not a string"}},
        {"metadata that is text", "{\"__metadata__\":\"pt\"}", 0, "bad-header", {"not an object"}},
        {"a field twice",
         "{\"a\":{\"shape\":[1],\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}",
         1,
         "duplicate-key",
         {"tensor a", "shape twice"}},
        {"no dtype", "{\"a\":{\"shape\":[1],\"data_offsets\":[0,1]}}", 1, "bad-header", {"has no dtype"}},
        {"no shape", "{\"a\":{\"dtype\":\"U8\",\"data_offsets\":[0,1]}}", 1, "bad-header", {"has no shape"}},
        {"no offsets", "{\"a\":{\"dtype\":\"U8\",\"shape\":[1]}}", 1, "bad-header", {"has no data_offsets"}},
        {"a number for a tensor", "{\"a\":7}", 0, "bad-header", {"tensor a", "not described"}},
        {"a short array for a tensor", "{\"a\":[\"U8\",[1]]}", 1, "bad-header", {"not described"}},
        {"a number for a dtype", "{\"a\":[7,[1],[0,1]]}", 1, "bad-header", {"dtype that is not a string"}},
        {"2.0 in a shape", "{\"a\":" ENTRY("U8", "2.0", "0,2") "}", 2, "bad-header", {"tensor a", "shape"}},
        {"an exponent in a shape", "{\"a\":" ENTRY("U8", "2e0", "0,2") "}", 2, "bad-header", {"shape"}},
        {"a negative dimension", "{\"a\":" ENTRY("U8", "-2,-1", "0,2") "}", 2, "bad-header", {"shape"}},
        {"three offsets", "{\"a\":" ENTRY("U8", "2", "0,2,2") "}", 2, "bad-header", {"data_offsets"}},
        {"one offset", "{\"a\":" ENTRY("U8", "2", "2") "}", 2, "bad-header", {"data_offsets"}},
        {"an inexact offset",
         "{\"a\":" ENTRY("U8", "2", "0,9007199254740993") "}",
         2,
         "bad-header",
         {"2^53"}},
    };
    expect_refusals(rows, COUNT(rows));
}

TEST(nul_padding_is_refused)
{
    write_raw_safetensors(FILE_NAME, "{" A "} ", 24);
    expect_clean(measure(FILE_NAME));
    patch_file(FILE_NAME, file_size(FILE_NAME) - 25, "", 1);
    expect_finding(expect_codes(measure(FILE_NAME), "bad-header"), "bad-header", "byte 57");
}

TEST(a_header_may_start_with_much_whitespace)
{
    for (size_t spaces = 30; spaces < 70; spaces++) {
        name_row("%zu spaces", spaces);
        write_raw_safetensors("no-extension", text("%s{" A "}", repeated(" ", spaces)), 24);
        expect_count(expect_clean(measure("no-extension"))->pack.tensors.count, 1);
    }
}

TEST(the_header_length_has_a_limit)
{
    struct bytes start = {0};
    add_number(&start, 8, 100000001, false);
    add_text(&start, "{}");
    write_file(FILE_NAME, start);
    expect_finding(expect_codes(measure(FILE_NAME), "bad-header"), "bad-header", "100000001", "file has 10");
    resize_file(FILE_NAME, 8 + 100000001);
    expect_finding(expect_codes(measure(FILE_NAME), "limit-exceeded"), "limit-exceeded",
                   "limit is 100000000");

    start.data[0]--;
    write_file(FILE_NAME, start);
    expect_finding(expect_codes(measure(FILE_NAME), "truncated"), "truncated", "needs 100000008");
}

TEST(rank_and_name_length_have_limits)
{
    write_raw_safetensors(FILE_NAME, text("{\"a\":[\"U8\",[%s3],[0,3]]}", repeated("1,", 63)), 3);
    expect_clean(expect_round_trip(FILE_NAME));
    write_raw_safetensors(FILE_NAME, text("{\"a\":[\"U8\",[%s3],[0,3]]}", repeated("1,", 64)), 3);
    expect_finding(expect_codes(measure(FILE_NAME), "limit-exceeded"), "limit-exceeded", "65 axes", "64");

    /* A name with this word in it grows in the container, which must still be readable. */
    const char *longest = text("packtool.%s", repeated("n", 65535 - 9));
    write_raw_safetensors(FILE_NAME, text("{\"%s\":[\"U8\",[3],[0,3]]}", longest), 3);
    expect_clean(expect_round_trip(FILE_NAME));
    write_raw_safetensors(FILE_NAME, text("{\"%sn\":[\"U8\",[3],[0,3]]}", longest), 3);
    expect_finding(expect_codes(measure(FILE_NAME), "limit-exceeded"), "limit-exceeded", "packtool.nn",
                   "65535");
}

TEST(escaped_names_are_unescaped)
{
    write_raw_safetensors(FILE_NAME, "{\"\\u00e9\\n\\\"\\\\\\ud83d\\ude00\":[\"U8\",[3],[0,3]]}", 3);
    expect_clean(expect_round_trip(FILE_NAME));
    expect_text(measure("round.pack")->pack.by_name[0].name, "\xC3\xA9\n\"\\\xF0\x9F\x98\x80");
}

TEST(every_dtype_is_read_at_every_misalignment)
{
    size_t dtypes = 0;
    for (const struct type *type = all_types; type->name; type++) {
        if (!type->in_safetensors)
            continue;
        dtypes++;
        begin_row("%s", type->name);
        struct model model = {0};
        add_tensor_of(&model, "w", type, SHAPE(7, 52));
        write_safetensors(FILE_NAME, &model);
        struct outcome *outcome = expect_clean(expect_round_trip(FILE_NAME));
        expect_text(pt_tensor_type_name(&outcome->pack.tensors.items[0]), type->name);
        bool has_no_float32 = pt_equal(type->name, "C64") || pt_after_prefix(type->name, "F6_");
        expect_count(count_findings(outcome, "no-float32"), has_no_float32);
        expect_count(outcome->proof.values_compared, has_no_float32 ? 0 : 7 * 52);
        for (int shift = 0; shift < 8; shift++) {
            write_safetensors_with_header(FILE_NAME, text("%s%*s", safetensors_header(&model), shift, ""),
                                          &model);
            expect_text(content_id(verify(FILE_NAME)), content_id(outcome));
        }
    }
    expect_count(dtypes, 22);
}

TEST(every_cut_is_refused)
{
    write_raw_safetensors(FILE_NAME, "{" A "," B "}", 34);
    for (uint64_t size = file_size(FILE_NAME); size-- > 0;) {
        name_row("%" PRIu64 " bytes", size);
        resize_file(FILE_NAME, size);
        expect_codes(measure(FILE_NAME), "truncated");
    }
}

TEST(all_faults_of_a_header_are_named)
{
    write_raw_safetensors(FILE_NAME,
                          "{\"a\":[\"F32\",[5],[0,24]],\"b\":[\"X9\",[1],[24,25]],\"c\":[\"U8\",[4],[27,31]],"
                          "\"d\":[\"U8\",[9],[31,40]],\"__metadata__\":{\"k\":1}}",
                          35);
    struct outcome *outcome =
        expect_codes(measure(FILE_NAME), "bad-header bad-offset size-mismatch truncated unsupported-type");
    expect_finding(outcome, "size-mismatch", "tensor a ");
    expect_finding(outcome, "unsupported-type", "tensor b ");
    expect_finding(outcome, "bad-offset", "tensor c ");
    expect_finding(outcome, "truncated", "tensor d ");
    expect_count(outcome->findings.status, PT_STATUS_DAMAGED);
    expect_count(outcome->pack.tensors.count, 4);
}

TEST(offsets_beyond_4_gib_are_exact)
{
    struct model model = {.hollow = true};
    add_tensor(&model, "large", "U8", SHAPE(5000000001));
    add_tensor(&model, "after", "F32", SHAPE(3));
    write_safetensors(FILE_NAME, &model);
    struct outcome *outcome = expect_clean(measure(FILE_NAME));
    expect_count(outcome->pack.map.segments.items[1].parts[0].offset, file_size(FILE_NAME) - 12);
    expect_text(witnesses_of(outcome, "tensor_bytes"),
                "dtypes and shapes=5000000013, data offsets=5000000013");
}

RUN(CASE(accepted_headers_round_trip), CASE(tensors_must_tile_the_data),
    CASE(spans_must_follow_from_dtype_and_shape), CASE(malformed_headers_are_refused),
    CASE(nul_padding_is_refused), CASE(a_header_may_start_with_much_whitespace),
    CASE(the_header_length_has_a_limit), CASE(rank_and_name_length_have_limits),
    CASE(escaped_names_are_unescaped), CASE(every_dtype_is_read_at_every_misalignment),
    CASE(every_cut_is_refused), CASE(all_faults_of_a_header_are_named), CASE(offsets_beyond_4_gib_are_exact))

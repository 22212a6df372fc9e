/* Findings, text, names, hashing and the cursor. */
#include <fcntl.h>

#include "base/cursor.h"
#include "base/folder.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/name_sort.h"
#include "base/text.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

TEST(the_weightiest_error_gives_the_status)
{
    /* Each outweighs those before it. */
    static const struct {
        enum pt_code code;
        int exit_code;
    } rows[] = {{PT_EXTRA_TENSOR, 0}, {PT_NON_FINITE, 0}, {PT_NEWER_VERSION, 3},
                {PT_TRUNCATED, 1},    {PT_IO_ERROR, 4},   {PT_USAGE, 2}};
    for (size_t a = 0; a < COUNT(rows); a++) {
        for (size_t b = 0; b < COUNT(rows); b++) {
            struct pt_findings findings;
            pt_findings_init(&findings, NULL);
            pt_report(&findings, rows[a].code, "f", "t", "is %d", 7);
            pt_report(&findings, rows[b].code, NULL, NULL, "alone");
            expect_count(findings.status, rows[PT_MAX(a, b)].exit_code);
            expect_text(findings.first->message, "f: tensor t is 7");
            expect_text(findings.last->message, "alone");
            pt_findings_free(&findings);
        }
    }
}

TEST(strict_promotes_warnings_but_not_notes)
{
    for (enum pt_code code = 0; code < PT_CODE_COUNT; code++) {
        const struct pt_code_info *info = pt_code_info(code);
        name_row("%s", info->name);
        struct pt_findings findings;
        pt_findings_init(&findings, &(struct pt_policy){.strict = true});
        pt_report(&findings, code, NULL, NULL, "text");
        expect_count(pt_findings_ok(&findings), info->kind == PT_KIND_NOTE || code == PT_DISTRUSTED_DEVICE);
        expect_count(info->advice == NULL, info->kind == PT_KIND_NOTE);
        pt_findings_free(&findings);
    }
}

TEST(utf8_at_both_sides_of_each_limit)
{
    static const char *const rows[][2] = {
        {"\x7F", "\x80"},
        {"\xC2\x80", "\xC1\xBF"},
        {"\xDF\xBF", "\xDF\xC0"},
        {"\xE0\xA0\x80", "\xE0\x9F\xBF"},
        {"\xED\x9F\xBF", "\xED\xA0\x80"},
        {"\xEF\xBF\xBF", "\xEF\xBF"},
        {"\xF0\x90\x80\x80", "\xF0\x8F\xBF\xBF"},
        {"\xF4\x8F\xBF\xBF", "\xF4\x90\x80\x80"},
        {"\xF1\x80\x80\x80", "\xF5\x80\x80\x80"},
        {"\xE1\x80\x80", "\xE1\x80("},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("row %zu", i);
        expect(pt_is_utf8(rows[i][0], strlen(rows[i][0])) && !pt_is_utf8(rows[i][1], strlen(rows[i][1])));
    }
}

TEST(a_safe_name_stays_inside_its_folder)
{
    static const char *const rows[][2] = {{"a", ""},         {"a/b", "/a"},       {"...", ".."},
                                          {".a", "."},       {"a/..b", "a/../b"}, {"a./b", "a/./b"},
                                          {"a/b/c", "a//c"}, {"a..", "a/.."},     {"ab", "a/"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        name_row("%s", rows[i][0]);
        expect(pt_is_safe_name(rows[i][0]) && !pt_is_safe_name(rows[i][1]));
    }
}

TEST(formatted_text_of_any_length)
{
    struct pt_text grown = {0};
    size_t size = 0;
    for (int width = 0; width < 600; size += (size_t)width++ + 1)
        pt_text_format(&grown, "%*s|", width, "");
    expect(grown.size == size && strlen(grown.data) == size && grown.data[size - 1] == '|');
    pt_text_free(&grown);
}

TEST(a_leaf_sum_is_the_same_in_pieces_of_any_size)
{
    enum { SIZE = 3 * PT_LEAF_BYTES + 77 };
    static const size_t pieces[] = {1, 4096, PT_LEAF_BYTES - 1, PT_LEAF_BYTES, PT_LEAF_BYTES + 1, SIZE};
    uint8_t *bytes = scratch_alloc(SIZE);
    random_bytes(bytes, SIZE, &(uint64_t){1});
    for (size_t i = 0; i < COUNT(pieces); i++) {
        struct pt_leaf_stream *stream = scratch_alloc(sizeof *stream);
        for (size_t at = 0; at < SIZE; at += pieces[i])
            pt_leaf_stream_add(stream, bytes + at, PT_MIN(pieces[i], SIZE - at));
        expect(pt_digest_equal(pt_leaf_stream_sum(stream), pt_leaf_sum(bytes, SIZE, 0)));
    }
    struct pt_digest sum = {1, UINT64_MAX};
    pt_digest_add(&sum, (struct pt_digest){2, 5});
    char digits[PT_DIGEST_TEXT_SIZE];
    expect_text(pt_digest_text(sum, digits), "00000000000000040000000000000004");
    expect_text(pt_digest_text(pt_hash("", 0), digits), "99aa06d3014798d86001c324468d497f");
}

TEST(a_cursor_reads_across_its_window_and_an_overrun_sticks)
{
    struct bytes bytes = copy_bytes(NULL, 70001);
    random_bytes(bytes.data, bytes.size, &(uint64_t){2});
    write_file("f", bytes);
    struct pt_file file;
    expect(pt_file_open(&file, AT_FDCWD, "f", NULL));
    struct pt_cursor *cursor = scratch_alloc(sizeof *cursor);
    pt_cursor_init(cursor, &file, NULL);
    for (size_t at = 0; at < 70000; at += 7)
        expect_count(pt_cursor_number(cursor, 7), load_number(bytes.data + at, 7));
    expect(pt_cursor_has(cursor, 1, 1) && !cursor->stopped);
    expect_count(pt_cursor_number(cursor, 2), 0);
    expect(cursor->overrun && cursor->position == 70000 && pt_cursor_number(cursor, 1) == 0);

    pt_cursor_init(cursor, &file, NULL);
    cursor->big_endian = true;
    expect_count(pt_cursor_number(cursor, 2), bytes.data[0] << 8 | bytes.data[1]);
    pt_cursor_skip(cursor, 1ULL << 61, 8); /* which wraps to 0 */
    expect(cursor->overrun && cursor->position == 2);
    pt_file_close(&file);
}

struct numbered_name {
    const char *name;
    size_t number, payload;
};

static int by_name_then_number(const void *left, const void *right)
{
    const struct numbered_name *a = left;
    const struct numbered_name *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* Few letters give repeated names, and names that end within another's, at each place of a key. */
TEST(names_sort_bytewise_and_equal_ones_keep_their_order)
{
    enum { MOST = 3000, LONGEST = 40 };
    static char names[MOST][LONGEST + 1];
    static struct numbered_name sorted[MOST];
    static struct numbered_name expected[MOST];
    struct pt_findings findings = PT_FINDINGS_INIT;
    uint64_t seed = 1;
    for (size_t count = 0; count <= MOST; count += 1 + count / 4) {
        for (size_t i = 0; i < count; i++) {
            size_t length = next_random(&seed) % (LONGEST + 1);
            for (size_t at = 0; at < length; at++)
                names[i][at] = "\x01.z\xFF"[next_random(&seed) % 16 ? 1 : next_random(&seed) % 4];
            names[i][length] = '\0';
            sorted[i] = expected[i] = (struct numbered_name){names[i], i, ~i};
        }
        pt_sort(expected, count, sizeof *expected, by_name_then_number);
        expect(pt_sort_by_name(sorted, count, sizeof *sorted, &findings));
        expect(memcmp(sorted, expected, count * sizeof *sorted) == 0);
    }
}

RUN(CASE(names_sort_bytewise_and_equal_ones_keep_their_order), CASE(the_weightiest_error_gives_the_status),
    CASE(strict_promotes_warnings_but_not_notes), CASE(utf8_at_both_sides_of_each_limit),
    CASE(a_safe_name_stays_inside_its_folder), CASE(formatted_text_of_any_length),
    CASE(a_leaf_sum_is_the_same_in_pieces_of_any_size),
    CASE(a_cursor_reads_across_its_window_and_an_overrun_sticks))

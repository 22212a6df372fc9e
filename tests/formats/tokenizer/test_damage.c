/* Files cut at every length or changed at every byte, and every allocation failing in turn. */
#include "formats/gguf/gguf.h"
#include "tests/formats/tokenizer/fixtures.h"
#include "tests/support/allocations.h"

static bool convert_and_rebuild(struct conversion *made, uint64_t rows)
{
    const struct pt_pack *pack = &made->outcome->pack;
    made->ok = pt_tokenizer_to_gguf(pack, request_for(rows), &made->keys) &&
               pt_tokenizer_from_gguf(pack, &made->keys, &made->files);
    return made->ok && pt_findings_ok(pack->findings);
}

/* A cut file is refused, unless it is of lines, which have no end to miss. A changed one may still be a
 * tokenizer, but then a whole one. */
static void damage_each_byte(const char *path, uint64_t rows, size_t bytes_to_change)
{
    struct bytes whole = read_file(path);
    bool is_in_lines = pt_ends_with(path, ".txt") || strstr(path, "tiktoken");
    for (size_t at = 0; at < whole.size; at += at < bytes_to_change ? 1 : 17) {
        const void *mark = scratch_mark();
        name_row("%s, byte %zu", path, at);
        write_file(path, copy_bytes(whole.data, at));
        expect(!convert(rows)->ok || is_in_lines);
        for (const char *byte = "\"\\]\x80"; *byte; byte++) {
            write_file(path, whole);
            patch_file(path, at, byte, 1);
            struct conversion *made = begin_conversion();
            bool ok = convert_and_rebuild(made, rows);
            expect_count(ok, pt_findings_ok(&made->outcome->findings));
            struct pt_gguf_value tokens;
            expect(!ok ||
                   (pt_gguf_find(&made->keys, "tokenizer.ggml.tokens", &tokens) && tokens.left == rows));
        }
        scratch_release(mark);
    }
}

TEST(tokenizer_json)
{
    write_byte_level();
    damage_each_byte("pack/tokenizer.json", BYTE_LEVEL_ROWS, SIZE_MAX);
}

TEST(tokenizer_model)
{
    write_model();
    damage_each_byte("pack/tokenizer.model", PIECE_ROWS, 130);
}

static const struct {
    void (*write)(void);
    const char *path;
    uint64_t rows;
} others[] = {{write_wordpiece, "pack/tokenizer.json", WORDPIECE_ROWS},
              {write_vocab_txt, "pack/vocab.txt", WORDPIECE_ROWS},
              {write_unigram, "pack/tokenizer.json", UNIGRAM_ROWS},
              {write_tiktoken, "pack/tiktoken.model", RANK_ROWS},
              {write_tekken, "pack/tekken.json", RANK_ROWS}};

TEST(the_other_kinds)
{
    for (size_t i = 0; i < COUNT(others); i++) {
        begin_row("%zu", i);
        others[i].write();
        damage_each_byte(others[i].path, others[i].rows, SIZE_MAX);
    }
}

static void fail_each_allocation(uint64_t rows)
{
    write_text("pack/chat_template.jinja", "template");
    struct conversion *expected = begin_conversion();
    expect(convert_and_rebuild(expected, rows));
    long failures = 0;
    for (bool was_reached = true; was_reached; failures += was_reached) {
        const void *mark = scratch_mark();
        name_row("allocation %ld", failures);
        struct conversion *made = begin_conversion();
        fail_allocation_after(failures);
        convert_and_rebuild(made, rows);
        was_reached = stop_failing_allocations();
        if (was_reached)
            expect_contains(codes_of(made->outcome), "out-of-memory");
        for (size_t i = 0; made->ok && i < 2; i++)
            expect_text(made->files.items[i].bytes.data, expected->files.items[i].bytes.data);
        scratch_release(mark);
    }
    expect(failures > 10);
}

TEST(byte_level_without_memory)
{
    write_byte_level();
    fail_each_allocation(BYTE_LEVEL_ROWS);
}

TEST(sentencepiece_without_memory)
{
    write_model();
    write_pieces_json();
    fail_each_allocation(PIECE_ROWS);
}

TEST(the_other_kinds_without_memory)
{
    for (size_t i = 0; i < COUNT(others); i++) {
        begin_row("%zu", i);
        others[i].write();
        fail_each_allocation(others[i].rows);
    }
}

RUN(CASE(the_other_kinds), CASE(the_other_kinds_without_memory), CASE(tokenizer_json), CASE(tokenizer_model),
    CASE(byte_level_without_memory), CASE(sentencepiece_without_memory))

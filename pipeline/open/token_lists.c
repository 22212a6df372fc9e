/* merges.txt, vocab.txt and tiktoken.model have no mark at their end, so only another file can show that one
 * was cut. */
#include <inttypes.h>

#include "formats/files/sides.h"
#include "pipeline/open/companion_checks.h"

/* Published vocabularies have a few made-up words, and embeddings are padded to a multiple of this. */
enum { SPARE_TOKENS = 128 };
/* The ids that follow tiktoken's ranks, for special tokens. */
enum { RESERVED_TOKENS = 1024 };

struct lines {
    uint64_t count;
    bool last_is_open; /* no line break ends it */
};

static bool count_lines(const struct pt_pack *pack, const char *name, struct lines *lines)
{
    size_t size = 0;
    char *text = pt_load_side(pack, name, &size);
    if (!text)
        return false;
    lines->last_is_open = size > 0 && text[size - 1] != '\n';
    lines->count = lines->last_is_open;
    for (size_t i = 0; i < size; i++)
        lines->count += text[i] == '\n';
    free(text);
    return true;
}

/* In byte-level BPE, a token of several characters is the result of a merge, unless it is a special one.
 * Those have a bracket or a real space. Gives 0 for any other kind of vocabulary. */
static uint64_t count_merged_tokens(const struct pt_pack *pack)
{
    size_t size = 0;
    char *text = pt_has_side(pack, "vocab.json") ? pt_load_side(pack, "vocab.json", &size) : NULL;
    if (!text)
        return 0;
    struct pt_json_scanner json = pt_json_scan(text, size, PT_JSON_TOKENS, (struct pt_json_origin){0});
    uint64_t count = 0;
    bool is_byte_level = false;
    pt_json_enter(&json, '{');
    for (const char *token; (token = pt_json_next_key(&json)); pt_json_skip(&json)) {
        size_t length = strlen(token);
        if (length == 0 || pt_utf8_length((const uint8_t *)token, length) == length || strpbrk(token, "<[ "))
            continue;
        count++;
        is_byte_level |= pt_after_prefix(token, "\u0120") != NULL; /* its sign for a space */
    }
    free(text);
    return is_byte_level && !json.failed ? count : 0;
}

/* 0 if the config does not state it. */
static uint64_t stated_vocab_size(const struct pt_pack *pack)
{
    struct pt_config config;
    uint64_t size =
        pt_load_config(pack, &config) ? pt_setting_count(pt_config_find(&config, "vocab_size"), 0) : 0;
    pt_config_free(&config);
    return size;
}

static void check_merges(const struct pt_pack *pack, const char *name)
{
    enum { BYTE_TOKENS = 256 };
    struct lines lines;
    uint64_t rows = stated_vocab_size(pack);
    /* Most lists have a merge for every row, which spares reading vocab.json. */
    if (!count_lines(pack, name, &lines) || (rows && lines.count + SPARE_TOKENS + BYTE_TOKENS >= rows))
        return;
    uint64_t merged = count_merged_tokens(pack);
    if (lines.count + SPARE_TOKENS < merged)
        pt_report(pack->findings, PT_BAD_SIDE_FILE, name, NULL,
                  "is cut: it has %" PRIu64 " lines, and vocab.json has %" PRIu64 " tokens that need a merge",
                  lines.count, merged);
}

/* Some good models have far more rows than words, so the list must also stop within a line. */
static void check_words(const struct pt_pack *pack, const char *name, uint64_t spare)
{
    struct lines lines;
    uint64_t rows = stated_vocab_size(pack);
    if (count_lines(pack, name, &lines) && lines.last_is_open && lines.count + spare < rows)
        pt_report(pack->findings, PT_BAD_SIDE_FILE, name, NULL,
                  "is cut: it stops within line %" PRIu64 ", and config.json has a vocab_size of %" PRIu64,
                  lines.count, rows);
}

void pt_check_token_list(const struct pt_pack *pack, const char *name)
{
    if (pt_equal(name, "merges.txt"))
        check_merges(pack, name);
    else if (pt_equal(name, "vocab.txt"))
        check_words(pack, name, SPARE_TOKENS);
    else if (pt_equal(name, "tiktoken.model"))
        check_words(pack, name, RESERVED_TOKENS + SPARE_TOKENS);
}

/* SentencePiece joins the neighbours that make the token with the highest score; `tokenizers` joins those
 * whose merge comes first. Each order gives the other. */
#include "formats/tokenizer/vocabulary.h"

#include <stdio.h>

/* Trying every cut of a token takes time that grows with the square of its length. */
enum { MAX_MERGED_BYTES = 1024 };

static int64_t find_byte_piece(const struct pt_vocabulary *vocabulary, unsigned byte)
{
    char text[16];
    snprintf(text, sizeof text, "<0x%02X>", byte);
    return pt_find_token(vocabulary, text);
}

unsigned pt_count_byte_pieces(const struct pt_vocabulary *vocabulary)
{
    unsigned count = 0;
    for (unsigned byte = 0; byte < 256; byte++)
        count += find_byte_piece(vocabulary, byte) != PT_NO_TOKEN ||
                 (byte > 0 && byte < 0x80 &&
                  pt_find_token(vocabulary, (const char[]){(char)byte, 0}) != PT_NO_TOKEN);
    return count;
}

void pt_scores_from_merges(struct pt_vocabulary *vocabulary)
{
    for (uint32_t id = 0; id < vocabulary->count; id++)
        vocabulary->tokens[id].score = -(float)vocabulary->merges.count;
    for (size_t rank = vocabulary->merges.count; rank-- > 0;)
        vocabulary->tokens[vocabulary->merges.items[rank].result].score = (float)-(int64_t)rank;
    for (unsigned byte = 0; byte < 256; byte++) {
        int64_t id = find_byte_piece(vocabulary, byte);
        if (id != PT_NO_TOKEN)
            vocabulary->tokens[id].type = PT_TOKEN_BYTE;
    }
}

struct cut {
    float score;
    uint32_t result, left, right;
    uint16_t left_size, right_size;
};
typedef PT_LIST(struct cut) cut_list;

/* Of equal scores SentencePiece takes the leftmost, which no list can say. In a run of spaces, where
 * vocabularies have such ties, the longest left part is the leftmost. */
static int compare_cuts(const void *first, const void *second)
{
    const struct cut *a = first;
    const struct cut *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    if (a->left_size != b->left_size)
        return b->left_size - a->left_size;
    if (a->right_size != b->right_size)
        return b->right_size - a->right_size;
    return (a->result > b->result) - (a->result < b->result);
}

static bool is_one_character(const char *text, size_t size)
{
    return pt_utf8_length((const uint8_t *)text, size) == size;
}

static bool add_cuts(const struct pt_vocabulary *vocabulary, uint32_t id, cut_list *cuts,
                     const char **problem)
{
    const struct pt_token *token = &vocabulary->tokens[id];
    size_t size = strlen(token->text);
    if (size > MAX_MERGED_BYTES) {
        *problem = "a token is longer than 1024 bytes";
        return true;
    }
    for (size_t at = 1; at < size; at++) {
        if ((token->text[at] & 0xC0) == 0x80)
            continue;
        int64_t left = pt_find_bytes(vocabulary, token->text, at);
        if (left == PT_NO_TOKEN && !is_one_character(token->text, at))
            continue;
        int64_t right = pt_find_bytes(vocabulary, token->text + at, size - at);
        if (right == PT_NO_TOKEN && !is_one_character(token->text + at, size - at))
            continue;
        if (left == PT_NO_TOKEN || right == PT_NO_TOKEN) {
            /* `tokenizers` would have turned that character into bytes before it merged. */
            *problem = "a token is made from a character that is no token";
            return true;
        }
        struct cut cut = {token->score,    id,           (uint32_t)left,
                          (uint32_t)right, (uint16_t)at, (uint16_t)(size - at)};
        if (!PT_PUSH(cuts, vocabulary->arena.findings, cut))
            return false;
    }
    return true;
}

/* A converter that had no scores gives every token the same one. */
static bool mostly_tie(const cut_list *cuts)
{
    size_t scores = 0;
    size_t ties = 0;
    for (size_t i = 0; i < cuts->count; i++) {
        const struct cut *cut = &cuts->items[i];
        if (i == 0 || cut[-1].score != cut->score)
            scores++;
        else if (cut[-1].result != cut->result)
            ties++;
    }
    return ties > scores;
}

bool pt_merges_from_scores(struct pt_vocabulary *vocabulary, const char **problem)
{
    cut_list cuts = {0};
    bool ok = true;
    *problem = NULL;
    for (uint32_t id = 0; id < vocabulary->count && ok && !*problem; id++) {
        /* An added token is found before any merge, unless it is typed with spaces for its marks. */
        const struct pt_token *token = &vocabulary->tokens[id];
        if (!pt_is_added(token) || strstr(token->text, PT_SPACE_MARK))
            ok = add_cuts(vocabulary, id, &cuts, problem);
    }
    pt_sort(cuts.items, cuts.count, sizeof *cuts.items, compare_cuts);
    if (!*problem && mostly_tie(&cuts))
        *problem = "most tokens share their score, so the order of the merges is lost";
    for (size_t i = 0; i < cuts.count && ok && !*problem; i++)
        ok = pt_add_merge(vocabulary, vocabulary->tokens[cuts.items[i].left].text,
                          vocabulary->tokens[cuts.items[i].right].text);
    free(cuts.items);
    return ok;
}

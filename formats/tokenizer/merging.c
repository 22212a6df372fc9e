/* Runs BPE on the text of each token. Within a longer word the merges inside a token come in that same order,
 * so this shows which merge makes the token, and whether any does. */
#include "formats/tokenizer/vocabulary.h"

/* The time grows with the square of a token's length. A longer one counts as made by no merge. */
enum { MAX_BYTES = 2048 };
#define NO_MERGE UINT32_MAX

/* The merges that make each token, as chains of 1-based indexes. Without them, a pair ranks as the id of the
 * token that it makes, as in tiktoken. */
struct ranking {
    const struct pt_vocabulary *vocabulary;
    uint32_t *first, *next;
};

static uint32_t rank_of(const struct ranking *ranking, const char *text, size_t left_size, size_t size)
{
    const struct pt_vocabulary *vocabulary = ranking->vocabulary;
    int64_t id = pt_find_bytes(vocabulary, text, size);
    if (id == PT_NO_TOKEN)
        return NO_MERGE;
    if (!ranking->first)
        return pt_is_added(&vocabulary->tokens[id]) ? NO_MERGE : (uint32_t)id;
    for (uint32_t link = ranking->first[id]; link; link = ranking->next[link - 1]) {
        if (strlen(vocabulary->merges.items[link - 1].left) == left_size)
            return link;
    }
    return NO_MERGE;
}

/* The size of the left part in the merge that completes the text; all of it for one character; 0 if the
 * merges stop short. */
static size_t find_last_cut(const struct ranking *ranking, const char *text)
{
    size_t size = strlen(text);
    if (size > MAX_BYTES)
        return 0;
    struct part {
        uint32_t start, rank; /* of the merge with the next part */
    } parts[MAX_BYTES + 1];
    size_t count = 0;
    for (uint32_t at = 0; at < size; at++) {
        if (at == 0 || (text[at] & 0xC0) != 0x80)
            parts[count++].start = at;
    }
    parts[count].start = (uint32_t)size;
    size_t cut = size;
    /* The pairs from `stale` to before `fresh` need a new rank. */
    for (size_t stale = 0, fresh = count; count > 1; count--) {
        size_t best = 0;
        for (size_t i = 0; i + 1 < count; i++) {
            uint32_t start = parts[i].start;
            if (i >= stale && i < fresh)
                parts[i].rank =
                    rank_of(ranking, text + start, parts[i + 1].start - start, parts[i + 2].start - start);
            best = parts[i].rank < parts[best].rank ? i : best;
        }
        if (parts[best].rank == NO_MERGE)
            return 0;
        cut = parts[best + 1].start;
        memmove(&parts[best + 1], &parts[best + 2], (count - best - 1) * sizeof *parts);
        stale = best ? best - 1 : 0;
        fresh = best + 1;
    }
    return cut;
}

static bool is_word(const struct pt_token *token)
{
    return token->text && token->type == PT_TOKEN_NORMAL && !pt_after_prefix(token->text, "[PAD");
}

bool pt_merges_from_ranks(struct pt_vocabulary *vocabulary)
{
    const struct ranking ranking = {.vocabulary = vocabulary};
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        const char *text = vocabulary->tokens[id].text;
        size_t cut = text && !pt_is_added(&vocabulary->tokens[id]) ? find_last_cut(&ranking, text) : 0;
        if (!cut || !text[cut])
            continue;
        int64_t left = pt_find_bytes(vocabulary, text, cut);
        if (left != PT_NO_TOKEN && !pt_add_merge(vocabulary, vocabulary->tokens[left].text, text + cut))
            return false;
    }
    return true;
}

bool pt_find_unmade_token(const struct pt_vocabulary *vocabulary, const char **unmade)
{
    struct pt_findings *findings = vocabulary->arena.findings;
    struct ranking ranking = {vocabulary, pt_alloc(findings, vocabulary->count, sizeof(uint32_t)), NULL};
    ranking.next = ranking.first ? pt_alloc(findings, vocabulary->merges.count, sizeof(uint32_t)) : NULL;
    bool ok = ranking.next != NULL;
    for (size_t i = 0; ok && i < vocabulary->merges.count; i++) {
        uint32_t *first = &ranking.first[vocabulary->merges.items[i].result];
        ranking.next[i] = *first;
        *first = (uint32_t)i + 1;
    }
    *unmade = NULL;
    for (uint32_t id = 0; ok && !*unmade && id < vocabulary->count; id++) {
        const struct pt_token *token = &vocabulary->tokens[id];
        if (is_word(token) && *token->text && !find_last_cut(&ranking, token->text))
            *unmade = token->text;
    }
    free(ranking.first);
    free(ranking.next);
    return ok;
}

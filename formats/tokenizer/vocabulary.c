#include "formats/tokenizer/vocabulary.h"

#include <inttypes.h>

#include "base/hash.h"

const char *const pt_kind_names[PT_KIND_COUNT] = {
    [PT_PIECE_BPE] = "llama", [PT_BYTE_BPE] = "gpt2", [PT_GEMMA4_BPE] = "gemma4",
    [PT_WORDPIECE] = "bert",  [PT_UNIGRAM] = "t5",
};

const struct pt_role_names pt_role_names[PT_ROLE_COUNT] = {
    [PT_BOS] = {"tokenizer.ggml.bos_token_id", "bos_token"},
    [PT_EOS] = {"tokenizer.ggml.eos_token_id", "eos_token"},
    [PT_PAD] = {"tokenizer.ggml.padding_token_id", "pad_token"},
    [PT_UNK] = {"tokenizer.ggml.unknown_token_id", "unk_token"},
    [PT_SEP] = {"tokenizer.ggml.seperator_token_id", "sep_token"},
    [PT_MASK] = {"tokenizer.ggml.mask_token_id", "mask_token"},
    [PT_EOT] = {"tokenizer.ggml.eot_token_id", "eot_token"},
    [PT_EOM] = {"tokenizer.ggml.eom_token_id", "eom_token"},
};

/* Open addressing. A token that is renamed leaves its slot behind, where it no longer matches. */
struct pt_token_slot {
    uint32_t hash;
    uint32_t id_plus_one; /* 0 in an empty slot */
};

static bool grow_slots(struct pt_vocabulary *vocabulary, size_t count)
{
    struct pt_token_slot *slots = pt_alloc(vocabulary->arena.findings, count, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < vocabulary->slot_count; i++) {
        struct pt_token_slot slot = vocabulary->slots[i];
        if (!slot.id_plus_one)
            continue;
        size_t at = slot.hash & (count - 1);
        while (slots[at].id_plus_one)
            at = (at + 1) & (count - 1);
        slots[at] = slot;
    }
    free(vocabulary->slots);
    vocabulary->slots = slots;
    vocabulary->slot_count = count;
    return true;
}

bool pt_vocabulary_init(struct pt_vocabulary *vocabulary, uint32_t count, struct pt_findings *findings)
{
    *vocabulary = (struct pt_vocabulary){.arena.findings = findings, .count = count};
    for (size_t role = 0; role < PT_ROLE_COUNT; role++)
        vocabulary->roles[role] = PT_NO_TOKEN;
    size_t slot_count = 4;
    while (slot_count / 3 * 2 < count)
        slot_count *= 2;
    vocabulary->tokens = pt_alloc(findings, count, sizeof *vocabulary->tokens);
    return vocabulary->tokens && grow_slots(vocabulary, slot_count);
}

void pt_vocabulary_free(struct pt_vocabulary *vocabulary)
{
    free(vocabulary->tokens);
    free(vocabulary->merges.items);
    free(vocabulary->suppressed.items);
    free(vocabulary->slots);
    pt_arena_free(&vocabulary->arena);
}

/* The slot of this text, or the empty one where it belongs. */
static struct pt_token_slot *find_slot(const struct pt_vocabulary *vocabulary, const char *text, size_t size,
                                       uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct pt_token_slot *slot = &vocabulary->slots[at & (vocabulary->slot_count - 1)];
        if (!slot->id_plus_one)
            return slot;
        const char *held = slot->hash == hash ? vocabulary->tokens[slot->id_plus_one - 1].text : NULL;
        if (held && strnlen(held, size + 1) == size && memcmp(held, text, size) == 0)
            return slot;
    }
}

int64_t pt_find_bytes(const struct pt_vocabulary *vocabulary, const char *text, size_t size)
{
    return (int64_t)find_slot(vocabulary, text, size, (uint32_t)pt_hash(text, size).low)->id_plus_one - 1;
}

int64_t pt_find_token(const struct pt_vocabulary *vocabulary, const char *text)
{
    return pt_find_bytes(vocabulary, text, strlen(text));
}

void pt_expect_token(const struct pt_vocabulary *vocabulary, const char *text)
{
    __builtin_prefetch(&vocabulary->slots[pt_hash(text, strlen(text)).low & (vocabulary->slot_count - 1)]);
}

bool pt_name_token(struct pt_vocabulary *vocabulary, uint32_t id, const char *text)
{
    if (vocabulary->slots_used >= vocabulary->slot_count / 4 * 3 &&
        !grow_slots(vocabulary, 2 * vocabulary->slot_count))
        return false;
    size_t size = strlen(text);
    uint32_t hash = (uint32_t)pt_hash(text, size).low;
    struct pt_token_slot *slot = find_slot(vocabulary, text, size, hash);
    if (!slot->id_plus_one)
        vocabulary->slots_used++;
    else if (slot->id_plus_one != id + 1)
        vocabulary->tokens[slot->id_plus_one - 1] = (struct pt_token){0};
    *slot = (struct pt_token_slot){hash, id + 1};
    vocabulary->tokens[id].text = text;
    return true;
}

bool pt_fill_vocabulary(struct pt_vocabulary *vocabulary)
{
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (vocabulary->tokens[id].text)
            continue;
        const char *text = pt_arena_format(&vocabulary->arena, "[PAD%" PRIu32 "]", id);
        for (unsigned n = 1; text && pt_find_token(vocabulary, text) != PT_NO_TOKEN; n++)
            text = pt_arena_format(&vocabulary->arena, "[PAD%" PRIu32 "_%u]", id, n);
        vocabulary->tokens[id] = (struct pt_token){.score = -10000, .type = PT_TOKEN_UNUSED};
        if (!text || !pt_name_token(vocabulary, id, text))
            return false;
    }
    return true;
}

bool pt_add_merge(struct pt_vocabulary *vocabulary, const char *left, const char *right)
{
    return PT_PUSH(&vocabulary->merges, vocabulary->arena.findings, (struct pt_merge){left, right, 0});
}

/* A merge is a cut of its result, so one bit for each byte of each token tells those that were seen. */
static bool drop_repeated_merges(struct pt_vocabulary *vocabulary, bool keep_last)
{
    enum { DROPPED = PT_MAX_TOKENS };
    size_t *first_bits = pt_alloc(vocabulary->arena.findings, vocabulary->count, sizeof *first_bits);
    size_t bits = 0;
    for (uint32_t id = 0; first_bits && id < vocabulary->count; id++) {
        first_bits[id] = bits;
        bits += vocabulary->tokens[id].text ? strlen(vocabulary->tokens[id].text) + 1 : 0;
    }
    uint8_t *seen = first_bits ? pt_alloc(vocabulary->arena.findings, bits / 8 + 1, 1) : NULL;
    struct pt_merge *merges = vocabulary->merges.items;
    size_t count = vocabulary->merges.count;
    for (size_t i = 0; seen && i < count; i++) {
        struct pt_merge *merge = &merges[keep_last ? count - 1 - i : i];
        size_t bit = first_bits[merge->result] + strlen(merge->left);
        if (seen[bit / 8] >> bit % 8 & 1)
            merge->result = DROPPED;
        seen[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
    vocabulary->merges.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (merges[i].result != DROPPED)
            merges[vocabulary->merges.count++] = merges[i];
    }
    bool ok = seen != NULL;
    free(seen);
    free(first_bits);
    return ok;
}

/* Trainers number the tokens in the order of the merges, so `guess` is mostly right and spares a look-up. */
static int64_t find_result(const struct pt_vocabulary *vocabulary, const struct pt_merge *merge,
                           int64_t guess, struct pt_text *joined)
{
    const char *guessed = guess < vocabulary->count ? vocabulary->tokens[guess].text : NULL;
    const char *rest = guessed ? pt_after_prefix(guessed, merge->left) : NULL;
    if (rest && pt_equal(rest, merge->right))
        return guess;
    pt_text_clear(joined);
    pt_text_add(joined, merge->left);
    pt_text_add(joined, merge->right);
    return joined->failed ? PT_NO_TOKEN : pt_find_bytes(vocabulary, joined->data, joined->size);
}

bool pt_resolve_merges(struct pt_vocabulary *vocabulary, bool keep_last, const struct pt_merge **stray)
{
    struct pt_text joined = {.findings = vocabulary->arena.findings};
    int64_t result = PT_NO_TOKEN;
    *stray = NULL;
    for (size_t i = 0; i < vocabulary->merges.count && !*stray; i++) {
        struct pt_merge *merge = &vocabulary->merges.items[i];
        if (i + PT_LOOK_AHEAD < vocabulary->merges.count) {
            pt_expect_token(vocabulary, merge[PT_LOOK_AHEAD].left);
            pt_expect_token(vocabulary, merge[PT_LOOK_AHEAD].right);
        }
        result = find_result(vocabulary, merge, result + 1, &joined);
        merge->result = (uint32_t)result;
        if (result == PT_NO_TOKEN || pt_find_token(vocabulary, merge->left) == PT_NO_TOKEN ||
            pt_find_token(vocabulary, merge->right) == PT_NO_TOKEN)
            *stray = merge;
    }
    bool ok = !joined.failed;
    pt_text_free(&joined);
    return ok && (*stray || drop_repeated_merges(vocabulary, keep_last));
}

#include <math.h>

#include "formats/gguf/gguf.h"
#include "formats/gguf/tokenizer_keys.h"
#include "formats/tokenizer/llama_cpp.h"
#include "formats/tokenizer/vocabulary.h"

/* A step gives false when memory runs out, or when it sets `obstacle`. */
struct rebuild {
    const struct pt_gguf_keys *keys;
    struct pt_vocabulary vocabulary;
    const struct pt_pre_tokenizer *pre;
    const char *obstacle;
};

static bool give_up(struct rebuild *rebuild, const char *obstacle)
{
    rebuild->obstacle = obstacle;
    return false;
}

static bool find_list(const struct pt_gguf_keys *keys, const char *name, bool of_strings,
                      struct pt_gguf_value *list)
{
    return pt_gguf_find(keys, name, list) && list->is_array &&
           (of_strings ? list->kind == PT_GGUF_STRING : pt_gguf_width(list->kind) > 0);
}

static bool flag(const struct pt_gguf_keys *keys, const char *name, bool otherwise)
{
    double number = 0;
    return pt_gguf_get_number(keys, name, &number) ? number != 0 : otherwise;
}

static int64_t as_id(double number, uint64_t count)
{
    return number >= 0 && number < (double)count && number == floor(number) ? (int64_t)number : PT_NO_TOKEN;
}

static int64_t stated_id(const struct pt_gguf_keys *keys, const char *name, uint64_t count)
{
    double id = -1;
    pt_gguf_get_number(keys, name, &id);
    return as_id(id, count);
}

static bool read_kind(struct rebuild *rebuild, struct pt_gguf_string model)
{
    struct pt_arena *arena = &rebuild->vocabulary.arena;
    enum pt_tokenizer_kind kind = PT_PIECE_BPE;
    while (kind < PT_KIND_COUNT && !pt_gguf_string_is(model, pt_kind_names[kind]))
        kind++;
    if (kind == PT_KIND_COUNT)
        return give_up(
            rebuild, pt_arena_format(
                         arena, "its kind is \"%.*s\", and only gpt2, llama, gemma4, bert and t5 are rebuilt",
                         (int)PT_MIN(model.size, 60), model.data));
    rebuild->vocabulary.kind = kind;
    if (kind != PT_BYTE_BPE)
        return true;
    struct pt_gguf_string pre;
    if (!pt_gguf_get_string(rebuild->keys, PT_PRE_KEY, &pre) || pt_gguf_string_is(pre, "default"))
        return give_up(rebuild, "the file does not say how text is split");
    if (pt_gguf_string_is(pre, "gemma4") || pt_gguf_string_is(pre, "granite-embed-multi-311m")) {
        rebuild->vocabulary.kind = PT_GEMMA4_BPE;
        return true;
    }
    const char *name = pt_copy_gguf_string(arena, pre);
    rebuild->pre = name ? pt_pre_tokenizer_named(name) : NULL;
    if (name && !rebuild->pre)
        rebuild->obstacle =
            pt_arena_format(arena, "packtool does not know the pre-tokenizer \"%.60s\"", name);
    return rebuild->pre != NULL;
}

static bool read_texts(struct rebuild *rebuild, struct pt_gguf_value texts)
{
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    struct pt_gguf_string text;
    for (uint32_t id = 0; pt_gguf_next_string(&texts, &text); id++) {
        /* llama.cpp ends a token at a NUL, and no text gets an empty one. */
        text.size = strnlen(text.data, text.size);
        if (!text.size)
            continue;
        if (!pt_is_utf8(text.data, text.size))
            return give_up(rebuild, "a token is not UTF-8");
        if (pt_find_bytes(vocabulary, text.data, text.size) != PT_NO_TOKEN)
            return give_up(rebuild, "two tokens have the same text");
        const char *copy = pt_copy_gguf_string(&vocabulary->arena, text);
        if (!copy || !pt_name_token(vocabulary, id, copy))
            return false;
    }
    return true;
}

static bool read_attributes(struct rebuild *rebuild)
{
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    struct pt_gguf_value types = {0};
    struct pt_gguf_value scores = {0};
    bool has_types = pt_gguf_find(rebuild->keys, "tokenizer.ggml.token_type", &types);
    if (has_types && (!pt_gguf_width(types.kind) || types.left < vocabulary->count))
        return give_up(rebuild, "not every token has a type");
    if (pt_kind_has_scores(vocabulary->kind) &&
        (!find_list(rebuild->keys, "tokenizer.ggml.scores", false, &scores) ||
         scores.left < vocabulary->count))
        return give_up(rebuild, "not every token has a score");
    struct pt_gguf_string name = {0};
    bool is_phi3 = pt_gguf_get_string(rebuild->keys, "general.name", &name) &&
                   pt_find_phi3(name.data, name.size) && pt_has_phi3_tokens(vocabulary);
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        struct pt_token *token = &vocabulary->tokens[id];
        double type = PT_TOKEN_NORMAL;
        double score = 0;
        if (has_types)
            pt_gguf_next_number(&types, &type);
        if (pt_gguf_next_number(&scores, &score) &&
            (isnan(score) || (vocabulary->kind == PT_UNIGRAM && !isfinite((float)score))))
            return give_up(rebuild, "a score is not a number");
        if (!token->text)
            continue;
        token->score = (float)score;
        token->type = (uint8_t)(type >= PT_TOKEN_NORMAL && type <= PT_TOKEN_BYTE ? type : PT_TOKEN_NORMAL);
        if (token->text[0] == '<' && vocabulary->kind != PT_WORDPIECE &&
            pt_stop_by_text(vocabulary, token->text) != PT_STOPS_NEVER)
            token->type = PT_TOKEN_CONTROL;
        token->strips_right = is_phi3 && pt_phi3_strips_right(token);
    }
    if (pt_has_gemma4_tokens(vocabulary))
        pt_type_gemma4_markers(vocabulary, PT_TOKEN_CONTROL);
    return (vocabulary->kind != PT_WORDPIECE || pt_unmark_word_starts(vocabulary)) &&
           pt_fill_vocabulary(vocabulary);
}

static bool read_merges(struct rebuild *rebuild)
{
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    struct pt_gguf_value merges;
    if (!find_list(rebuild->keys, "tokenizer.ggml.merges", true, &merges))
        return give_up(rebuild, "it has no merges");
    for (struct pt_gguf_string merge; pt_gguf_next_string(&merges, &merge);) {
        char *left = pt_copy_gguf_string(&vocabulary->arena, merge);
        if (!left)
            return false;
        char *space = *left ? strchr(left + 1, ' ') : NULL;
        if (!space)
            return give_up(rebuild, "a merge is not of two tokens");
        *space = '\0';
        if (!pt_add_merge(vocabulary, left, space + 1))
            return false;
    }
    const struct pt_merge *stray = NULL;
    return pt_resolve_merges(vocabulary, false, &stray) &&
           (!stray || give_up(rebuild, "a merge takes or makes something that is no token"));
}

/* Where a key is absent, llama.cpp's default holds; but its ids for byte-level BPE are of no use to anyone.
 */
static void read_roles(struct rebuild *rebuild)
{
    static const struct {
        enum pt_tokenizer_kind kind;
        enum pt_role role;
        uint32_t id;
    } defaults[] = {{PT_PIECE_BPE, PT_UNK, 0},   {PT_PIECE_BPE, PT_BOS, 1},    {PT_PIECE_BPE, PT_EOS, 2},
                    {PT_WORDPIECE, PT_PAD, 0},   {PT_WORDPIECE, PT_UNK, 100},  {PT_WORDPIECE, PT_BOS, 101},
                    {PT_WORDPIECE, PT_SEP, 102}, {PT_WORDPIECE, PT_MASK, 103}, {PT_UNIGRAM, PT_PAD, 0},
                    {PT_UNIGRAM, PT_EOS, 1},     {PT_UNIGRAM, PT_UNK, 2}};
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    int64_t *roles = vocabulary->roles;
    for (enum pt_role role = PT_BOS; role < PT_ROLE_COUNT; role++)
        roles[role] = stated_id(rebuild->keys, pt_role_names[role].gguf_key, vocabulary->count);
    if (vocabulary->kind == PT_WORDPIECE && roles[PT_BOS] == PT_NO_TOKEN)
        roles[PT_BOS] = stated_id(rebuild->keys, "tokenizer.ggml.cls_token_id", vocabulary->count);
    for (size_t i = 0; i < PT_COUNT(defaults); i++) {
        uint32_t id = defaults[i].id;
        if (defaults[i].kind == vocabulary->kind && roles[defaults[i].role] == PT_NO_TOKEN &&
            id < vocabulary->count && pt_is_added(&vocabulary->tokens[id]))
            roles[defaults[i].role] = id;
    }
    if (vocabulary->kind == PT_WORDPIECE)
        roles[PT_EOS] = roles[PT_SEP];
}

/* Whatever the keys say, llama.cpp puts CLS and SEP round a text of WordPiece, and BOS before Gemma 4's. */
static bool read_borders(struct rebuild *rebuild)
{
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    enum pt_tokenizer_kind kind = vocabulary->kind;
    const int64_t *roles = vocabulary->roles;
    bool bos_by_default = kind == PT_PIECE_BPE || (rebuild->pre && rebuild->pre->adds_bos);
    bool states_eos = flag(rebuild->keys, "tokenizer.ggml.add_eos_token", kind == PT_UNIGRAM);
    vocabulary->adds_bos = kind == PT_WORDPIECE || kind == PT_GEMMA4_BPE ||
                           flag(rebuild->keys, "tokenizer.ggml.add_bos_token", bos_by_default);
    vocabulary->adds_eos = kind == PT_WORDPIECE || states_eos;
    /* Without add_eos_token, WordPiece's one SEP between two texts is the one that this key asks for. */
    vocabulary->adds_sep = flag(rebuild->keys, "tokenizer.ggml.add_sep_token", false) &&
                           roles[PT_SEP] != PT_NO_TOKEN && states_eos == vocabulary->adds_eos;
    if ((vocabulary->adds_bos && roles[PT_BOS] == PT_NO_TOKEN) ||
        (vocabulary->adds_eos && roles[PT_EOS] == PT_NO_TOKEN))
        return give_up(rebuild, "it adds a token to every text, and does not say which");
    if ((kind == PT_WORDPIECE || kind == PT_UNIGRAM) && roles[PT_UNK] == PT_NO_TOKEN)
        return give_up(rebuild, "it does not say which token is the unknown one");
    return true;
}

static bool read_normalizer(struct rebuild *rebuild)
{
    const struct pt_gguf_keys *keys = rebuild->keys;
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    vocabulary->adds_space = vocabulary->kind != PT_GEMMA4_BPE &&
                             flag(keys, "tokenizer.ggml.add_space_prefix", vocabulary->kind == PT_PIECE_BPE);
    vocabulary->composes = flag(keys, "tokenizer.ggml.normalizer.nfc", false);
    vocabulary->lowercases = flag(keys, "tokenizer.ggml.normalizer.lowercase", true);
    vocabulary->strips_accents =
        flag(keys, "tokenizer.ggml.normalizer.strip_accents", vocabulary->lowercases);
    vocabulary->trims_spaces = flag(keys, "tokenizer.ggml.remove_extra_whitespaces", false);
    struct pt_gguf_string scheme;
    if (vocabulary->kind == PT_GEMMA4_BPE &&
        pt_gguf_get_string(keys, "tokenizer.ggml.metaspace.prepend_scheme", &scheme) &&
        !pt_gguf_string_is(scheme, "never"))
        return give_up(rebuild, "it has a prepend_scheme, which is not rebuilt for this kind");
    struct pt_gguf_value map;
    if (vocabulary->kind != PT_UNIGRAM || !pt_gguf_find(keys, "tokenizer.ggml.precompiled_charsmap", &map))
        return true;
    vocabulary->charsmap = (struct pt_charsmap){map.next, map.left};
    return (pt_gguf_width(map.kind) == 1 && pt_charsmap_is_whole(vocabulary->charsmap)) ||
           give_up(rebuild, "its character map is broken");
}

static bool read_suppressed(struct rebuild *rebuild)
{
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    struct pt_gguf_value list;
    if (!find_list(rebuild->keys, "tokenizer.ggml.suppress_tokens", false, &list))
        return true;
    for (double number; pt_gguf_next_number(&list, &number);) {
        int64_t id = as_id(number, vocabulary->count);
        if (id != PT_NO_TOKEN && !PT_PUSH(&vocabulary->suppressed, vocabulary->arena.findings, (uint32_t)id))
            return false;
    }
    return true;
}

static bool read_vocabulary(struct rebuild *rebuild, struct pt_gguf_string model,
                            struct pt_findings *findings)
{
    struct pt_gguf_value texts;
    if (!find_list(rebuild->keys, PT_TOKENS_KEY, true, &texts) || !texts.left)
        return give_up(rebuild, "it has no tokens");
    if (texts.left > PT_MAX_TOKENS)
        return give_up(rebuild, "it has more than 16777216 tokens");
    if (!pt_vocabulary_init(&rebuild->vocabulary, (uint32_t)texts.left, findings) ||
        !read_kind(rebuild, model) || !read_texts(rebuild, texts) || !read_attributes(rebuild))
        return false;
    read_roles(rebuild);
    if (!read_borders(rebuild) || !read_normalizer(rebuild) || !read_suppressed(rebuild))
        return false;
    if (rebuild->vocabulary.kind == PT_PIECE_BPE)
        return pt_merges_from_scores(&rebuild->vocabulary, &rebuild->obstacle) && !rebuild->obstacle;
    return !pt_kind_has_merges(rebuild->vocabulary.kind) || read_merges(rebuild);
}

bool pt_merges_make_every_token(const struct pt_gguf_keys *keys, struct pt_findings *findings)
{
    struct pt_gguf_string model;
    struct rebuild rebuild = {.keys = keys};
    const char *unmade = NULL;
    bool makes = pt_gguf_get_string(keys, "tokenizer.ggml.model", &model) &&
                 read_vocabulary(&rebuild, model, findings) && rebuild.pre &&
                 pt_find_unmade_token(&rebuild.vocabulary, &unmade) && !unmade;
    pt_vocabulary_free(&rebuild.vocabulary);
    return makes;
}

bool pt_tokenizer_from_gguf(const struct pt_pack *pack, const struct pt_gguf_keys *keys, pt_made_files *files)
{
    struct pt_gguf_string model;
    if (!pt_gguf_get_string(keys, "tokenizer.ggml.model", &model) || pt_gguf_string_is(model, "none") ||
        pt_gguf_string_is(model, "no_vocab"))
        return true;
    struct rebuild rebuild = {.keys = keys};
    bool ok = read_vocabulary(&rebuild, model, pack->findings) &&
              pt_write_tokenizer_files(&rebuild.vocabulary, rebuild.pre, keys, files);
    if (rebuild.obstacle)
        pt_report(pack->findings, PT_DROPPED_FILE, NULL, NULL,
                  "the tokenizer is left out, as it cannot be rebuilt faithfully: %s. Copy the original "
                  "model's tokenizer files into the folder",
                  rebuild.obstacle);
    pt_vocabulary_free(&rebuild.vocabulary);
    return ok || rebuild.obstacle;
}

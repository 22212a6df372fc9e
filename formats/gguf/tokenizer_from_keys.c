#include <math.h>

#include "formats/gguf/gguf.h"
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

static int64_t stated_id(const struct pt_gguf_keys *keys, enum pt_role role, uint64_t count)
{
    double id = -1;
    pt_gguf_get_number(keys, pt_role_names[role].gguf_key, &id);
    return id >= 0 && id < (double)count && id == floor(id) ? (int64_t)id : PT_NO_TOKEN;
}

static bool read_kind(struct rebuild *rebuild, struct pt_gguf_string model)
{
    struct pt_arena *arena = &rebuild->vocabulary.arena;
    if (pt_gguf_string_is(model, "llama"))
        return true;
    if (!pt_gguf_string_is(model, "gpt2"))
        return give_up(rebuild,
                       pt_arena_format(arena, "its kind is \"%.*s\", and only gpt2 and llama are rebuilt",
                                       (int)PT_MIN(model.size, 60), model.data));
    rebuild->vocabulary.is_byte_level = true;
    struct pt_gguf_string pre;
    if (!pt_gguf_get_string(rebuild->keys, "tokenizer.ggml.pre", &pre) || pt_gguf_string_is(pre, "default"))
        return give_up(rebuild, "the file does not say how text is split");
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
    if (!rebuild->pre && (!find_list(rebuild->keys, "tokenizer.ggml.scores", false, &scores) ||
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
        if (pt_gguf_next_number(&scores, &score) && isnan(score))
            return give_up(rebuild, "a score is not a number");
        if (!token->text)
            continue;
        token->score = (float)score;
        token->type = (uint8_t)(type >= PT_TOKEN_NORMAL && type <= PT_TOKEN_BYTE ? type : PT_TOKEN_NORMAL);
        if (token->text[0] == '<' && pt_is_known_stop(token->text))
            token->type = PT_TOKEN_CONTROL;
        token->strips_right = is_phi3 && pt_phi3_strips_right(token);
    }
    return pt_fill_vocabulary(vocabulary);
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
static bool read_roles(struct rebuild *rebuild)
{
    struct pt_vocabulary *vocabulary = &rebuild->vocabulary;
    for (enum pt_role role = PT_BOS; role < PT_ROLE_COUNT; role++)
        vocabulary->roles[role] = stated_id(rebuild->keys, role, vocabulary->count);
    static const enum pt_role sentencepiece_roles[] = {PT_UNK, PT_BOS, PT_EOS};
    for (uint32_t id = 0; !rebuild->pre && id < PT_MIN(PT_COUNT(sentencepiece_roles), vocabulary->count);
         id++) {
        if (vocabulary->roles[sentencepiece_roles[id]] == PT_NO_TOKEN && pt_is_added(&vocabulary->tokens[id]))
            vocabulary->roles[sentencepiece_roles[id]] = id;
    }
    vocabulary->adds_bos =
        flag(rebuild->keys, "tokenizer.ggml.add_bos_token", !rebuild->pre || rebuild->pre->adds_bos);
    vocabulary->adds_eos = flag(rebuild->keys, "tokenizer.ggml.add_eos_token", false);
    vocabulary->adds_space = flag(rebuild->keys, "tokenizer.ggml.add_space_prefix", true);
    if ((vocabulary->adds_bos && vocabulary->roles[PT_BOS] == PT_NO_TOKEN) ||
        (vocabulary->adds_eos && vocabulary->roles[PT_EOS] == PT_NO_TOKEN))
        return give_up(rebuild, "it adds a token to every text, and does not say which");
    return true;
}

static bool read_vocabulary(struct rebuild *rebuild, struct pt_gguf_string model,
                            struct pt_findings *findings)
{
    struct pt_gguf_value texts;
    if (!find_list(rebuild->keys, "tokenizer.ggml.tokens", true, &texts) || !texts.left)
        return give_up(rebuild, "it has no tokens");
    if (texts.left > PT_MAX_TOKENS)
        return give_up(rebuild, "it has more than 16777216 tokens");
    if (!pt_vocabulary_init(&rebuild->vocabulary, (uint32_t)texts.left, findings) ||
        !read_kind(rebuild, model) || !read_texts(rebuild, texts) || !read_attributes(rebuild) ||
        !read_roles(rebuild))
        return false;
    return rebuild->pre
               ? read_merges(rebuild)
               : pt_merges_from_scores(&rebuild->vocabulary, &rebuild->obstacle) && !rebuild->obstacle;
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

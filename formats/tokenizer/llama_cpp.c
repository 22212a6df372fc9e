#include "formats/tokenizer/llama_cpp.h"

#include <strings.h>

#include "base/json_scanner.h"

static bool is_between(const char *text, const char *start, const char *end)
{
    return pt_after_prefix(text, start) && pt_ends_with(text, end);
}

bool pt_looks_special(const char *text)
{
    static const char *const names[] = {"<pad>", "<mask>", "<2mass>", "[@BOS@]", NULL};
    return pt_is_one_of(text, names) || is_between(text, "<|", "|>") ||
           is_between(text, "<\uFF5C", "\uFF5C>") || is_between(text, "<unused", ">");
}

static bool has_token(const struct pt_vocabulary *vocabulary, const char *text)
{
    return pt_find_token(vocabulary, text) != PT_NO_TOKEN;
}

/* In gpt-oss and Solar, <|end|> ends a message within a turn. */
static bool has_harmony_stops(const struct pt_vocabulary *vocabulary)
{
    return (has_token(vocabulary, "<|call|>") || has_token(vocabulary, "<|calls|>")) &&
           (has_token(vocabulary, "<|return|>") || has_token(vocabulary, "<|flush|>"));
}

enum pt_stop_by_text pt_stop_by_text(const struct pt_vocabulary *vocabulary, const char *text)
{
    static const char *const always[] = {"<|eot_id|>",
                                         "<|eom_id|>",
                                         "<|im_end|>",
                                         "<end_of_turn>",
                                         "<|endoftext|>",
                                         "<|end_of_text|>",
                                         "<EOT>",
                                         "<|return|>",
                                         "<|call|>",
                                         "<|calls|>",
                                         "<|flush|>",
                                         "[EOT]",
                                         "[EOS]",
                                         "<end_of_utterance>",
                                         "<eos>",
                                         "<turn|>",
                                         "<|tool_response>",
                                         "<\uFF5Cend\u2581of\u2581sentence\uFF5C>",
                                         NULL};
    static const char *const lately[] = {"<|eot|>", "[e~[", "<|ifm|im_end|>", NULL};
    if (pt_is_one_of(text, always) || (pt_equal(text, "<|end|>") && !has_harmony_stops(vocabulary)))
        return PT_STOPS_ALWAYS;
    return pt_is_one_of(text, lately) ? PT_STOPS_LATELY : PT_STOPS_NEVER;
}

bool pt_has_gemma4_tokens(const struct pt_vocabulary *vocabulary)
{
    return has_token(vocabulary, "<|turn>") && has_token(vocabulary, "<turn|>");
}

void pt_type_gemma4_markers(struct pt_vocabulary *vocabulary, enum pt_token_type type)
{
    static const char *const markers[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                          "<tool_call|>", "<|tool_response>", "<tool_response|>",
                                          "<|\"|>"};
    for (size_t i = 0; i < PT_COUNT(markers); i++) {
        int64_t id = pt_find_token(vocabulary, markers[i]);
        if (id != PT_NO_TOKEN && pt_is_added(&vocabulary->tokens[id]))
            vocabulary->tokens[id].type = (uint8_t)type;
    }
}

bool pt_fits_gemma4(const struct pt_vocabulary *vocabulary)
{
    bool fits =
        vocabulary->merges.count > 0 && !vocabulary->adds_space && vocabulary->roles[PT_BOS] != PT_NO_TOKEN;
    for (size_t i = 0; fits && i < vocabulary->merges.count; i++) {
        const char *text = vocabulary->tokens[vocabulary->merges.items[i].result].text;
        fits = text &&
               (!text[strspn(text, "\n")] || !strpbrk(text, (const char[]){'\n', ' ', PT_JSON_NUL_MARK, 0}));
    }
    return fits;
}

size_t pt_find_phi3(const char *name, size_t size)
{
    for (size_t at = 3; at < size; at++) {
        size_t end = name[at - 1] == '-' ? at - 1 : at;
        if (name[at] == '3' && end >= 3 && strncasecmp(name + end - 3, "phi", 3) == 0)
            return at;
    }
    return 0;
}

static const char *const phi3_plain_tokens[] = {"<unk>", "<s>", "<|endoftext|>", NULL};

bool pt_phi3_strips_right(const struct pt_token *token)
{
    return pt_is_added(token) && !pt_is_one_of(token->text, phi3_plain_tokens);
}

bool pt_has_phi3_tokens(const struct pt_vocabulary *vocabulary)
{
    for (const char *const *text = phi3_plain_tokens; *text; text++) {
        if (!has_token(vocabulary, *text))
            return false;
    }
    return has_token(vocabulary, "</s>");
}

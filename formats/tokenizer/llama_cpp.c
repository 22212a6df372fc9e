#include "formats/tokenizer/llama_cpp.h"

#include <strings.h>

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

bool pt_is_known_stop(const char *text)
{
    static const char *const stops[] = {"<|eot_id|>",      "<|eom_id|>",    "<|im_end|>",
                                        "<|end|>",         "<end_of_turn>", "<|endoftext|>",
                                        "<|end_of_text|>", "<EOT>",         NULL};
    return pt_is_one_of(text, stops);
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
        if (pt_find_token(vocabulary, *text) == PT_NO_TOKEN)
            return false;
    }
    return pt_find_token(vocabulary, "</s>") != PT_NO_TOKEN;
}

#include "formats/tokenizer/template_syntax.h"

#include <ctype.h>

#include "base/text.h"

/* What follows the tag's `close` and brace; NULL if it has none. Strings and dictionaries may hold those too.
 */
static const char *skip_tag(const char *at, char close)
{
    for (int braces = 0; *at; at++) {
        if (braces == 0 && *at == close && at[1] == '}')
            return at + 2;
        braces += (*at == '{') - (*at == '}');
        if (*at != '"' && *at != '\'')
            continue;
        for (char quote = *at++; *at != quote; at++) {
            at += *at == '\\';
            if (!*at)
                return NULL;
        }
    }
    return NULL;
}

static bool starts_with_word(const char *text, const char *word)
{
    const char *rest = pt_after_prefix(text, word);
    return rest && !isalnum((unsigned char)*rest) && *rest != '_';
}

bool pt_template_is_closed(const char *text)
{
    static const char *const blocks[] = {"if", "for", "macro", NULL};
    long open_blocks = 0;
    for (const char *at = strchr(text, '{'); at; at = strchr(at, '{')) {
        char kind = *++at;
        const char *word = kind == '%' ? at + 1 + strspn(at + 1, "-+ \t\r\n") : "";
        const char *ended = pt_after_prefix(word, "end");
        for (const char *const *block = blocks; *block; block++)
            open_blocks += starts_with_word(word, *block) - (ended && starts_with_word(ended, *block));
        if (kind == '#' || starts_with_word(word, "raw"))
            at = strstr(at + 1, kind == '#' ? "#}" : "endraw");
        else if (kind == '{' || kind == '%')
            at = skip_tag(at + 1, kind == '{' ? '}' : '%');
        if (!at)
            return false;
    }
    return open_blocks <= 0;
}

/* Go's templates have the same braces, but name their fields with a dot and end their blocks with a word. */
static bool is_in_go_syntax(const char *text)
{
    for (const char *at = strstr(text, "{%") ? NULL : strstr(text, "{{"); at; at = strstr(at + 2, "{{")) {
        const char *word = at + 2 + strspn(at + 2, "- ");
        if (*word == '.' || starts_with_word(word, "end"))
            return true;
    }
    return false;
}

/* A copy from a web page may have them, and Jinja's parser in llama.cpp takes none for a space. */
static bool has_no_break_space_in_tag(const char *text)
{
    for (const char *at = strchr(text, '{'); at; at = strchr(at + 1, '{')) {
        if ((at[1] == '{' || at[1] == '%') && pt_after_prefix(at + 2 + strspn(at + 2, "-+ "), "\u00a0"))
            return true;
    }
    return false;
}

const char *pt_find_template_fault(const char *text)
{
    if (has_no_break_space_in_tag(text))
        return "has a no-break space (U+00A0) in a tag; replace it with a space";
    return !strstr(text, "{{") && !strstr(text, "{%") ? "is no Jinja template: it has no tag"
           : is_in_go_syntax(text)        ? "is a template in Go's syntax, as Ollama's are, and not in Jinja"
           : !pt_template_is_closed(text) ? "is cut: a tag or a block of its template does not end"
                                          : NULL;
}

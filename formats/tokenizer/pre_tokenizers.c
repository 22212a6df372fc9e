#include "formats/tokenizer/pre_tokenizers.h"

#include "base/memory.h"
#include "base/text.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"

#define LLAMA3 CONTRACTION "|" LEAD "\\p{L}+|\\p{N}{1,3}|" SIGNS "[\\r\\n]*|" SPACES
#define QWEN2 CONTRACTION "|" LEAD "\\p{L}+|\\p{N}|" SIGNS "[\\r\\n]*|" SPACES
#define QWEN35 CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES
#define TEKKEN LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}|" SIGNS "[\\r\\n/]*|" SPACES
#define GPT4O \
    LEAD UPPER "*" LOWER "+" CONTRACTION "?|" LEAD UPPER "+" LOWER "*" CONTRACTION "?|\\p{N}{1,3}|" SIGNS \
               "[\\r\\n/]*|" SPACES
#define DEEPSEEK3 \
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+|" \
    " ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES

#define ALIASES(...) .aliases = ((const char *const[]){__VA_ARGS__})

static const struct pt_pre_tokenizer pre_tokenizers[] = {
    {"gpt-2",
     ALIASES("phi-2", "mpt", "olmo", "jais", "trillion", "granite-docling", "exaone4", "gigachat", "a.x-4.0",
             "mellum", "jina-es", "jina-de", NULL),
     .splitting = {.gpt2_regex = true}},
    {"smollm", ALIASES("starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b", NULL),
     .splitting = {.single_digits = true, .gpt2_regex = true}},
    {"llama-bpe", ALIASES("llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "lfm2", NULL),
     .splitting = {.regexes = {LLAMA3}}, .ignores_merges = true, .adds_bos = true},
    {"dbrx", ALIASES("smaug-bpe", "chatglm-bpe", NULL), .splitting = {.regexes = {LLAMA3}}},
    {"qwen2",
     ALIASES("deepseek-r1-qwen", "megrez", "stablelm2", "hunyuan", "kormo", "solar-open", "grok-2", NULL),
     .splitting = {.regexes = {QWEN2}}},
    {"qwen35", ALIASES(NULL), .splitting = {.regexes = {QWEN35}}},
    {"tekken", ALIASES(NULL), .splitting = {.regexes = {TEKKEN}}, .ignores_merges = true, .adds_bos = true,
     .is_approximated = true},
    {"gpt-4o", ALIASES("llama4", "minimax-m2", NULL), .splitting = {.regexes = {GPT4O}},
     .is_approximated = true},
    {"deepseek-v3", ALIASES("hunyuan-dense", "joyai-llm", NULL),
     .splitting = {.regexes = {"\\p{N}{1,3}", "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+", DEEPSEEK3}}},
};

const struct pt_pre_tokenizer *pt_pre_tokenizer_named(const char *name)
{
    for (size_t i = 0; i < PT_COUNT(pre_tokenizers); i++) {
        if (pt_equal(name, pre_tokenizers[i].name) || pt_is_one_of(name, pre_tokenizers[i].aliases))
            return &pre_tokenizers[i];
    }
    return NULL;
}

/* Files write a line break in a regex as itself or as its escape. */
static bool same_regex(const char *known, const char *found)
{
    if (!known || !found)
        return known == found;
    for (; *found; found++, known++) {
        if (*found == '\r' || *found == '\n') {
            if (!pt_after_prefix(known++, *found == '\r' ? "\\r" : "\\n"))
                return false;
        } else if (*found != *known) {
            return false;
        }
    }
    return *known == '\0';
}

static bool same_splitting(const struct pt_splitting *known, const struct pt_splitting *found)
{
    bool same = known->single_digits == found->single_digits && known->gpt2_regex == found->gpt2_regex;
    for (size_t i = 0; i < PT_MAX_SPLITS; i++)
        same = same && same_regex(known->regexes[i], found->regexes[i]);
    return same;
}

const struct pt_pre_tokenizer *pt_pre_tokenizer_for(const struct pt_splitting *splitting, bool ignores_merges)
{
    const struct pt_pre_tokenizer *best = NULL;
    for (size_t i = 0; i < PT_COUNT(pre_tokenizers); i++) {
        const struct pt_pre_tokenizer *row = &pre_tokenizers[i];
        if (same_splitting(&row->splitting, splitting) && (!best || row->ignores_merges == ignores_merges))
            best = row;
    }
    return best;
}

void pt_check_given_pre(const char *given, const struct pt_pre_tokenizer *found, const char *file,
                        struct pt_findings *findings)
{
    const struct pt_pre_tokenizer *named = pt_pre_tokenizer_named(given);
    const char *doubt =
        named ? "the files do not show that they split so"
              : "packtool does not know the name, and llama.cpp loads no file with one that it lacks";
    if (!found)
        pt_report(findings, PT_ASSUMED_SETTING, file, NULL, "--pre %s is written unchecked: %s", given,
                  doubt);
    else if (named != found)
        pt_report_advised(findings, PT_IGNORED_SETTING,
                          "Leave out --pre, unless you know the source to be wrong.", file, NULL,
                          "its pre-tokenizer is %s, but --pre makes llama.cpp split as %s%s%s", found->name,
                          given, named ? "" : "; ", named ? "" : doubt);
}

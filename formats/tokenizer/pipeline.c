#include "formats/tokenizer/pre_tokenizers.h"
#include "formats/tokenizer/reading.h"

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the parser's limit on nesting */
static void add_steps(struct pt_steps *steps, const cJSON *step)
{
    if (!step || cJSON_IsNull(step))
        return;
    if (!pt_step_is(step, "Sequence")) {
        bool is_full = steps->count == PT_MAX_STEPS;
        steps->count += !is_full;
        steps->items[steps->count - 1] = is_full ? NULL : step;
        return;
    }
    for (const cJSON *member = step->child; member; member = member->next) {
        for (const cJSON *inner = cJSON_IsArray(member) ? member->child : NULL; inner; inner = inner->next)
            add_steps(steps, inner);
    }
}

struct pt_steps pt_steps_of(const cJSON *root, const char *stage)
{
    struct pt_steps steps = {0};
    add_steps(&steps, pt_json_member(root, stage));
    return steps;
}

static const char *type_of(const cJSON *step)
{
    const char *type = pt_json_string(step, "type");
    return type ? type : "nameless";
}

bool pt_has_step(const struct pt_steps *steps, const char *type)
{
    for (size_t i = 0; i < steps->count; i++) {
        if (pt_step_is(steps->items[i], type))
            return true;
    }
    return false;
}

static void report_normalizer(const struct pt_tokenizer_reading *reading, const cJSON *step)
{
    /* Every Qwen declares NFC, and nearly all text is in that form already. It must not fail --strict. */
    if (pt_step_is(step, "NFC"))
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "llama.cpp applies the NFC key to no BPE tokenizer, so decomposed accents get other ids");
    else
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "llama.cpp does not apply its %.40s normaliser", type_of(step));
}

static void report_prefix_space(const struct pt_tokenizer_reading *reading, const char *file)
{
    pt_report(reading->findings, PT_IGNORED_SETTING, file, NULL,
              "add_prefix_space is true, and llama.cpp puts no space before a text for byte-level BPE");
}

/* False if the steps have a form that no row of the table has. */
static bool describe_splitting(const struct pt_steps *steps, struct pt_splitting *splitting)
{
    size_t at = 0;
    splitting->single_digits = steps->count > 0 && pt_step_is(steps->items[0], "Digits") &&
                               pt_json_flag(steps->items[0], "individual_digits", false);
    at += splitting->single_digits;
    for (size_t n = 0; n < PT_MAX_SPLITS && at < steps->count && pt_step_is(steps->items[at], "Split"); n++) {
        const cJSON *split = steps->items[at++];
        splitting->regexes[n] = pt_json_string(pt_json_member(split, "pattern"), "Regex");
        /* The table's lone regexes match every character, so dropping what they do not match drops nothing.
         */
        bool keeps_matches = pt_json_flag(split, "invert", false)
                                 ? pt_json_says(split, "behavior", "Removed") && steps->count == 2
                                 : pt_json_says(split, "behavior", "Isolated");
        if (!splitting->regexes[n] || !keeps_matches)
            return false;
    }
    if (at + 1 != steps->count || !pt_step_is(steps->items[at], "ByteLevel"))
        return false;
    splitting->gpt2_regex = pt_json_flag(steps->items[at], "use_regex", true);
    return true;
}

static bool refuse_steps(const struct pt_tokenizer_reading *reading, const struct pt_steps *steps)
{
    struct pt_text list = {.findings = reading->findings};
    for (size_t i = 0; i < steps->count; i++) {
        const char *regex = pt_json_string(pt_json_member(steps->items[i], "pattern"), "Regex");
        pt_text_format(&list, "%s%.40s", i ? ", then " : "", type_of(steps->items[i]));
        if (regex)
            pt_text_format(&list, " on %.400s", regex);
    }
    pt_report(reading->findings, PT_UNKNOWN_PRE_TOKENIZER, reading->file, NULL,
              "its pre-tokenizer (%s) is none that packtool has llama.cpp's name for; give one with --pre",
              steps->count ? pt_text_string(&list) : "none");
    pt_text_free(&list);
    return false;
}

static bool choose_pre(struct pt_tokenizer_reading *reading, const struct pt_steps *steps)
{
    bool ignores_merges = pt_json_flag(pt_json_member(reading->root, "model"), "ignore_merges", false);
    struct pt_splitting splitting = {0};
    const struct pt_pre_tokenizer *row =
        describe_splitting(steps, &splitting) ? pt_pre_tokenizer_for(&splitting, ignores_merges) : NULL;
    bool is_exact = row && row->ignores_merges == ignores_merges;
    if (reading->request.pre) {
        reading->pre = reading->request.pre;
        pt_check_given_pre(reading->pre, is_exact ? row : NULL, reading->file, reading->findings);
        return true;
    }
    if (!row)
        return refuse_steps(reading, steps);
    /* No name pairs that regex with ignore_merges, and every such model in use runs under this one. */
    if (!is_exact && !pt_equal(row->name, "gpt-4o"))
        return pt_fail(
            reading->findings, PT_UNKNOWN_PRE_TOKENIZER, reading->file, NULL,
            "its pre-tokenizer splits as %s does, but with ignore_merges %s; give a name with --pre",
            row->name, ignores_merges ? "true" : "false");
    if (!is_exact)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "ignore_merges is true, and under %s llama.cpp applies the merges to every word",
                  row->name);
    if (row->is_approximated)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "llama.cpp's %s leaves out letter case beyond ASCII, so some words there get other ids",
                  row->name);
    reading->pre = row->name;
    return true;
}

static bool read_byte_level(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                            const struct pt_steps *splitters)
{
    for (size_t i = 0; i < normalizers->count; i++)
        report_normalizer(reading, normalizers->items[i]);
    for (size_t i = 0; i < splitters->count; i++) {
        if (pt_step_is(splitters->items[i], "ByteLevel") &&
            pt_json_flag(splitters->items[i], "add_prefix_space", true))
            report_prefix_space(reading, reading->file);
    }
    return choose_pre(reading, splitters);
}

static bool is_on_spaces(const cJSON *step, const char *type)
{
    return pt_step_is(step, type) && pt_json_says(pt_json_member(step, "pattern"), "String", " ");
}

static bool is_space_replacement(const cJSON *step)
{
    return (is_on_spaces(step, "Replace") && pt_json_says(step, "content", PT_SPACE_MARK)) ||
           (pt_step_is(step, "Metaspace") && pt_json_says(step, "replacement", PT_SPACE_MARK));
}

static bool replaces_spaces(const struct pt_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        if (is_space_replacement(steps->items[i]))
            return true;
    }
    return false;
}

static bool has_merge_across_words(const struct pt_vocabulary *vocabulary)
{
    for (size_t i = 0; i < vocabulary->merges.count; i++) {
        if (pt_after_prefix(vocabulary->merges.items[i].right, PT_SPACE_MARK))
            return true;
    }
    return false;
}

static void read_metaspace(struct pt_tokenizer_reading *reading, const cJSON *step)
{
    if (!pt_json_says(step, "prepend_scheme", "never") && pt_json_flag(step, "add_prefix_space", true)) {
        reading->vocabulary.adds_space = true;
        /* A note, since llama.cpp runs every Mistral so, and as sentencepiece itself would. */
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "Metaspace's exceptions are left out: llama.cpp also adds a space before a leading one%s",
                  pt_json_says(step, "prepend_scheme", "first") ? ", and after each added token" : "");
    }
    if (pt_json_flag(step, "split", true) && has_merge_across_words(&reading->vocabulary))
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "Metaspace splits at each space, and llama.cpp applies the merges that cross one");
}

static void read_space_marks(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                             const struct pt_steps *splitters)
{
    for (size_t i = 0; i < normalizers->count; i++) {
        const cJSON *step = normalizers->items[i];
        if (pt_step_is(step, "Prepend") && pt_json_says(step, "prepend", PT_SPACE_MARK))
            reading->vocabulary.adds_space = true;
        else if (!is_space_replacement(step))
            report_normalizer(reading, step);
    }
    for (size_t i = 0; i < splitters->count; i++) {
        const cJSON *step = splitters->items[i];
        /* Gemma splits at spaces once there are none left. */
        bool is_idle = is_on_spaces(step, "Split") && !pt_json_flag(step, "invert", false) &&
                       replaces_spaces(normalizers);
        if (is_space_replacement(step))
            read_metaspace(reading, step);
        else if (!is_idle)
            pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                      "llama.cpp does not apply its %.40s pre-tokenizer", type_of(step));
    }
    if (pt_json_flag(pt_json_member(reading->root, "model"), "ignore_merges", false))
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "ignore_merges is true, and llama.cpp's SentencePiece always applies the merges");
}

bool pt_read_pipeline(struct pt_tokenizer_reading *reading)
{
    struct pt_steps normalizers = pt_steps_of(reading->root, "normalizer");
    struct pt_steps splitters = pt_steps_of(reading->root, "pre_tokenizer");
    if (cJSON_GetNumberValue(pt_json_member(pt_json_member(reading->root, "model"), "dropout")) > 0)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "llama.cpp does not apply model.dropout");
    reading->vocabulary.is_byte_level = pt_has_step(&splitters, "ByteLevel");
    if (reading->vocabulary.is_byte_level)
        return read_byte_level(reading, &normalizers, &splitters);
    if (!replaces_spaces(&normalizers) && !replaces_spaces(&splitters))
        return pt_fail(
            reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
            "holds a BPE that is neither byte-level nor SentencePiece's, with its mark for a space");
    read_space_marks(reading, &normalizers, &splitters);
    return true;
}

/* vocab.json does not say how to split. transformers goes by the class, or else by the model's type. */
bool pt_assume_pipeline(struct pt_tokenizer_reading *reading)
{
    const char *kind = pt_json_string(reading->config, "tokenizer_class");
    if (!kind)
        kind = reading->request.model_type ? reading->request.model_type : "no class";
    static const char *const gpt2[] = {"GPT2Tokenizer", "GPT2TokenizerFast", "gpt2", NULL};
    static const char *const qwen2[] = {"Qwen2Tokenizer", "Qwen2TokenizerFast", "qwen2", "qwen2_moe",
                                        "qwen3",          "qwen3_moe",          NULL};
    reading->pre = pt_is_one_of(kind, gpt2) ? "gpt-2" : pt_is_one_of(kind, qwen2) ? "qwen2" : NULL;
    reading->vocabulary.is_byte_level = true;
    if (pt_json_flag(reading->config, "add_prefix_space", false))
        report_prefix_space(reading, PT_TOKENIZER_CONFIG);
    if (reading->request.pre) {
        /* The class only suggests a splitting, so it is no witness against the user. */
        pt_check_given_pre(reading->request.pre, NULL, reading->file, reading->findings);
        reading->pre = reading->request.pre;
    }
    return reading->pre ||
           pt_fail(reading->findings, PT_UNKNOWN_PRE_TOKENIZER, reading->file, NULL,
                   "does not say how text is split, nor does %.60s; give llama.cpp's name with --pre", kind);
}

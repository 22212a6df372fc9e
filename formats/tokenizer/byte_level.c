/* Byte-level BPE: which of llama.cpp's names splits a text as the files do. */
#include "formats/tokenizer/reading.h"

static void report_prefix_space(const struct pt_tokenizer_reading *reading, const char *file)
{
    pt_report(reading->findings, PT_IGNORED_SETTING, file, NULL,
              "add_prefix_space is true, and llama.cpp puts no space before a text for byte-level BPE");
}

static struct pt_split_step describe_step(const cJSON *step, size_t steps)
{
    struct pt_split_step described = {
        .type = pt_step_type(step),
        .regex = pt_json_string(pt_json_member(step, "pattern"), "Regex"),
        .behavior = pt_json_string(step, "behavior"),
        .flag = pt_step_is(step, "ByteLevel") ? pt_json_flag(step, "use_regex", true)
                                              : pt_json_flag(step, "individual_digits", false),
    };
    /* The table's lone regexes with this ending match every character, so to drop what they do not match is
     * to drop nothing. */
    bool matches_all = steps == 2 && described.regex && pt_ends_with(described.regex, "|\\s+");
    if (pt_json_flag(step, "invert", false))
        described.behavior = matches_all && pt_json_says(step, "behavior", "Removed") ? "Isolated" : NULL;
    return described;
}

static bool refuse_steps(const struct pt_tokenizer_reading *reading, struct pt_splitting splitting)
{
    struct pt_text list = {.findings = reading->findings};
    for (size_t i = 0; i < splitting.count; i++) {
        pt_text_format(&list, "%s%.40s", i ? ", then " : "", splitting.steps[i].type);
        if (splitting.steps[i].regex)
            pt_text_format(&list, " on %.400s", splitting.steps[i].regex);
    }
    pt_report(reading->findings, PT_UNKNOWN_PRE_TOKENIZER, reading->file, NULL,
              "its pre-tokenizer (%s) is none that packtool has llama.cpp's name for; give one with --pre",
              pt_text_string(&list));
    pt_text_free(&list);
    return false;
}

static void overrule(struct pt_tokenizer_reading *reading, const struct pt_pre_tokenizer *row,
                     const char *witness)
{
    if (!row || pt_same_splitting(row->splitting, reading->splitting->splitting))
        return;
    pt_report(reading->findings, PT_ASSUMED_SETTING, reading->file, NULL,
              "splits as %s does, but %s splits as %s does, and is followed", reading->splitting->name,
              witness, row->name);
    reading->splitting = row;
}

/* Two known faults of tokenizer.json: some of Mistral's were converted with Llama 3's regex, and Qwen3.5's
 * gets Qwen2's when that class saves it. */
static bool mend_splitting(struct pt_tokenizer_reading *reading)
{
    const char *imposed = pt_imposed_pre(reading->request.model_type);
    if (imposed && pt_equal(reading->splitting->name, "qwen2"))
        overrule(reading, pt_pre_tokenizer_named(imposed), "transformers' class for this model type");
    const struct pt_pre_tokenizer *tekken = NULL;
    if (pt_equal(reading->splitting->name, "llama-bpe") && !pt_read_tekken_splitting(reading, &tekken))
        return false;
    overrule(reading, tekken, PT_TEKKEN_JSON);
    return true;
}

bool pt_read_byte_level(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                        const struct pt_steps *splitters)
{
    for (size_t i = 0; i < normalizers->count; i++)
        pt_report_normalizer(reading, normalizers->items[i]);
    struct pt_split_step steps[PT_MAX_STEPS];
    for (size_t i = 0; i < splitters->count; i++) {
        const cJSON *step = splitters->items[i];
        if (pt_step_is(step, "ByteLevel") && pt_json_flag(step, "add_prefix_space", true))
            report_prefix_space(reading, reading->file);
        steps[i] = describe_step(step, splitters->count);
    }
    struct pt_splitting splitting = {splitters->count, steps};
    reading->ignores_merges = pt_json_flag(pt_json_member(reading->root, "model"), "ignore_merges", false);
    reading->splitting = pt_pre_tokenizer_for(splitting, reading->ignores_merges);
    return reading->splitting ? mend_splitting(reading)
                              : reading->request.pre || refuse_steps(reading, splitting);
}

/* vocab.json does not say how to split. transformers goes by the class, or else by the model's type. */
bool pt_assume_byte_level(struct pt_tokenizer_reading *reading)
{
    const char *imposed = pt_imposed_pre(reading->request.model_type);
    const char *name = imposed ? imposed : reading->class->pre;
    reading->vocabulary.kind = PT_BYTE_BPE;
    if (pt_json_flag(reading->config, "add_prefix_space", false))
        report_prefix_space(reading, PT_TOKENIZER_CONFIG);
    /* The class only suggests a splitting, so it is no witness against the user. */
    if (reading->request.pre)
        return true;
    reading->splitting = name ? pt_pre_tokenizer_named(name) : NULL;
    return name || pt_fail(reading->findings, PT_UNKNOWN_PRE_TOKENIZER, reading->file, NULL,
                           "does not say how text is split, nor does %.60s; give llama.cpp's name with --pre",
                           pt_class_name(reading));
}

/* The row that the user named, or the one that more builds of llama.cpp know, if it splits alike. */
static const struct pt_pre_tokenizer *find_preferred(const struct pt_tokenizer_reading *reading)
{
    const struct pt_pre_tokenizer *own = reading->splitting;
    const struct pt_pre_tokenizer *row = reading->request.pre ? pt_pre_tokenizer_named(reading->request.pre)
                                         : own->is_recent
                                             ? pt_pre_tokenizer_for(own->splitting, !own->ignores_merges)
                                             : NULL;
    return row && pt_same_splitting(row->splitting, own->splitting) ? row : own;
}

/* ignore_merges changes nothing where the merges make every token, so a name of either kind then fits. */
static bool find_misfit(const struct pt_tokenizer_reading *reading, const struct pt_pre_tokenizer *row,
                        const char **unmade)
{
    *unmade = NULL;
    return row->ignores_merges == reading->ignores_merges ||
           pt_find_unmade_token(&reading->vocabulary, unmade);
}

static void report_misfit(const struct pt_tokenizer_reading *reading, const char *name, const char *unmade)
{
    pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
              "%s a word that is a token whole (ignore_merges), and under %s llama.cpp does%s. That changes "
              "the ids of words such as \"%.60s\", a token that no merge makes",
              reading->ignores_merges ? "takes" : "does not take", name,
              reading->ignores_merges ? " not" : "", unmade);
}

/* The splitting is unknown, but the files may still show that they take words whole. */
static bool check_given_alone(const struct pt_tokenizer_reading *reading)
{
    const struct pt_pre_tokenizer *row = pt_pre_tokenizer_named(reading->request.pre);
    const char *unmade = NULL;
    pt_check_given_pre(reading->request.pre, NULL, reading->file, reading->findings);
    if (row && reading->ignores_merges && !find_misfit(reading, row, &unmade))
        return false;
    if (unmade)
        report_misfit(reading, reading->request.pre, unmade);
    return true;
}

bool pt_choose_pre(struct pt_tokenizer_reading *reading)
{
    const char *given = reading->request.pre;
    reading->pre = given;
    if (!reading->splitting)
        return check_given_alone(reading);
    const struct pt_pre_tokenizer *row = find_preferred(reading);
    const char *unmade = NULL;
    if (!find_misfit(reading, row, &unmade))
        return false;
    row = unmade ? reading->splitting : row;
    if (unmade && row->ignores_merges != reading->ignores_merges)
        report_misfit(reading, row->name, unmade);
    if (given) {
        pt_check_given_pre(given, row, reading->file, reading->findings);
        return true;
    }
    if (row->differs)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "llama.cpp's %s %s; some words may get other ids", row->name, row->differs);
    if (row->is_recent)
        pt_report(reading->findings, PT_ASSUMED_SETTING, reading->file, NULL,
                  "its pre-tokenizer is %s, which needs a llama.cpp later than b9222", row->name);
    reading->pre = row->name;
    return true;
}

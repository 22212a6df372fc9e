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

const char *pt_step_type(const cJSON *step)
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

void pt_report_normalizer(const struct pt_tokenizer_reading *reading, const cJSON *step)
{
    /* Every Qwen declares NFC, and nearly all text is in that form already. It must not fail --strict. */
    if (pt_step_is(step, "NFC"))
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "llama.cpp applies the NFC key only to Unigram, so decomposed accents get other ids");
    else
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "llama.cpp does not apply its %.40s normaliser", pt_step_type(step));
}

void pt_report_splitter(const struct pt_tokenizer_reading *reading, const cJSON *step)
{
    pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
              "llama.cpp does not apply its %.40s pre-tokenizer", pt_step_type(step));
}

bool pt_is_space_prefix(const cJSON *step)
{
    return pt_step_is(step, "Prepend") && pt_json_says(step, "prepend", PT_SPACE_MARK);
}

static bool is_on_spaces(const cJSON *step, const char *type)
{
    return pt_step_is(step, type) && pt_json_says(pt_json_member(step, "pattern"), "String", " ");
}

bool pt_is_space_replacement(const cJSON *step)
{
    return (is_on_spaces(step, "Replace") && pt_json_says(step, "content", PT_SPACE_MARK)) ||
           (pt_step_is(step, "Metaspace") && pt_json_says(step, "replacement", PT_SPACE_MARK));
}

bool pt_replaces_spaces(const struct pt_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        if (pt_is_space_replacement(steps->items[i]))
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

void pt_read_metaspace(struct pt_tokenizer_reading *reading, const cJSON *step)
{
    if (pt_json_says(step, "prepend_scheme", "never") || !pt_json_flag(step, "add_prefix_space", true))
        return;
    reading->vocabulary.adds_space = true;
    bool is_first = pt_json_says(step, "prepend_scheme", "first");
    /* A note, since llama.cpp runs every Mistral so, and as sentencepiece itself would. */
    if (is_first || !reading->vocabulary.trims_spaces)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "Metaspace's exceptions are left out: llama.cpp also adds a space before a leading one%s",
                  is_first ? ", and after each added token" : "");
}

static void read_space_marks(struct pt_tokenizer_reading *reading, const struct pt_steps *normalizers,
                             const struct pt_steps *splitters)
{
    for (size_t i = 0; i < normalizers->count; i++) {
        const cJSON *step = normalizers->items[i];
        if (pt_is_space_prefix(step))
            reading->vocabulary.adds_space = true;
        else if (!pt_is_space_replacement(step))
            pt_report_normalizer(reading, step);
    }
    for (size_t i = 0; i < splitters->count; i++) {
        const cJSON *step = splitters->items[i];
        /* Gemma splits at spaces once there are none left. */
        bool is_idle = is_on_spaces(step, "Split") && !pt_json_flag(step, "invert", false) &&
                       pt_replaces_spaces(normalizers);
        if (!pt_is_space_replacement(step)) {
            if (!is_idle)
                pt_report_splitter(reading, step);
            continue;
        }
        pt_read_metaspace(reading, step);
        if (pt_json_flag(step, "split", true) && has_merge_across_words(&reading->vocabulary))
            pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                      "Metaspace splits at each space, and llama.cpp applies the merges that cross one");
    }
    if (pt_json_flag(pt_json_member(reading->root, "model"), "ignore_merges", false))
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "ignore_merges is true, and llama.cpp's SentencePiece always applies the merges");
}

bool pt_read_pipeline(struct pt_tokenizer_reading *reading)
{
    struct pt_steps normalizers = pt_steps_of(reading->root, "normalizer");
    struct pt_steps splitters = pt_steps_of(reading->root, "pre_tokenizer");
    reading->vocabulary.composes = pt_has_step(&normalizers, "NFC");
    if (reading->vocabulary.kind == PT_WORDPIECE)
        return pt_read_wordpiece(reading, &normalizers, &splitters);
    if (reading->vocabulary.kind == PT_UNIGRAM)
        return pt_read_unigram(reading, &normalizers, &splitters);
    if (cJSON_GetNumberValue(pt_json_member(pt_json_member(reading->root, "model"), "dropout")) > 0)
        pt_report(reading->findings, PT_LEFT_OUT, reading->file, NULL,
                  "llama.cpp does not apply model.dropout");
    if (pt_has_step(&splitters, "ByteLevel")) {
        reading->vocabulary.kind = PT_BYTE_BPE;
        return pt_read_byte_level(reading, &normalizers, &splitters);
    }
    if (!pt_replaces_spaces(&normalizers) && !pt_replaces_spaces(&splitters))
        return pt_fail(
            reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
            "holds a BPE that is neither byte-level nor SentencePiece's, with its mark for a space");
    read_space_marks(reading, &normalizers, &splitters);
    return true;
}

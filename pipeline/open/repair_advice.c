#include "pipeline/open/repair_advice.h"

#include "base/hub/name.h"
#include "formats/files/file_names.h"
#include "formats/files/format.h"
#include "pipeline/open/download.h"
#include "pipeline/open/open_pack.h"
#include "pipeline/open/passed_over.h"

#define AS_PUBLISHED \
    "It was published so, and a new download would be the same. Try another revision, or tell the model's " \
    "author."

struct remedy {
    enum pt_code code;
    const char *otherwise; /* for a cause that no download mends; follows the command */
};

static const struct remedy remedies[] = {
    {PT_TRUNCATED, ""},
    {PT_TRAILING_BYTES, ""},
    {PT_EXTRA_BYTES, ""},
    {PT_NOT_WEIGHTS, ""},
    {PT_UNFINISHED_DOWNLOAD, ""},
    {PT_PASSED_OVER, ""},
    {PT_BAD_HEADER, ""},
    {PT_SIZE_MISMATCH, ""},
    {PT_BAD_OFFSET, ""},
    {PT_BAD_GRAPH, ""},
    {PT_BAD_INDEX, ""},
    {PT_CRC_MISMATCH, ""},
    {PT_MISSING_FILE, ""},
    {PT_NOT_A_PACK, ""},
    {PT_ZERO_RUN, ""},
    {PT_HUGE_VALUE, ""},
    {PT_ALL_ZERO, ""},
    {PT_NON_FINITE, " If the file is your own, the training or the conversion overflowed."},
    {PT_ORIGIN_MISMATCH, " If you changed the file on purpose, add --no-origin."},
    {PT_BAD_CONFIG, " If you edited the file, correct it."},
    {PT_BAD_SIDE_FILE, " If you edited the file, correct it."},
    {PT_BAD_TOKENIZER, " Or export with --no-tokenizer."},
    {PT_UNSUPPORTED_TOKENIZER, " Or export with --no-tokenizer, and the export runs on token ids."},
    {PT_CHANGED_SIDE_FILE, " With --force it also replaces files that you may have edited."},
};

const char *pt_spell_repair(struct pt_repair_words words, const char *option, struct pt_arena *arena)
{
    struct pt_text text = {.findings = arena->findings};
    pt_add_shell_word(&text, *words.path == '-' ? PT_REPAIR_COMMAND " ./" : PT_REPAIR_COMMAND " ",
                      words.path);
    if (words.select)
        pt_add_shell_word(&text, *words.select == '-' ? " --select=" : " --select ", words.select);
    if (words.state_dict)
        pt_add_shell_word(&text, " --state-dict=", words.state_dict);
    if (words.against)
        pt_add_shell_word(&text, " --against ", words.against);
    pt_text_format(&text, "%s%s", *option ? " " : "", option);
    const char *command = text.failed ? NULL : pt_arena_string(arena, text.data);
    pt_text_free(&text);
    return command;
}

static bool is_broken_json(const struct pt_pack *pack, const char *name)
{
    const struct pt_file *file = pt_file_map_find(&pack->map, name);
    if (!file || !pt_ends_with(name, ".json"))
        return !file && pt_ends_with(name, ".json");
    struct pt_findings quiet = PT_FINDINGS_INIT;
    bool is_broken = !pt_check_not_stand_in(file, PT_BAD_CONFIG, &quiet) ||
                     !pt_json_check_file(file, PT_BAD_CONFIG, &quiet);
    pt_findings_free(&quiet);
    return is_broken;
}

/* Most codes have a cause that a download mends, and some have others too. */
static bool is_of_download(const struct pt_pack *pack, const struct pt_finding *finding)
{
    const char *text = pt_finding_text(finding);
    bool says_download = finding->advice && strcasestr(finding->advice, "download");
    if (finding->excuse ||
        (finding->advice && (!says_download || strstr(finding->advice, PT_REPAIR_COMMAND))))
        return false;
    switch (finding->code) {
    case PT_TRUNCATED:
        return !finding->file || !pt_is_piece_name(finding->file);
    case PT_NOT_A_PACK:
        return says_download;
    case PT_PASSED_OVER:
        return finding->file && pt_is_unfinished_name(finding->file);
    case PT_BAD_CONFIG:
        return finding->file && !pack->survey && is_broken_json(pack, finding->file);
    case PT_UNSUPPORTED_TOKENIZER:
        return pt_after_prefix(text, "the pack has no tokenizer") != NULL;
    default:
        return true;
    }
}

/* Of several packs, the one whose label starts most like the file's path. */
static const char *select_for(const struct pt_survey *survey, const char *file)
{
    const char *best = NULL;
    size_t best_length = 0;
    for (size_t i = 0; file && i < survey->count; i++) {
        const char *label = survey->packs[i].select;
        size_t length = 0;
        while (label[length] && label[length] == file[length])
            length++;
        if (!best || length > best_length) {
            best = label;
            best_length = length;
        }
    }
    return best;
}

struct prospect {
    const char *select;
    bool is_known, can_help, is_recorded, has_repository, is_ollama;
};

static struct prospect find_prospect(const struct pt_pack *pack, struct pt_repair_words words)
{
    struct prospect prospect = {words.select, .is_known = true};
    if (pt_is_hub_name(words.path) || pt_is_archive_name(words.path) ||
        (pack->reader && pack->reader->is_own_output))
        return prospect;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_arena arena = {.findings = &quiet};
    struct pt_download download;
    prospect.can_help =
        pt_find_download(&download, words.path, words.select, &arena) && !download.folder.archive;
    prospect.is_ollama = download.is_ollama;
    prospect.is_recorded = download.inner || download.repository;
    prospect.has_repository = download.repository != NULL;
    pt_close_download(&download);
    pt_arena_free(&arena);
    pt_findings_free(&quiet);
    return prospect;
}

static const char *compose(const struct pt_finding *finding, const struct remedy *remedy,
                           struct prospect prospect, struct pt_repair_words words, struct pt_arena *arena)
{
    if (prospect.is_ollama)
        return "`ollama pull` skips a file that is there, so first run `ollama rm` for each model that has "
               "it.";
    bool is_from_hub = prospect.is_recorded || words.against;
    const char *otherwise = words.against && finding->code == PT_ORIGIN_MISMATCH
                                ? " But first check that this is the model's repository and revision."
                                : remedy->otherwise;
    words.against = words.against || prospect.has_repository ? words.against : "hf://ORG/NAME";
    const char *command = pt_spell_repair(words, "", arena);
    if (!command)
        return NULL;
    return is_from_hub ? pt_arena_format(arena, "Run `%s`.%s", command, otherwise)
                       : pt_arena_format(arena, "%s If it came from the Hugging Face Hub, run `%s`.",
                                         pt_finding_advice(finding), command);
}

/* Advice in place of a download that could not help, or NULL. Files that each match their digests may still
 * be of two revisions. */
static const char *advise_against_download(const struct pt_pack *pack, const struct pt_finding *finding,
                                           bool is_intact)
{
    const char *advice = pt_finding_advice(finding);
    if (pt_code_info(finding->code)->status != PT_STATUS_DAMAGED || !advice ||
        !strcasestr(advice, "download"))
        return NULL;
    if (is_intact && (pack->on_hub || (finding->file && !strstr(advice, "revision"))))
        return finding->code == PT_BAD_TOKENIZER ? AS_PUBLISHED " Or export with --no-tokenizer."
                                                 : AS_PUBLISHED;
    if (pack->on_hub)
        return "Run the command again. If it ends the same way, it was published so: try another revision, "
               "or tell the model's author.";
    return pack->reader && pack->reader->is_own_output && finding->code != PT_ORIGIN_MISMATCH
               ? "Copy the container again. If that is no better, check its source and import that again."
               : NULL;
}

void pt_advise_repair(const struct pt_pack *pack, struct pt_repair_words words,
                      enum pt_vouching (*intact)(const void *context, const char *file), const void *context,
                      struct pt_arena *arena)
{
    struct prospect prospect = {0};
    /* Reports print one advice for all the findings that share it. */
    const char *given[PT_COUNT(remedies)] = {0};
    for (struct pt_finding *finding = pack->findings->first; finding; finding = finding->next) {
        bool is_intact =
            intact && (finding->file || pack->on_hub) && intact(context, finding->file) == PT_VOUCHED;
        const char *instead = advise_against_download(pack, finding, is_intact);
        finding->advice = instead ? instead : finding->advice;
        if (instead || pack->on_hub)
            continue;
        size_t row = 0;
        while (row < PT_COUNT(remedies) && remedies[row].code != finding->code)
            row++;
        if (row == PT_COUNT(remedies) || finding->advice == pt_code_info(finding->code)->advice)
            continue;
        bool may_help = !is_intact && is_of_download(pack, finding);
        words.select = pack->survey ? select_for(pack->survey, finding->file) : words.select;
        if (may_help && (!prospect.is_known || prospect.select != words.select))
            prospect = find_prospect(pack, words);
        const char *advice =
            may_help && prospect.can_help ? compose(finding, &remedies[row], prospect, words, arena) : NULL;
        if (advice && (!given[row] || !pt_equal(given[row], advice)))
            given[row] = advice;
        finding->advice = advice ? given[row] : pt_finding_advice(finding);
    }
}

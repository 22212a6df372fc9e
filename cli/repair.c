#include "pipeline/repair/repair.h"
#include "cli/pass.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "pipeline/open/repair_advice.h"

enum { LISTED_FILES = 40 };

static size_t count_treated(const struct pt_repair *repair, enum pt_treatment treatment)
{
    size_t count = 0;
    for (size_t i = 0; i < repair->files.count; i++)
        count += repair->files.items[i].treatment == treatment;
    return count;
}

static uint64_t bytes_to_fetch(const struct pt_repair *repair)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < repair->files.count; i++)
        bytes +=
            repair->files.items[i].treatment == PT_TREATMENT_PLANNED ? repair->files.items[i].fetched : 0;
    return bytes;
}

static const char *result_of(const struct pt_repaired_file *item)
{
    static const char *const names[] = {"unfinished", "mended", "planned", "kept"};
    return item->scan.matches && !item->treatment ? "intact" : names[item->treatment];
}

static void write_json(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    const struct pt_repair *repair = outcome->result;
    if (!repair)
        return;
    pt_write_comparison(outcome, json);
    pt_json_open_object(json, "repair");
    pt_json_put_bool(json, "dry_run", repair->dry_run);
    pt_json_put_count(json, "fetched_bytes", pt_hub_bytes_fetched(repair->comparison->repository));
    pt_json_open_array(json, "files");
    for (size_t i = 0; i < repair->files.count; i++) {
        const struct pt_repaired_file *item = &repair->files.items[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", pt_repaired_name(item));
        pt_json_put_count(json, "bytes", item->file->listed->size);
        pt_json_put_string(json, "digest", item->file->listed->digest);
        pt_json_put_string(json, "damage", pt_damage_name(item->damage));
        pt_json_put_string(json, "result", result_of(item));
        pt_json_put_count(json, "fetched_bytes", item->fetched);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_close_object(json);
}

static void print_files(const struct pt_repair *repair, struct pt_text *text)
{
    size_t listed = 0;
    for (size_t i = 0; i < repair->files.count; i++) {
        const struct pt_repaired_file *item = &repair->files.items[i];
        bool is_mended = item->treatment == PT_TREATMENT_MENDED;
        if ((!is_mended && item->treatment != PT_TREATMENT_PLANNED) || ++listed > LISTED_FILES)
            continue;
        pt_text_format(text, "%s, which %s %s: %s %s of %s", pt_repaired_name(item), is_mended ? "was" : "is",
                       pt_damage_text(item->damage), is_mended ? "fetched" : "fetching at least",
                       pt_short_bytes(item->fetched).text, pt_short_bytes(item->file->listed->size).text);
        pt_print_labelled(is_mended ? "mended" : "would mend", text);
    }
    if (listed > LISTED_FILES)
        pt_text_format(text, "and %zu more that --json lists", listed - LISTED_FILES);
    pt_print_labelled("", text);
}

static void print_answer(const struct pt_outcome *outcome)
{
    const struct pt_repair *repair = outcome->result;
    size_t intact = 0;
    for (size_t i = 0; i < repair->files.count; i++)
        intact += repair->files.items[i].scan.matches && !repair->files.items[i].treatment;
    struct pt_text text = {.findings = outcome->findings};
    pt_text_format(&text, "%s: %zu of %zu file%s matched %s at the start", outcome->options->operands[0],
                   intact, repair->files.count, pt_plural(repair->files.count), repair->comparison->title);
    pt_print_labelled("pack", &text);
    print_files(repair, &text);
    if (count_treated(repair, PT_TREATMENT_PLANNED))
        pt_text_format(&text, "a repair would fetch at least %s",
                       pt_short_bytes(bytes_to_fetch(repair)).text);
    pt_print_labelled("in all", &text);
    pt_text_free(&text);
}

static void describe_success(const struct pt_outcome *outcome, struct pt_text *text)
{
    const struct pt_repair *repair = outcome->result;
    size_t mended = count_treated(repair, PT_TREATMENT_MENDED);
    size_t kept = count_treated(repair, PT_TREATMENT_KEPT);
    if (mended)
        pt_text_format(text, "mended %zu file%s, fetching %s in %.2f s", mended, pt_plural(mended),
                       pt_short_bytes(pt_hub_bytes_fetched(repair->comparison->repository)).text,
                       outcome->seconds);
    else
        pt_text_add(text, "nothing to mend");
    pt_text_format(text, "; %s file has the Hub's checksum", kept ? "every other" : "every");
}

static bool take_step(struct pt_repair *repair, const struct pt_outcome *outcome, const char *activity,
                      bool (*step)(struct pt_repair *repair, const struct pt_run *run))
{
    struct pt_progress progress;
    pt_progress_start(&progress, activity, outcome->options->quiet, outcome->findings);
    struct pt_run run = {
        .threads = outcome->options->threads, .progress = pt_progress_update, .progress_context = &progress};
    bool ok = step(repair, &run);
    pt_progress_end(&progress);
    return ok;
}

/* A finding names a file from its pack's folder, which may lie further down. */
static enum pt_vouching is_as_published(const void *context, const char *file)
{
    const struct pt_repair *repair = context;
    bool is_known = false;
    for (size_t i = 0; file && i < repair->files.count; i++) {
        const struct pt_repaired_file *item = &repair->files.items[i];
        if (!pt_equal(pt_last_name(pt_repaired_name(item)), pt_last_name(file)))
            continue;
        if (item->treatment == PT_TREATMENT_KEPT)
            return PT_NOT_VOUCHED;
        is_known = true;
    }
    return is_known || !file ? PT_VOUCHED : PT_NOT_VOUCHED;
}

/* A file's digest says nothing of the files that the Hub does not have, or of whether they make a model. So
 * the verdict is also that of the headers. A partial file that was named has its whole one's name by now. */
static void open_mended(struct pt_outcome *outcome, const struct pt_repair *repair)
{
    const struct pt_options *options = outcome->options;
    const struct pt_download *download = &repair->comparison->download;
    struct pt_arena *arena = &outcome->comparison->arena;
    const char *path = options->operands[0];
    struct pt_open_options how = {options->select,
                                  .no_family_rules = options->no_family_rules,
                                  .survey = true,
                                  .descriptions = options->descriptions,
                                  .against = repair->comparison,
                                  .state_dict = options->state_dict};
    const struct pt_compared_file *named = repair->comparison->named;
    if (named && (!options->select || download->folder.named || !named->local)) {
        bool is_as_given = download->folder.named && named->local;
        path = is_as_given ? path
                           : pt_arena_format(arena, "%s/%s", download->where,
                                             named->local ? named->local : named->name);
        how.select = NULL;
    } else if (!named && download->named) {
        path = download->where;
        how.select = NULL;
    }
    if (path)
        pt_open_pack(&outcome->pack, path, how, outcome->findings);
    pt_settle_signs(outcome->findings, is_as_published, repair);
    if (outcome->pack.survey)
        pt_advise_on_repair(outcome, &outcome->pack.arena);
}

/* Only a dry run finds damage and leaves it without advice. */
static void advise(const struct pt_outcome *outcome, const struct pt_repair *repair)
{
    bool is_foreign = !repair->comparison->is_pinned && repair->files.count > 1;
    for (size_t i = 0; i < repair->files.count; i++)
        is_foreign &=
            !repair->files.items[i].scan.matches && repair->files.items[i].treatment == PT_TREATMENT_KEPT;
    const struct pt_options *options = outcome->options;
    struct pt_arena *arena = &outcome->comparison->arena;
    struct pt_repair_words words = {options->operands[0], options->select, options->against,
                                    options->state_dict};
    const char *command = pt_spell_repair(words, options->force ? "--force" : "", arena);
    const char *advice = command ? pt_arena_format(arena, "Run `%s`.", command) : NULL;
    for (struct pt_finding *finding = outcome->findings->first; finding; finding = finding->next) {
        if (!finding->advice && pt_code_info(finding->code)->status == PT_STATUS_DAMAGED)
            finding->advice = advice;
        else if (is_foreign && (finding->code == PT_EDITED_FILE || finding->code == PT_MISSING_FILE))
            finding->advice = "No file here is that repository's, so check its name and revision.";
        else if (finding->code == PT_NO_SPACE)
            finding->advice =
                "Free some space: a repair builds a whole file beside the one that it replaces.";
    }
}

static void repair_download(struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    outcome->comparison =
        pt_compare_with_hub(options->operands[0], options->select, options->against, true, outcome->findings);
    struct pt_repair *repair = outcome->comparison ? pt_alloc(outcome->findings, 1, sizeof *repair) : NULL;
    if (!repair)
        return;
    *repair = (struct pt_repair){outcome->comparison, options->force, .dry_run = options->dry_run};
    outcome->result = repair;
    pt_catch_signals();
    bool ok = take_step(repair, outcome, "hashing", pt_examine_download) &&
              take_step(repair, outcome, "mending", pt_mend_download);
    advise(outcome, repair);
    if (ok && pt_findings_ok(outcome->findings))
        open_mended(outcome, repair);
}

static void free_result(void *result)
{
    pt_repair_free(result);
    free(result);
}

const struct pt_command pt_repair_command = {
    .name = "repair",
    .operands = "PACK",
    .option_groups = PT_OPTIONS_AGAINST | PT_OPTIONS_REPAIR | PT_OPTIONS_RULES,
    .summary = "mend a download, fetching only what is lost",
    .description = "Compares a download with the Hugging Face Hub, and fetches what it lacks: a\n"
                   "missing file, a tail, runs of zeros, or else the file. The cache and a Git clone\n"
                   "record their repository; give any other folder or file --against. A file is\n"
                   "replaced only by one that has the Hub's digest. One that you may have edited or\n"
                   "trained is kept, unless you add --force. A repair that is stopped goes on later.\n"
                   "\nPACK is a model's folder, one of its weight files, or a cached ORG/NAME.\n",
    .examples = "  packtool repair Qwen/Qwen3-0.6B\n"
                "  packtool repair Qwen3-0.6B/ --against hf://Qwen/Qwen3-0.6B --dry-run\n"
                "  packtool repair model-Q4_K_M.gguf --against hf://ORG/NAME@v1.0\n",
    .run_unopened = repair_download,
    .describe_success = describe_success,
    .print_answer = print_answer,
    .write_json = write_json,
    .free_result = free_result,
};

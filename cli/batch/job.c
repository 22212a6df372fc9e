/* One pack of a batch: it is skipped if its output still matches it, and else goes through import or export.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/output_steps.h"
#include "cli/batch/batch.h"
#include "cli/batch/files.h"
#include "cli/batch/ownership.h"
#include "cli/batch/resume.h"
#include "cli/pass.h"
#include "formats/container/container.h"
#include "formats/files/paths.h"
#include "formats/model/plan.h"
#include "formats/model/projector.h"
#include "pipeline/open/hub_cache.h"

enum { LONGEST_TICK_MICROSECONDS = 20000, MAX_RECORDED_FINDINGS = 1000 }; /* of one code */

/* Empty if no such option was given. */
static const char *describe_quantising(const struct pt_options *options, struct pt_arena *arena)
{
    struct pt_text text = {.findings = arena->findings};
    if (options->size || options->bits > 0)
        pt_text_format(&text, " size=%" PRIu64 " bits=%.17g", options->size, options->bits);
    for (size_t i = 0; i < options->override_count; i++)
        pt_text_format(&text, " tensor-type=%016" PRIx64,
                       pt_hash(options->overrides[i].text, strlen(options->overrides[i].text)).low);
    if (options->no_estimate)
        pt_text_add(&text, " no-estimate");
    struct pt_digest digest = {0};
    bool ok = !options->imatrix ||
              pt_digest_output(options->imatrix, &(struct pt_run){0}, &digest, arena->findings);
    const char *name = options->imatrix ? pt_last_name(options->imatrix) : NULL;
    if (name)
        pt_text_format(&text, " imatrix=%016" PRIx64 "-%016" PRIx64, digest.low,
                       pt_hash(name, strlen(name)).low);
    const char *described = ok && !text.failed ? pt_arena_string(arena, pt_text_string(&text)) : NULL;
    pt_text_free(&text);
    return described;
}

static const char *describe_edits(const struct pt_options *options, const char *described,
                                  struct pt_arena *arena)
{
    for (size_t i = 0; described && i < options->edit_count; i++)
        described = pt_arena_format(arena, "%s edit=%016" PRIx64, described,
                                    pt_hash(options->edits[i], strlen(options->edits[i])).low);
    struct pt_digest digest;
    if (!described || !options->chat_template)
        return described;
    return pt_digest_output(options->chat_template, &(struct pt_run){0}, &digest, arena->findings)
               ? pt_arena_format(arena, "%s chat-template=%016" PRIx64, described, digest.low)
               : NULL;
}

/* Its config changes with each release that changes its kernels. */
static const char *describe_stock(const struct pt_options *options, const char *described,
                                  struct pt_arena *arena)
{
    const char *path = pt_resolve_path(options->like, arena);
    struct pt_folder folder;
    if (!path)
        return NULL;
    const char *config =
        pt_folder_open(&folder, path, arena) ? pt_read_small_file(&folder, "config.json", arena) : NULL;
    pt_folder_close(&folder);
    return pt_arena_format(arena, "%s like=%016" PRIx64, described,
                           config ? pt_hash(config, strlen(config)).low : 0);
}

/* All that decides an output's bytes, besides its source. */
static const char *describe_options(const struct pt_options *options, struct pt_arena *arena)
{
    const char *allowed = "";
    for (enum pt_code code = 0; allowed && code < PT_CODE_COUNT; code++)
        allowed = options->policy.allowed[code]
                      ? pt_arena_format(arena, "%s%s,", allowed, pt_code_info(code)->name)
                      : allowed;
    const char *described = describe_edits(options, describe_quantising(options, arena), arena);
    if (described && options->pooling)
        described = pt_arena_format(arena, "%s pooling=%d", described, (int)options->pooling);
    if (described && options->state_dict)
        described = pt_arena_format(arena, "%s state-dict=%s", described, options->state_dict);
    if (described && options->no_mmproj)
        described = pt_arena_format(arena, "%s no-mmproj", described);
    if (described && options->float32_chunks)
        described = pt_arena_format(arena, "%s float32-chunks", described);
    if (described && options->like)
        described = describe_stock(options, described, arena);
    for (const struct pt_description *file = options->descriptions; described && file; file = file->next)
        described = pt_arena_format(arena, "%s family=%016" PRIx64, described,
                                    pt_hash(file->text, strlen(file->text)).low);
    return allowed && described
               ? pt_arena_format(
                     arena,
                     PT_VERSION " to=%s type=%s exact=%d split-size=%" PRIu64
                                " pre=%s no-tokenizer=%d keep-all=%d no-family-rules=%d allow=%s%s",
                     options->to ? options->to->format->name : "",
                     options->types->recipe ? options->types->recipe->name : "auto", options->exact,
                     options->split_size, options->pre ? options->pre : "", options->no_tokenizer,
                     options->keep_all, options->no_family_rules, allowed, described)
               : NULL;
}

static void load_earlier(struct pt_work *work)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_file file;
    if (pt_file_open(&file, AT_FDCWD, work->record_path, &quiet) &&
        pt_parse_record(&file, &work->earlier, &work->arena)) {
        work->recorded_at = file.modified;
        work->owns_output = pt_is_same_source(&work->earlier, &work->record, &work->arena);
    } else {
        pt_record_free(&work->earlier);
    }
    pt_file_close(&file);
    pt_findings_free(&quiet);
}

/* With the findings after `last_of_opening`: a run that only opens the pack gets the others anyway. */
static bool complete_record(struct pt_work *work, const struct pt_finding *last_of_opening)
{
    struct pt_findings *findings = work->job->findings;
    /* A fault of the machine says nothing of the pack, and a rerun must not repeat it. */
    if (findings->status == PT_STATUS_ERROR)
        return false;
    size_t counts[PT_CODE_COUNT] = {0};
    for (const struct pt_finding *finding = last_of_opening ? last_of_opening->next : findings->first;
         finding; finding = finding->next) {
        if (counts[finding->code]++ < MAX_RECORDED_FINDINGS &&
            !PT_PUSH(&work->record.findings, findings, pt_record_finding(finding)))
            return false;
    }
    /* A stamp from the same tick of the clock as its record is not trusted, and the source is then read
     * again. */
    if (work->outcome.pack.on_hub)
        usleep(LONGEST_TICK_MICROSECONDS);
    struct pt_stamp output_stamp;
    if (!pt_stamp_outputs(work->folder, &work->record, &output_stamp, &work->arena))
        return pt_fail_errno(findings, work->options.output, "examine it");
    work->record.output_stamp = output_stamp.digest;
    work->record.source_stamp = work->source_stamp.digest;
    work->record.complete = true;
    return pt_save_record(work, &work->record);
}

static bool identify(struct pt_work *work, const struct pt_identity *identity)
{
    struct pt_job *job = work->job;
    job->identified = true;
    job->found.content_id = identity->content_id;
    job->found.side_digest = identity->side_digest;
    return pt_check_lock(work->batch, job, &work->outcome);
}

static bool is_padded(const struct pt_pack *pack, const struct pt_proof *proof)
{
    return pack->container ? pack->container->patches.size > 0 : proof->padding_bytes > 0;
}

static void note_proof(struct pt_work *work, const struct pt_proof *proof)
{
    work->job->reference = proof->on_gpu ? "cuda" : "cpu";
    work->job->values_compared = proof->values_compared;
    work->job->values_total = proof->values_total;
    work->job->origin = proof->origin.files ? pt_origin_status_name(pt_origin_verdict(&proof->origin)) : NULL;
}

static void record_proof(struct pt_work *work, const struct pt_proof *proof)
{
    note_proof(work, proof);
    work->record.origin = work->job->origin;
    work->record.origin_stamp = pt_stamp_origin(&work->outcome.pack);
    work->record.checks = (proof->on_gpu ? PT_CHECK_ON_GPU : 0U) |
                          (proof->on_gpu || work->options.verify_full ? PT_CHECK_ALL_VALUES : 0U);
}

static void succeed(struct pt_work *work, enum pt_action action, const struct pt_record *record)
{
    const struct pt_writer *to = work->options.to;
    work->job->action = action;
    work->job->output_bytes = record->output_bytes;
    work->job->output = to && to->extension
                            ? pt_output_join(work->folder, record->files.items[0].name, &work->batch->arena)
                            : pt_arena_string(&work->batch->arena, work->options.output);
}

/* Each code comes from one run alone, so that nothing is said twice. */
static void replay_findings(struct pt_work *work, const struct pt_findings *fresh)
{
    bool is_fresh[PT_CODE_COUNT] = {0};
    for (const struct pt_finding *finding = fresh ? fresh->first : NULL; finding; finding = finding->next) {
        is_fresh[finding->code] = true;
        pt_replay_finding(work->job->findings, pt_record_finding(finding));
    }
    const char *advice = NULL;
    /* Only an export has findings that proving its source does not bring back. */
    for (size_t i = 0; (!fresh || work->exporting) && i < work->earlier.findings.count; i++) {
        struct pt_recorded_finding finding = work->earlier.findings.items[i];
        if (is_fresh[finding.code])
            continue;
        if (finding.advice) /* kept once, as the text report folds findings by that pointer */
            advice = advice && pt_equal(advice, finding.advice)
                         ? advice
                         : pt_arena_string(&work->batch->arena, finding.advice);
        finding.advice = finding.advice ? advice : NULL;
        pt_replay_finding(work->job->findings, finding);
    }
}

/* An adapter's file also follows its base, which no record covers. It is small, so it is written again. */
static bool has_usable_record(const struct pt_work *work)
{
    bool has_base =
        work->exporting && work->options.to->stores_blocks && pt_is_adapter_pack(&work->outcome.pack);
    return !has_base && work->earlier.complete && pt_equal(work->earlier.options, work->record.options);
}

/* Nothing was written since the record, and this run asks for no proof that the record's left out. */
static bool skip_untouched(struct pt_work *work)
{
    const struct pt_options *options = &work->options;
    uint64_t wanted = (options->verify_full ? PT_CHECK_ALL_VALUES : 0U) |
                      (options->reference == PT_CHOOSE_CUDA ? PT_CHECK_ON_GPU : 0U);
    bool same_origin = pt_digest_equal(pt_stamp_origin(&work->outcome.pack), work->earlier.origin_stamp);
    if (!has_usable_record(work) || !pt_is_output_untouched(work) || (!same_origin && !options->no_origin) ||
        (wanted & ~work->earlier.checks) ||
        !pt_stamp_holds(&work->source_stamp, work->earlier.source_stamp, work->recorded_at))
        return false;
    replay_findings(work, NULL);
    for (enum pt_origin_status status = 0; work->earlier.origin && status < PT_FILE_MISMATCH; status++) {
        if (pt_equal(work->earlier.origin, pt_origin_status_name(status)))
            work->job->origin = pt_origin_status_name(status);
    }
    if (identify(work, &work->earlier.identity))
        succeed(work, PT_SKIPPED, &work->earlier);
    return true;
}

static bool record_container(struct pt_work *work)
{
    return pt_record_file(work, &work->record, pt_job_output(work->batch, work->job, NULL, &work->arena));
}

/* Puts a whole output into the new record, with the identity of the source that it was made from. */
static bool examine_output(struct pt_work *work)
{
    struct pt_record *record = &work->record;
    const struct pt_run *run = &work->pass.run;
    record->identity = work->earlier.identity;
    record->output_bytes = work->earlier.output_bytes;
    bool untouched = has_usable_record(work) && pt_is_output_untouched(work);
    if (!work->exporting)
        return (untouched || pt_identify_container(work->options.output, &work->outcome.pack, run,
                                                   &record->identity, &record->output_bytes)) &&
               record_container(work);
    struct pt_findings quiet = PT_FINDINGS_INIT;
    bool ok = has_usable_record(work);
    for (size_t i = 0; ok && i < work->earlier.files.count; i++) {
        struct pt_recorded_file file = work->earlier.files.items[i];
        const char *path = pt_output_join(work->folder, file.name, &work->arena);
        ok = path && (untouched || pt_is_as_recorded(path, &work->earlier, i, run, &quiet)) &&
             PT_PUSH(&record->files, work->job->findings, file);
    }
    pt_findings_free(&quiet);
    return ok;
}

/* Files were copied or touched, so the source is proved again, and compared by content. If that finds a
 * fault, the import that follows reports it. */
static bool skip_equal(struct pt_work *work)
{
    if (!examine_output(work))
        return false;
    const struct pt_identity *made_from = &work->record.identity;
    struct pt_findings trial;
    struct pt_policy lenient = work->options.policy;
    lenient.strict = false;
    pt_findings_init(&trial, &lenient);
    struct pt_pack pack = work->outcome.pack;
    pack.findings = &trial;
    struct pt_proof proof = {0};
    struct pt_digest rest;
    bool equal = pt_digest_rest(&pack, &work->pass.run, &rest) && pt_digest_equal(rest, made_from->rest) &&
                 pt_verify_pack(&pack, &work->pass.run, NULL, &proof) &&
                 pt_digest_equal(proof.content_id, made_from->content_id) &&
                 pt_digest_equal(proof.side_digest, made_from->side_digest) &&
                 (work->exporting || (!made_from->padded && !is_padded(&pack, &proof)));
    if (equal) {
        const struct pt_finding *last_of_opening = work->job->findings->last;
        record_proof(work, &proof);
        replay_findings(work, &trial);
        if (complete_record(work, last_of_opening) && identify(work, made_from))
            succeed(work, PT_SKIPPED, &work->record);
    }
    pt_proof_free(&proof);
    pt_findings_free(&trial);
    return equal;
}

/* A projector is named after its model, and another pack's output may have that name. */
static bool check_projector_name(struct pt_work *work)
{
    const struct pt_plan *plan = work->exporting ? work->outcome.result : NULL;
    const char *name = plan && plan->projector
                           ? pt_arena_format(&work->arena, PT_PROJECTOR_PREFIX "%s", work->job->name)
                           : NULL;
    return !name ||
           !pt_search(&name, work->batch->jobs.items, work->batch->jobs.count, sizeof *work->job,
                      pt_compare_names) ||
           pt_fail_advised(work->job->findings, PT_BAD_OUTPUT, "Rename one of the two packs.", name, NULL,
                           "is the name of this model's projector, and of another pack's output");
}

/* The output is about to be named. If the run is killed just after that, the next must know whose it is. */
static bool approve(void *context, const struct pt_proof *proof)
{
    struct pt_work *work = context;
    const struct pt_pack *pack = &work->outcome.pack;
    struct pt_identity *identity = &work->record.identity;
    *identity = (struct pt_identity){proof->content_id, proof->side_digest, .padded = is_padded(pack, proof)};
    if (!check_projector_name(work) || !identify(work, identity) ||
        !pt_digest_rest(pack, &work->pass.run, &identity->rest))
        return false;
    return pt_claim_output(work);
}

static bool record_export(struct pt_work *work, const struct pt_plan *plan)
{
    bool ok = true;
    for (size_t i = 0; ok && i < plan->files.count; i++) {
        struct pt_recorded_file file = {.name = pt_recorded_name(work, plan, i)};
        const char *path = file.name ? pt_output_join(work->folder, file.name, &work->arena) : NULL;
        ok = path && pt_digest_output(path, &work->pass.run, &file.digest, work->job->findings) &&
             PT_PUSH(&work->record.files, work->job->findings, file);
    }
    return ok;
}

static void write_output(struct pt_work *work)
{
    struct pt_outcome *outcome = &work->outcome;
    if (!pt_run_progress(&work->pass.run, 0, 1, outcome->findings) ||
        !pt_check_other_sources(work->batch, work->job, &work->arena) || !pt_may_write_output(work))
        return;
    const struct pt_finding *last_of_opening = outcome->findings->last;
    work->record.files.count = 0;
    work->pass.run.approve = approve;
    work->pass.run.approve_context = work;
    work->pass.run.output_is_swept = work->batch->is_swept;
    work->options.command->run(outcome);
    if (outcome->proof.complete)
        record_proof(work, &outcome->proof);
    if (!outcome->wrote) {
        pt_withdraw_claim(work);
        return;
    }
    work->record.output_bytes = outcome->output_bytes;
    bool listed = work->exporting ? record_export(work, outcome->result) : record_container(work);
    if (listed && complete_record(work, last_of_opening))
        succeed(work, PT_WRITTEN, &work->record);
}

static void verify(struct pt_work *work)
{
    struct pt_job *job = work->job;
    const struct pt_proof *proof = &work->outcome.proof;
    work->options.command->run(&work->outcome);
    if (proof->complete)
        note_proof(work, proof);
    job->identified = proof->identified;
    job->found.content_id = proof->content_id;
    job->found.side_digest = proof->side_digest;
    job->action = PT_VERIFIED;
}

static void write_unless_equal(struct pt_work *work)
{
    if (work->options.force || !skip_equal(work))
        write_output(work);
}

static void run_pass(struct pt_work *work, size_t number, void (*step)(struct pt_work *work))
{
    struct pt_batch *batch = work->batch;
    char activity[64];
    snprintf(activity, sizeof activity, "%zu/%zu", number, batch->share.count);
    if (!pt_begin_pass(&work->pass, &work->outcome, &batch->gpu, activity, batch->options->quiet))
        return;
    step(work);
    pt_end_pass(&work->pass, &work->outcome);
}

static void convert(struct pt_work *work, size_t number)
{
    load_earlier(work);
    if (pt_findings_ok(work->job->findings) && (work->options.force || !skip_untouched(work)))
        run_pass(work, number, write_unless_equal);
}

static bool prepare(struct pt_work *work)
{
    struct pt_arena *arena = &work->arena;
    const struct pt_job *job = work->job;
    const char *name = pt_job_output(work->batch, job, NULL, arena);
    /* A folder's name is marked, as it may be another output's whole name. */
    const char *mark = work->exporting && !work->options.to->extension ? ".folder" : "";
    work->record_path =
        name ? pt_arena_format(arena, "%s/" PT_RECORD_FOLDER "/%s%s.json", work->folder, name, mark) : NULL;
    work->options.output = pt_job_output(work->batch, job, work->folder, arena);
    work->record.options = describe_options(&work->options, arena);
    return work->record_path && work->options.output && work->record.options &&
           pt_record_source(&work->record, job->place, work->batch->folder, arena);
}

static void open_and_convert(struct pt_work *work, size_t number)
{
    struct pt_job *job = work->job;
    const struct pt_pack *pack = &work->outcome.pack;
    bool opened = pt_open_operand(&work->outcome);
    job->format = pack->format;
    job->family = pack->family ? pt_arena_string(&work->batch->arena, pack->family) : NULL;
    job->on_hub = pack->on_hub ? pt_arena_string(&work->batch->arena, pack->on_hub) : NULL;
    job->tensor_count = pt_pack_tensor_count(pack);
    if (opened && pt_only_verifies(work->batch)) {
        run_pass(work, number, verify);
    } else if (opened && pt_stamp_pack(pack, &work->source_stamp) && prepare(work)) {
        /* A rival waits, and then finds the work done. Without locks, outputs are still whole or absent. */
        struct pt_guard guard;
        pt_guard_take(&guard, work->record_path, true, &work->arena);
        convert(work, number);
        pt_guard_release(&guard);
    }
    pt_advise_on_repair(&work->outcome, &work->batch->arena);
    pt_close_outcome(&work->outcome);
}

void pt_run_job(struct pt_batch *batch, struct pt_job *job, size_t number)
{
    double started = pt_seconds_now();
    struct pt_work work = {.batch = batch,
                           .job = job,
                           .folder = batch->options->output,
                           .exporting = batch->options->to != NULL,
                           .arena.findings = job->findings,
                           .options = *batch->options};
    work.options.command = pt_batch_step(batch);
    work.options.operands[0] = job->path;
    work.options.select = job->select;
    work.options.listing = job->has_neighbours ? &batch->listing : NULL;
    work.options.quiet = true;
    work.options.is_for_job = true;
    work.outcome = (struct pt_outcome){.options = &work.options, .findings = job->findings};
    if (job->path)
        open_and_convert(&work, number);
    if (!pt_findings_ok(job->findings))
        job->action = PT_FAILED;
    pt_record_free(&work.earlier);
    pt_record_free(&work.record);
    pt_arena_free(&work.arena);
    job->seconds = pt_seconds_now() - started;
}

/* The JSON report. docs/batch.md lists its keys, which later releases must keep. */

#include "cli/batch/report.h"
#include "cli/report.h"

static const char *const action_names[] = {"not-run", "written", "skipped", "failed", "verified"};

static void write_proof(struct pt_json_writer *json, const struct pt_job *job)
{
    if (job->identified) {
        pt_json_put_digest(json, "content_id", job->found.content_id);
        pt_json_put_digest(json, "side_digest", job->found.side_digest);
    }
    if (job->origin) {
        pt_json_open_object(json, "origin");
        pt_json_put_string(json, "status", job->origin);
        pt_json_close_object(json);
    }
    if (job->reference) {
        pt_json_open_object(json, "values");
        pt_json_put_string(json, "reference", job->reference);
        pt_json_put_count(json, "compared", job->values_compared);
        pt_json_put_count(json, "total", job->values_total);
        pt_json_close_object(json);
    }
}

static void write_job(struct pt_json_writer *json, const struct pt_job *job)
{
    pt_json_open_object(json, NULL);
    pt_json_put_string(json, "name", job->name);
    pt_json_put_string(json, "source", job->source);
    pt_json_put_string(json, "path", job->path);
    pt_json_put_string(json, "select", job->select);
    if (job->on_hub)
        pt_json_put_string(json, "hub", job->on_hub);
    pt_json_put_count(json, "source_bytes", job->bytes);
    pt_json_put_string(json, "action", action_names[job->action]);
    pt_json_put_string(json, "verdict",
                       job->action == PT_NOT_RUN ? NULL : pt_status_name(job->findings->status));
    pt_json_put_string(json, "format", job->format);
    pt_json_put_string(json, "family", job->family);
    pt_json_put_count(json, "tensor_count", job->tensor_count);
    write_proof(json, job);
    pt_json_put_string(json, "lock", pt_job_lock_state(job));
    if (job->output)
        pt_write_output(json, job->output, job->output_bytes);
    pt_json_put_real(json, "seconds", job->seconds);
    pt_print_json_findings(json, job->findings);
    pt_json_close_object(json);
}

void pt_print_batch_json(const struct pt_batch *batch)
{
    struct pt_tally tally = pt_tally_batch(batch);
    struct pt_json_writer writer = {.text.findings = batch->findings};
    struct pt_json_writer *json = &writer;
    pt_json_open_object(json, NULL);
    pt_json_put_count(json, "schema", 1);
    pt_json_put_string(json, "verdict", pt_status_name(tally.status));
    pt_json_put_string(json, "command", batch->options->command->name);
    if (batch->options->shard) {
        pt_json_open_object(json, "shard");
        pt_json_put_count(json, "index", batch->options->shard);
        pt_json_put_count(json, "count", batch->options->shard_count);
        pt_json_put_digest(json, "partition", batch->partition);
        pt_json_close_object(json);
    }
    pt_json_open_object(json, "counts");
    pt_json_put_count(json, "packs", batch->share.count);
    pt_json_put_count(json, "verified", tally.of[PT_VERIFIED]);
    pt_json_put_count(json, "written", tally.of[PT_WRITTEN]);
    pt_json_put_count(json, "skipped", tally.of[PT_SKIPPED]);
    pt_json_put_count(json, "failed", tally.of[PT_FAILED]);
    pt_json_put_count(json, "not_run", tally.of[PT_NOT_RUN]);
    pt_json_close_object(json);
    pt_json_open_array(json, "packs");
    for (size_t i = 0; i < batch->share.count; i++) {
        write_job(json, batch->share.items[i]);
        pt_flush_json(json);
    }
    pt_json_close_array(json);
    pt_end_json_report(json, batch->findings);
}

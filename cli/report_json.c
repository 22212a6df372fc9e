/* The JSON report. docs/json.md lists its keys, which later releases must keep. */
#include <stdio.h>

#include "cli/report.h"
#include "formats/container/container.h"
#include "pipeline/open/comparison.h"
#include "pipeline/open/open_pack.h"

void pt_flush_json(struct pt_json_writer *json)
{
    fputs(pt_text_string(&json->text), stdout);
    pt_text_clear(&json->text);
}

static void write_files(struct pt_json_writer *json, const struct pt_file_map *map)
{
    pt_json_open_array(json, "files");
    for (size_t i = 0; i < map->files.count; i++) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", map->files.items[i].name);
        pt_json_put_count(json, "bytes", map->files.items[i].size);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

void pt_write_output(struct pt_json_writer *json, const char *path, uint64_t bytes)
{
    pt_json_open_object(json, "output");
    pt_json_put_string(json, "path", path);
    pt_json_put_count(json, "bytes", bytes);
    pt_json_close_object(json);
}

static void write_account(struct pt_json_writer *json, const struct pt_pack *pack)
{
    pt_account account = pt_draw_up_account(pack);
    pt_json_open_array(json, "account");
    for (size_t i = 0; i < account.count; i++) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", account.items[i].name);
        pt_json_put_count(json, "bytes", account.items[i].bytes);
        pt_json_put_count(json, "tensor_count", account.items[i].tensors);
        pt_json_put_count(json, "weight_count", account.items[i].elements);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    free(account.items);
}

static void write_block_map(struct pt_json_writer *json, const struct pt_pack *pack)
{
    if (pack->block_map.count == 0)
        return;
    pt_json_open_array(json, "block_map");
    for (size_t i = 0; i < pack->block_map.count; i++) {
        const struct pt_block_record *record = &pack->block_map.items[i];
        pt_json_open_object(json, NULL);
        pt_json_put_count(json, "offset", record->offset);
        pt_json_put_string(json, "record", record->name);
        pt_json_put_count(json, "tiles", record->tiles);
        pt_json_put_count(json, "bytes", record->bytes);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

static void write_survey(struct pt_json_writer *json, const struct pt_survey *survey)
{
    pt_json_open_array(json, "packs");
    for (size_t i = 0; i < survey->count; i++) {
        const struct pt_surveyed *pack = &survey->packs[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "select", pack->select);
        pt_json_put_string(json, "verdict", pt_status_name(pack->status));
        pt_json_put_string(json, "format", pack->format);
        pt_json_put_string(json, "family", pack->family);
        pt_json_put_count(json, "tensor_count", pack->tensors);
        pt_json_put_count(json, "weight_count", pack->weights);
        pt_json_put_count(json, "bytes", pack->bytes);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

static void write_pack(struct pt_json_writer *json, const struct pt_pack *pack)
{
    pt_json_put_string(json, "format", pack->format);
    pt_json_put_string(json, "variant", pack->variant);
    if (pack->on_hub)
        pt_json_put_string(json, "hub", pack->on_hub);
    pt_json_put_string(json, "family", pack->family);
    pt_json_put_bool(json, "family_rules", pack->family_rules);
    pt_json_put_bool(json, "rules_waived", pack->rules_waived);
    pt_json_put_count(json, "tensor_count", pt_pack_tensor_count(pack));
    pt_json_put_count(json, "stored_tensor_count",
                      pack->container ? pack->container->source_stored_tensor_count
                                      : pack->stored_tensor_count);
    pt_json_put_count(json, "weight_count", pt_pack_elements(pack));
    write_files(json, &pack->map);
    pt_json_open_array(json, "left_out");
    for (size_t i = 0; i < pack->left_out.count; i++)
        pt_json_put_string(json, NULL, pack->left_out.items[i].name);
    pt_json_close_array(json);
    if (pack->survey)
        write_survey(json, pack->survey);
    write_account(json, pack);
    write_block_map(json, pack);
    if (pack->container && pack->container->source_format) {
        pt_json_open_object(json, "source");
        pt_json_put_string(json, "format", pack->container->source_format);
        pt_json_put_string(json, "variant", pack->container->source_variant);
        write_files(json, &pack->container->source);
        pt_json_close_object(json);
    }
    pt_json_open_array(json, "facts");
    for (const struct pt_fact *fact = pack->ledger.first; fact; fact = fact->next) {
        pt_json_open_object(json, NULL);
        pt_fact_write_json(fact, json);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

static void write_ranges(struct pt_json_writer *json, const struct pt_pack *pack,
                         const struct pt_tensor *tensor)
{
    pt_json_open_array(json, "ranges");
    for (size_t slice = 0, slices = pt_pack_slices(pack, tensor); slice < slices; slice++) {
        const struct pt_segment *segment =
            pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, tensor) + slice);
        for (size_t i = 0; i < pt_segment_range_count(segment); i++) {
            struct pt_range range = pt_segment_nth_range(segment, i);
            pt_json_open_object(json, NULL);
            pt_json_put_string(json, "file", pack->map.files.items[range.file].name);
            pt_json_put_count(json, "offset", range.offset);
            pt_json_put_count(json, "bytes", range.size);
            pt_json_close_object(json);
        }
    }
    pt_json_close_array(json);
}

/* Without a pack, the tensor has no place of its own in a file. */
static void write_tensor(struct pt_json_writer *json, const char *key, const struct pt_pack *pack,
                         const struct pt_tensor *tensor)
{
    pt_json_open_object(json, key);
    pt_json_put_string(json, "name", tensor->name);
    pt_json_put_string(json, "stored_name", tensor->stored_name ? tensor->stored_name : tensor->name);
    pt_json_put_counts(json, "shape", tensor->shape.dims, tensor->shape.rank);
    pt_json_put_string(json, "type", pt_tensor_type_name(tensor));
    pt_json_put_string(json, "codec", pt_codec_name(tensor->codec));
    if (!pack) {
        pt_json_close_object(json);
        return;
    }
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, tensor));
    pt_json_put_string(json, "layout", pt_layout_ops(segment->layout)->name);
    pt_json_put_string(json, "file", pt_pack_file_of(pack, tensor));
    pt_json_put_count(json, "offset", segment->parts[0].offset);
    pt_json_put_count(json, "bytes", pt_pack_bytes_of(pack, tensor));
    write_ranges(json, pack, tensor);
    pt_json_put_real(json, "bits_per_weight",
                     8 * (double)pt_pack_source_bytes_of(pack, tensor) / (double)tensor->elements);
    pt_json_close_object(json);
}

static void write_reference(struct pt_json_writer *json, const struct pt_proof *proof)
{
    pt_json_put_string(json, "reference", proof->on_gpu ? "cuda" : "cpu");
    if (proof->on_gpu) {
        char capability[32];
        snprintf(capability, sizeof capability, "%d.%d", proof->gpu.major, proof->gpu.minor);
        pt_json_open_object(json, "device");
        pt_json_put_count(json, "index", (uint64_t)proof->gpu.index);
        pt_json_put_string(json, "name", proof->gpu.name);
        pt_json_put_string(json, "compute_capability", capability);
        pt_json_put_string(json, "driver_cuda", pt_cuda_version(proof->gpu.driver).text);
        pt_json_close_object(json);
    } else if (proof->why_no_gpu.obstacle) {
        pt_json_open_object(json, "why_cpu");
        pt_json_put_string(json, "code", pt_gpu_obstacle_name(proof->why_no_gpu.obstacle));
        pt_json_put_string(json, "message", proof->why_no_gpu.text);
        pt_json_close_object(json);
    }
}

static void write_origin(struct pt_json_writer *json, const struct pt_origin_check *check)
{
    const struct pt_pack *pack = check->pack;
    pt_json_open_object(json, "origin");
    pt_json_put_string(json, "status", pt_origin_status_name(pt_origin_verdict(check)));
    pt_json_open_array(json, "files");
    for (size_t i = 0; i < pack->map.files.count; i++) {
        const struct pt_origin_record *record = &pack->origin->records[i];
        const struct pt_file_origin *found = &check->files[i];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", pack->map.files.items[i].name);
        pt_json_put_string(json, "status", pt_origin_status_name(found->status));
        pt_json_put_string(json, "record", record->kind ? pt_keeper_name(record->keeper) : NULL);
        pt_json_put_string(json, "recorded", record->kind ? record->id : NULL);
        pt_json_put_string(json, "sha256", *found->sha256.text ? found->sha256.text : NULL);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_close_object(json);
}

void pt_write_comparison(const struct pt_outcome *outcome, struct pt_json_writer *json)
{
    const struct pt_comparison *comparison = outcome->comparison;
    if (!comparison)
        return;
    pt_json_open_object(json, "against");
    pt_json_put_string(json, "repository", comparison->repository->name);
    pt_json_put_string(json, "commit", comparison->repository->commit);
    pt_json_open_array(json, "absent");
    for (size_t i = 0; i < comparison->files.count; i++) {
        const struct pt_compared_file *file = &comparison->files.items[i];
        if (file->local)
            continue;
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", file->name);
        pt_json_put_count(json, "bytes", file->listed->size);
        pt_json_put_bool(json, "needed", file->need != PT_NEED_NONE);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_close_object(json);
}

static void write_proof(struct pt_json_writer *json, const struct pt_outcome *outcome)
{
    const struct pt_proof *proof = &outcome->proof;
    if (proof->identified) {
        pt_json_put_digest(json, "content_id", proof->content_id);
        pt_json_put_digest(json, "side_digest", proof->side_digest);
    }
    if (proof->origin.files)
        write_origin(json, &proof->origin);
    pt_json_open_object(json, "bytes");
    pt_json_put_string(json, "proof",
                       proof->round_trip_faults || proof->digest_faults ? "failed"
                       : proof->round_trip_bytes                        ? "round-trip"
                                                                        : "verbatim");
    pt_json_put_count(json, "round_trip", proof->round_trip_bytes);
    pt_json_put_count(json, "verbatim", proof->verbatim_bytes);
    pt_json_put_count(json, "nonzero_padding", proof->padding_bytes);
    pt_json_open_array(json, "units");
    for (size_t i = 0; i < PT_MAX_UNITS; i++) {
        if (proof->units[i].total == 0)
            continue;
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "name", outcome->pack.units[i]);
        pt_json_put_count(json, "survived", proof->units[i].survived);
        pt_json_put_count(json, "total", proof->units[i].total);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
    pt_json_close_object(json);

    pt_json_open_object(json, "values");
    write_reference(json, proof);
    pt_json_put_count(json, "compared", proof->values_compared);
    pt_json_put_count(json, "total", proof->values_total);
    pt_json_put_count(json, "undecoded_tensors", proof->undecoded_tensors);
    pt_json_put_string(json, "decoder", pt_cpu_level_name(outcome->options->cpu));
    pt_json_close_object(json);

    pt_json_open_object(json, "sanity");
    pt_json_put_count(json, "non_finite", proof->nonfinite_values);
    pt_json_put_count(json, "all_zero_matrices", proof->zero_matrices);
    pt_json_put_count(json, "zero_runs", proof->zero_runs);
    if (proof->tied_head_compared)
        pt_json_put_real(json, "tied_head_correlation", proof->tied_head_correlation);
    pt_json_close_object(json);
}

static void write_statistics(struct pt_json_writer *json, const struct pt_statistics *statistics)
{
    pt_json_open_object(json, "statistics");
    pt_json_put_count(json, "count", statistics->count + statistics->nonfinite);
    pt_json_put_count(json, "non_finite", statistics->nonfinite);
    pt_json_put_count(json, "zeros", statistics->zeros);
    pt_json_put_real(json, "min", statistics->least);
    pt_json_put_real(json, "max", statistics->most);
    pt_json_put_real(json, "mean", statistics->mean);
    pt_json_put_real(json, "std", pt_standard_deviation(statistics));
    pt_json_close_object(json);
}

void pt_print_json_findings(struct pt_json_writer *json, const struct pt_findings *findings)
{
    pt_json_open_array(json, "findings");
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "severity", pt_severity_name(finding->severity));
        pt_json_put_string(json, "code", pt_code_info(finding->code)->name);
        pt_json_put_string(json, "file", finding->file);
        pt_json_put_string(json, "tensor", finding->tensor);
        pt_json_put_string(json, "message", finding->message);
        pt_json_put_string(json, "advice", pt_finding_advice(finding));
        pt_json_put_string(json, "excuse", pt_excuse_name(finding->excuse));
        pt_json_close_object(json);
        pt_flush_json(json);
    }
    pt_json_close_array(json);
}

void pt_end_json_report(struct pt_json_writer *json, const struct pt_findings *findings)
{
    pt_print_json_findings(json, findings);
    pt_json_close_object(json);
    pt_json_end_line(json);
    pt_flush_json(json);
    if (json->text.failed)
        fputs("error[out-of-memory]: cannot write the report\n", stderr);
    pt_text_free(&json->text);
}

void pt_print_json_report(const struct pt_outcome *outcome)
{
    const struct pt_pack *pack = &outcome->pack;
    struct pt_json_writer writer = {.text.findings = outcome->findings};
    struct pt_json_writer *json = &writer;
    pt_json_open_object(json, NULL);
    pt_json_put_count(json, "schema", 1);
    pt_json_put_string(json, "verdict", pt_verdict_name(outcome->findings));
    pt_json_put_string(json, "command", outcome->options->command ? outcome->options->command->name : NULL);
    write_pack(json, pack);
    if (outcome->options->tensors) {
        pt_json_open_array(json, "tensors");
        for (size_t i = 0; i < pack->tensors.count; i++) {
            if (pack->tensors.items[i].slice == 0)
                write_tensor(json, NULL, pack, &pack->tensors.items[i]);
            pt_flush_json(json);
        }
        pt_json_close_array(json);
    }
    if (outcome->proof.complete)
        write_proof(json, outcome);
    else if (outcome->has_origin_alone)
        write_origin(json, &outcome->proof.origin);
    if (outcome->dumped) {
        write_tensor(json, "tensor", outcome->dumped_is_gathered ? NULL : pack, outcome->dumped);
        write_statistics(json, &outcome->statistics);
    }
    if (outcome->options->command && outcome->options->command->write_json)
        outcome->options->command->write_json(outcome, json);
    if (outcome->wrote)
        pt_write_output(json, outcome->first_part ? outcome->first_part : outcome->options->output,
                        outcome->output_bytes);
    pt_end_json_report(json, outcome->findings);
}

#include "pipeline/prove/pack_proof.h"

#include "formats/container/container.h"
#include "formats/files/sides.h"
#include "formats/files/superseded.h"
#include "formats/formats.h"
#include "pipeline/open/companion_checks.h"
#include "pipeline/prove/routing.h"

struct pt_destination pt_destination_for(const struct pt_pack *pack, const char *path, bool force)
{
    return (struct pt_destination){path, force, pack->map.files.items, .input_count = pack->map.files.count};
}

bool pt_add_inputs(struct pt_destination *destination, const struct pt_file *files, size_t count,
                   struct pt_arena *arena)
{
    if (count == 0)
        return true;
    struct pt_file *inputs = pt_arena_alloc(arena, destination->input_count + count, sizeof *inputs);
    if (!inputs)
        return false;
    memcpy(inputs, destination->inputs, destination->input_count * sizeof *inputs);
    memcpy(inputs + destination->input_count, files, count * sizeof *inputs);
    destination->inputs = inputs;
    destination->input_count += count;
    return true;
}

bool pt_check_sources_unchanged(const struct pt_pack *pack)
{
    bool ok = true;
    for (size_t i = 0; i < pack->map.files.count; i++)
        ok &= pt_file_check_unchanged(&pack->map.files.items[i], pack->findings);
    return ok;
}

/* Of pickles, only those that loaders look for are sure to hold weights. A container's were screened at its
 * import, or else were taken unread by a release that promised to keep them. */
static bool is_screened(const struct pt_pack *pack, const struct pt_format *format, const char *name)
{
    return format && format->read_lone_file && pt_companion_kind(name) >= PT_COMPANION_ADAPTER &&
           (format->extension ? pt_ends_with(name, format->extension)
                              : !pack->container && pt_ends_with(name, "_model.bin"));
}

/* An adapter or a module is kept as bytes, and screened as the weights are. */
static void screen_companion(const struct pt_pack *pack, const struct pt_run *run,
                             const struct pt_format *format, const struct pt_file *file)
{
    struct pt_findings findings;
    struct pt_pack part;
    struct pt_proof proof = {0};
    pt_findings_init(&findings, NULL);
    pt_pack_init(&part, &findings);
    struct pt_run on_cpu = {.threads = run->threads, .decoders = run->decoders};
    part.reader = part.source_reader = format;
    if (format->read_lone_file(&part, file))
        pt_prove(&part, &on_cpu, (struct pt_proof_request){0}, &proof);
    for (const struct pt_finding *finding = findings.first; finding; finding = finding->next) {
        if (finding->severity == PT_SEVERITY_NOTE)
            continue;
        /* A pickle may hold anything and be whole. An export says itself what becomes of such a one. */
        if (!format->has_state_dicts || pt_code_info(finding->code)->status != PT_STATUS_UNSUPPORTED)
            pt_report_in_full(pack->findings, finding->code, finding->excuse, finding->advice, file->name,
                              finding->tensor, "%s", pt_finding_text(finding));
        else if (pack->findings->policy.purpose != PT_PURPOSE_EXPORT)
            pt_report_advised(pack->findings, PT_PASSED_OVER, "Load it in Python only if you trust it.",
                              file->name, finding->tensor, "is kept unchecked: it %s",
                              pt_finding_text(finding));
    }
    pt_proof_free(&proof);
    pt_pack_free(&part);
    pt_findings_free(&findings);
}

static void screen_companions(const struct pt_pack *pack, const struct pt_run *run)
{
    const struct pt_file_map *map = pt_source_map(pack);
    struct pt_arena arena = {.findings = pack->findings};
    const bool *companions = pt_find_companions(pack, &arena);
    for (size_t i = 0; companions && i < map->files.count; i++) {
        const char *name = map->files.items[i].name;
        const struct pt_format *format = pt_format_by_file_name(name);
        if (!companions[i] || !is_screened(pack, format, name))
            continue;
        struct pt_file file;
        if (pt_open_side(pack, name, &file))
            screen_companion(pack, run, format, &file);
        pt_file_close(&file);
    }
    pt_arena_free(&arena);
}

bool pt_prove_pack(const struct pt_pack *pack, const struct pt_run *run, struct pt_proof_request request,
                   struct pt_proof *proof)
{
    const struct pt_container *container = pack->container;
    request.recorded = container ? container->plane_digests : NULL;
    enum pt_purpose purpose = pack->findings->policy.purpose;
    bool screens =
        !request.only && (!container || purpose == PT_PURPOSE_PROVE || purpose == PT_PURPOSE_EXPORT);
    bool parses = screens && !container && purpose == PT_PURPOSE_PROVE;
    if (screens && !pt_pack_hold_sides(pack))
        return false;
    struct pt_companion_parse parse;
    if (parses) {
        pt_begin_companion_parse(&parse, pack);
        request.background = pt_run_companion_parse;
        request.background_context = &parse;
    }
    if (screens)
        screen_companions(pack, run);
    bool proved = pt_prove(pack, run, request, proof);
    if (parses) {
        pt_end_companion_parse(&parse, pack);
        pt_settle_signs(pack->findings, pt_origin_vouches, &proof->origin);
    }
    if (proof->complete && !proof->digest_faults)
        pt_check_routing(pack, run, request.only);
    if (container && proof->complete && !request.only) {
        proof->side_digest = container->seal.side_digest;
        pt_repeat_unseen_stored_findings(&pack->stored_findings, pack->map.files.items[0].name,
                                         pack->findings);
        if (!pt_container_check_rest(pack, run)) {
            proof->digest_faults++;
            proof->identified = false;
        }
    }
    if (run->approve && proof->identified && pt_findings_ok(pack->findings) &&
        !run->approve(run->approve_context, proof))
        return false;
    return proved && pt_findings_ok(pack->findings);
}

bool pt_verify_pack(const struct pt_pack *pack, const struct pt_run *run, const struct pt_tensor *only,
                    struct pt_proof *proof)
{
    pt_prove_pack(pack, run, (struct pt_proof_request){.only = only}, proof);
    return proof->complete && pt_check_sources_unchanged(pack) && pt_findings_ok(pack->findings);
}

bool pt_import_pack(const struct pt_pack *pack, const struct pt_run *run, const char *path, bool force,
                    struct pt_proof *proof, uint64_t *size)
{
    struct pt_output_file output;
    struct pt_container_writer *writer = NULL;
    struct pt_destination destination = pt_destination_for(pack, path, force);
    destination.is_swept = run->output_is_swept;
    if (pt_output_file_open(&output, destination, pack->findings))
        writer = pt_container_begin(pack, &output.sink);
    struct pt_proof_request request = {.sink = pt_container_write_slab, .sink_context = writer};
    bool ok = writer && pt_prove_pack(pack, run, request, proof);
    struct pt_container_contents contents = {proof->content_id, proof->side_digest, proof->digester.planes,
                                             proof->patched.items, proof->patched.count};
    ok = ok && pt_container_finish(writer, run, &contents, size) && pt_check_sources_unchanged(pack) &&
         pt_output_file_commit(&output);
    pt_container_writer_free(writer);
    pt_output_file_close(&output);
    return ok;
}

bool pt_restore_pack(const struct pt_pack *pack, const struct pt_run *run, const char *path, bool force)
{
    if (!pack->container)
        return pt_fail(pack->findings, PT_NOT_A_CONTAINER, pack->map.files.items[0].name, NULL,
                       "is a %s pack, not a container", pack->format);
    const struct pt_file_map *source = &pack->container->source;
    struct pt_arena arena = {.findings = pack->findings};
    struct pt_destination destination = pt_destination_for(pack, path, force);
    struct pt_output_folder output = {0};
    bool ok = pt_find_superseded(&destination, path, source->files.items, source->files.count,
                                 (struct pt_earlier_files){0}, &arena) &&
              pt_output_folder_open(&output, destination, source->files.items, source->files.count,
                                    pack->findings) &&
              pt_container_restore(pack, run, output.sinks) && pt_output_folder_commit(&output);
    pt_output_folder_close(&output);
    pt_arena_free(&arena);
    return ok;
}

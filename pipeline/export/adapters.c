#include "pipeline/export/adapters.h"

#include <inttypes.h>
#include <unistd.h>

#include "formats/files/paths.h"
#include "formats/files/sides.h"
#include "formats/tokenizer/reading.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/model_name.h"
#include "pipeline/prove/pack_proof.h"

/* Its notes would read as if they were of the first pack. */
static bool pass_on(struct pt_findings *own, struct pt_pack *other, const char *role,
                    struct pt_findings *findings)
{
    for (const struct pt_finding *finding = own->first; finding; finding = finding->next) {
        const char *file = pt_arena_format(&other->arena, "%s%s%s", role, finding->file ? ", " : "",
                                           finding->file ? finding->file : "");
        if (finding->severity != PT_SEVERITY_NOTE)
            pt_report_again(findings, finding, file, finding->tensor, pt_finding_text(finding));
    }
    if (own->out_of_memory.message)
        pt_report_no_memory(findings);
    bool ok = pt_findings_ok(own);
    pt_findings_free(own);
    other->findings = other->arena.findings = findings;
    return ok;
}

static bool is_beside_a_model(const struct pt_pack *pack)
{
    return !pt_is_adapter_pack(pack) && !pack->container && pt_has_side(pack, PT_ADAPTER_CONFIG);
}

/* PEFT's weights mean nothing without the config beside them, so a file stands for its folder. */
static bool open_adapter(struct pt_adapting *adapting, struct pt_open_options how, const struct pt_run *run,
                         bool is_dry)
{
    struct pt_findings *findings = adapting->arena.findings;
    struct pt_pack *pack = &adapting->other;
    const char *name = pt_last_name(adapting->path);
    if (pt_companion_kind(name) == PT_COMPANION_ADAPTER && strchr(name, '.') &&
        access(adapting->path, F_OK) == 0)
        adapting->path =
            pt_arena_format(&adapting->arena, "%.*s.", (int)(name - adapting->path), adapting->path);
    if (!adapting->path)
        return false;
    struct pt_findings own;
    pt_findings_init(&own, &findings->policy);
    how.descriptions = NULL;
    how.no_family_rules = true;
    bool ok = pt_open_pack(pack, adapting->path, how, &own);
    if (ok && is_beside_a_model(pack)) {
        pt_pack_free(pack);
        pt_forget_findings_after(&own, NULL);
        how.select = "adapter_model";
        ok = pt_open_pack(pack, adapting->path, how, &own);
    }
    struct pt_proof proof = {0};
    struct pt_run on_cpu = {run->threads, run->decoders, run->compare_all, run->progress,
                            .progress_context = run->progress_context};
    if (ok && !is_dry && (pt_is_adapter_pack(pack) || pt_has_config_in_header(pack)))
        pt_verify_pack(pack, &on_cpu, NULL, &proof);
    pt_proof_free(&proof);
    return pass_on(&own, pack, "the adapter", findings);
}

/* A repository's name, or else the folder's own. A card does not count, as it may be the base's base's. */
static void check_base(struct pt_adapting *adapting, const char *path)
{
    const char *resolved = pt_resolve_path(path, &adapting->arena);
    const char *whole = resolved ? pt_absolute_path(resolved, false, &adapting->arena) : NULL;
    const char *entry = whole ? strstr(whole, "/models--") : NULL;
    const char *name =
        entry ? pt_arena_format(&adapting->arena, "%.*s", (int)strcspn(entry + 1, "/"), entry + 1) : NULL;
    name = name ? pt_hub_short_name(name) : whole ? pt_last_name(whole) : NULL;
    if (name)
        pt_check_base_name(&adapting->adapter, entry && strstr(name, "--") ? strstr(name, "--") + 2 : name,
                           entry != NULL);
}

static bool has_vocabulary(const struct pt_pack *pack)
{
    const struct pt_file_map *map = pt_source_map(pack);
    bool has = false;
    for (size_t i = 0; i < map->files.count; i++)
        has |= !strchr(map->files.items[i].name, '/') &&
               pt_companion_kind(map->files.items[i].name) == PT_COMPANION_VOCABULARY;
    return has;
}

static bool choose_tokenizer(struct pt_adapting *adapting, struct pt_export_options *options)
{
    const struct pt_merged *merge = &adapting->merge;
    if (options->tokenizer || options->no_tokenizer)
        return true;
    adapting->takes_tokenizer = has_vocabulary(&adapting->other);
    options->tokenizer = adapting->takes_tokenizer ? adapting->path : NULL;
    if (!adapting->takes_tokenizer && merge->vocabulary > merge->old_vocabulary)
        pt_report_advised(merge->pack.findings, PT_DROPPED_FILE,
                          "Give the tokenizer that it was trained with, by --tokenizer.", NULL, NULL,
                          "the adapter has rows for %" PRIu64
                          " more tokens than the base, and no tokenizer that has them",
                          merge->vocabulary - merge->old_vocabulary);
    if (!adapting->takes_tokenizer && !options->chat_template &&
        pt_has_side(&adapting->other, PT_TEMPLATE_FILE))
        pt_report_advised(merge->pack.findings, PT_DROPPED_FILE,
                          "Give that file to --chat-template, or a tokenizer to --tokenizer.",
                          PT_TEMPLATE_FILE, NULL, "lies beside the adapter without its tokenizer");
    return pt_findings_ok(merge->pack.findings);
}

static bool merge(struct pt_adapting *adapting, const struct pt_pack *base, const struct pt_run *run,
                  struct pt_adapting_request request, struct pt_export_options *options)
{
    adapting->path = request.adapter;
    if (pt_is_adapter_pack(base))
        return pt_fail_advised(
            base->findings, PT_USAGE, "The base comes first: `packtool export BASE --adapter ADAPTER`.",
            request.path, NULL, "is an adapter, and --adapter is merged into a whole model");
    if (!open_adapter(adapting, request.how, run, pt_is_dry(options)) ||
        !pt_read_adapter(&adapting->adapter, &adapting->other))
        return false;
    /* An adapter may lie in its base's folder, which is then named for the result. */
    if (!pt_has_side(base, PT_ADAPTER_CONFIG))
        check_base(adapting, request.path);
    adapting->is_merged = true;
    options->model_name = pt_name_model(&adapting->other, adapting->path, &adapting->arena);
    return options->model_name && pt_merge_adapter(&adapting->merge, base, &adapting->adapter, run) &&
           choose_tokenizer(adapting, options);
}

/* As PEFT finds it: a folder of that path, or else a repository in the Hub's cache. */
static const char *find_base(struct pt_adapting *adapting)
{
    const char *name = adapting->adapter.base_name;
    const char *revision = pt_json_string(adapting->adapter.config, "revision");
    const char *config = name ? pt_arena_format(&adapting->arena, "%s/config.json", name) : NULL;
    if (config && access(config, F_OK) == 0)
        return name;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_arena scratch = {.findings = &quiet};
    const char *wanted = name && revision ? pt_arena_format(&scratch, "%s@%s", name, revision) : name;
    const char *path = wanted ? pt_resolve_path(wanted, &scratch) : NULL;
    path = path && path != wanted ? pt_arena_string(&adapting->arena, path) : NULL;
    if (quiet.out_of_memory.message)
        pt_report_no_memory(adapting->arena.findings);
    else if (!path)
        pt_report_advised(adapting->arena.findings, PT_NOT_EXPORTABLE, "Name the base with --base PACK.",
                          PT_ADAPTER_CONFIG, NULL,
                          "names %s%s%s, and an adapter's file follows its base's shapes",
                          name ? "the base " : "no base", name ? wanted : "",
                          name ? ", which is neither a folder nor in the Hub cache" : "");
    pt_arena_free(&scratch);
    pt_findings_free(&quiet);
    return path;
}

/* Only its headers and its config are needed. */
static bool open_base(struct pt_adapting *adapting, const struct pt_pack *pack,
                      struct pt_adapting_request request)
{
    if (!pt_read_adapter(&adapting->adapter, pack))
        return false;
    adapting->path = request.base ? request.base : find_base(adapting);
    if (!adapting->path)
        return false;
    struct pt_findings own;
    pt_findings_init(&own, &pack->findings->policy);
    request.how.no_origin = true;
    pt_open_pack(&adapting->other, adapting->path, request.how, &own);
    if (!pass_on(&own, &adapting->other, "the base", pack->findings))
        return false;
    if (request.base)
        check_base(adapting, request.base);
    return true;
}

const struct pt_pack *pt_begin_adapting(struct pt_adapting *adapting, const struct pt_pack *pack,
                                        const struct pt_run *run, struct pt_adapting_request request,
                                        struct pt_export_options *options)
{
    adapting->arena.findings = pack->findings;
    bool needs_base = !request.adapter && pt_is_adapter_pack(pack) && !options->writer->format->is_checkpoint;
    if (request.base && !needs_base) {
        pt_report_advised(pack->findings, PT_USAGE, "To merge, run `packtool export BASE --adapter ADAPTER`.",
                          request.path, NULL, "is no adapter of PEFT's, so --base has no use");
        return NULL;
    }
    if (!request.adapter && !needs_base)
        return pack;
    if (!(needs_base ? open_base(adapting, pack, request) : merge(adapting, pack, run, request, options)))
        return NULL;
    for (struct pt_export_options *each = options; each; each = each->next ? each + 1 : NULL) {
        each->model_name = options->model_name;
        each->tokenizer = options->tokenizer;
        each->adapter = &adapting->adapter;
        each->second_pack = &adapting->other;
    }
    return needs_base ? pack : &adapting->merge.pack;
}

void pt_adapting_free(struct pt_adapting *adapting)
{
    if (adapting->merge.adapter)
        pt_merged_free(&adapting->merge);
    pt_adapter_free(&adapting->adapter);
    pt_pack_free(&adapting->other);
    pt_arena_free(&adapting->arena);
}

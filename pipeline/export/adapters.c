#include "pipeline/export/adapters.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/hub/name.h"
#include "formats/files/card.h"
#include "formats/files/paths.h"
#include "formats/files/sides.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/model_name.h"
#include "pipeline/open/repair_advice.h"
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

/* PEFT loads the file of its usual name, whatever else lies there. Its weights mean nothing without the
 * config beside them, so a file is opened as a choice within its folder. */
static bool open_adapter(struct pt_adapting *adapting, struct pt_open_options how, const struct pt_run *run,
                         bool is_dry)
{
    struct pt_findings *findings = adapting->arena.findings;
    struct pt_pack *pack = &adapting->other;
    const char *name = pt_last_name(adapting->path);
    bool is_file =
        pt_companion_kind(name) == PT_COMPANION_ADAPTER &&
        (pt_ends_with(name, strrchr(PT_ADAPTER_WEIGHTS, '.')) || pt_equal(name, PT_PICKLED_ADAPTER_WEIGHTS));
    adapting->folder =
        is_file || pt_equal(name, PT_ADAPTER_CONFIG)
            ? pt_arena_format(&adapting->arena, "%.*s.", (int)(name - adapting->path), adapting->path)
            : adapting->path;
    if (!adapting->folder)
        return false;
    struct pt_findings own;
    pt_findings_init(&own, &findings->policy);
    how = (struct pt_open_options){is_file ? name : PT_ADAPTER_WEIGHTS, .no_family_rules = true,
                                   .no_origin = how.no_origin, .select_if_several = !is_file};
    bool ok = pt_open_pack(pack, adapting->folder, how, &own);
    for (struct pt_finding *finding = own.first; finding; finding = finding->next) {
        if (finding->code == PT_SEVERAL_PACKS || finding->code == PT_USAGE)
            finding->advice = "Give --adapter the folder or the file that you mean.";
    }
    if (ok && pack->container && !pt_is_adapter_pack(pack) && pt_has_side(pack, PT_ADAPTER_CONFIG))
        ok = pt_fail_advised(&own, PT_USAGE, "Restore the container, and name that folder.", adapting->path,
                             NULL, "holds a model, with its adapter only as a side file");
    struct pt_proof proof = {0};
    struct pt_run on_cpu = {run->threads, run->decoders, run->compare_all, run->progress,
                            .progress_context = run->progress_context};
    if (ok && !is_dry && pt_is_adapter(pack))
        pt_verify_pack(pack, &on_cpu, NULL, &proof);
    pt_advise_repair(pack, (struct pt_repair_words){.path = adapting->folder}, pt_origin_vouches,
                     &proof.origin, &adapting->arena);
    pt_proof_free(&proof);
    return pass_on(&own, pack, "the adapter", findings);
}

/* A repository's name, or else the folder's own. A card does not count, as it may be the base's base's. */
static void check_base(struct pt_adapting *adapting, const char *path)
{
    const char *resolved = pt_resolve_path(path, &adapting->arena);
    const char *whole = resolved ? pt_absolute_path(resolved, false, &adapting->arena) : NULL;
    const char *published = whole ? pt_name_in_hub_cache(whole, &adapting->arena) : NULL;
    const char *stated = adapting->adapter.base_name;
    adapting->adapter.has_local_base |= whole && stated && pt_ends_with(whole, stated);
    if (whole)
        pt_check_base_name(&adapting->adapter, published ? published : pt_last_name(whole),
                           published != NULL);
}

/* A quantised copy names its original too, so only a card that says how it was derived counts. */
static void check_base_card(struct pt_adapting *adapting, const struct pt_pack *base)
{
    const char *text = pt_front_matter(base, &(const char *){0}, &adapting->arena);
    cJSON *card = text ? pt_parse_front_matter(text, base->findings) : NULL;
    const char *origin = pt_setting_text(pt_setting_first(pt_json_member(card, "base_model")));
    if (origin && pt_json_says(card, "base_model_relation", "finetune") && adapting->adapter.base_name &&
        pt_equal(origin, adapting->adapter.base_name))
        pt_report(base->findings, PT_OTHER_BASE, PT_CARD_FILE, NULL,
                  "says that the base is a fine-tune of %s, on which the adapter was trained; it may have "
                  "this adapter already",
                  origin);
    cJSON_Delete(card);
}

static bool choose_tokenizer(struct pt_adapting *adapting, struct pt_export_options *options)
{
    const struct pt_merged *merge = &adapting->merge;
    if (options->tokenizer || options->no_tokenizer)
        return true;
    adapting->takes_tokenizer = options->keeps_template =
        pt_side_of_kind(&adapting->other, PT_COMPANION_VOCABULARY);
    options->tokenizer = adapting->takes_tokenizer ? adapting->folder : NULL;
    const char *part = pt_side_of_kind(&adapting->other, PT_COMPANION_TOKENIZER);
    if (adapting->takes_tokenizer)
        return true;
    if (merge->vocabulary > merge->old_vocabulary)
        pt_report_advised(merge->pack.findings, PT_DROPPED_FILE,
                          "Give the tokenizer that it was trained with, by --tokenizer.", NULL, NULL,
                          "the adapter has rows for %" PRIu64
                          " more tokens than the base, and no tokenizer that has them",
                          merge->vocabulary - merge->old_vocabulary);
    if (part && !options->chat_template)
        pt_report_advised(merge->pack.findings, PT_DROPPED_FILE,
                          "Copy the base's vocabulary beside it, or give --tokenizer or --chat-template.",
                          part, NULL, "lies beside the adapter without its tokenizer's vocabulary");
    return pt_findings_ok(merge->pack.findings);
}

/* A trainer records a local folder just as it does a repository. */
static bool read_adapter(struct pt_adapting *adapting, const struct pt_pack *pack)
{
    struct pt_adapter *adapter = &adapting->adapter;
    bool ok = pt_read_adapter(adapter, pack);
    adapter->has_local_base = adapter->base_name && access(adapter->base_name, F_OK) == 0;
    return ok;
}

static bool merge(struct pt_adapting *adapting, const struct pt_pack *base, const struct pt_run *run,
                  struct pt_adapting_request request, struct pt_export_options *options)
{
    adapting->path = request.adapter;
    if (pt_is_adapter(base))
        return pt_fail_advised(
            base->findings, PT_USAGE, "The base comes first: `packtool export BASE --adapter ADAPTER`.",
            request.path, NULL, "is an adapter, and --adapter is merged into a whole model");
    if (!open_adapter(adapting, request.how, run, pt_is_dry(options)) ||
        !read_adapter(adapting, &adapting->other))
        return false;
    /* An adapter may lie in its base's folder, which is then named for the result. */
    if (!pt_has_side(base, PT_ADAPTER_CONFIG)) {
        check_base(adapting, request.path);
        check_base_card(adapting, base);
    }
    adapting->is_merged = true;
    options->model_name = pt_name_model(&adapting->other, adapting->folder, &adapting->arena);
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
    /* A file's word must not lead to the network. */
    const char *path = wanted && !pt_is_hub_name(wanted) ? pt_resolve_path(wanted, &scratch) : NULL;
    /* A download to another folder leaves an entry that has only its refs. */
    const char *snapshots = path && path != wanted ? pt_arena_format(&scratch, "%s/snapshots", path) : NULL;
    path = snapshots && (revision || access(snapshots, F_OK) == 0) ? pt_arena_string(&adapting->arena, path)
                                                                   : NULL;
    if (quiet.out_of_memory.message)
        pt_report_no_memory(adapting->arena.findings);
    else if (!path)
        pt_report_advised(adapting->arena.findings, PT_NOT_EXPORTABLE,
                          "Name the base with --base PACK. With hf://ORG/NAME, only its headers are fetched.",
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
    if (!read_adapter(adapting, pack))
        return false;
    adapting->path = request.base ? request.base : find_base(adapting);
    if (!adapting->path)
        return false;
    struct pt_findings own;
    pt_findings_init(&own, &pack->findings->policy);
    request.how.no_origin = true;
    pt_open_pack(&adapting->other, adapting->path, request.how, &own);
    pt_advise_repair(&adapting->other, (struct pt_repair_words){.path = adapting->path}, NULL, NULL,
                     &adapting->arena);
    if (!pass_on(&own, &adapting->other, "the base", pack->findings))
        return false;
    if (request.base)
        check_base(adapting, request.base);
    return true;
}

/* A folder's model comes before its adapter, but that file may be an older state of the adapter. */
static bool is_earlier_export(const struct pt_pack *pack)
{
    bool has_weights = false;
    for (size_t i = 0; i < pack->left_out.count; i++)
        has_weights |= pt_is_one_of(pack->left_out.items[i].name,
                                    PT_PATTERNS(PT_ADAPTER_WEIGHTS, PT_PICKLED_ADAPTER_WEIGHTS));
    return has_weights && pt_has_config_in_header(pack) && pt_is_adapter(pack);
}

const struct pt_pack *pt_begin_adapting(struct pt_adapting *adapting, const struct pt_pack *pack,
                                        const struct pt_run *run, struct pt_adapting_request request,
                                        struct pt_export_options *options)
{
    adapting->arena.findings = pack->findings;
    if (!request.is_selected && is_earlier_export(pack)) {
        pt_report_advised(pack->findings, PT_SEVERAL_PACKS, "Choose with --select NAME.", request.path, NULL,
                          "holds an adapter twice: as %s, and as PEFT's adapter_model",
                          pack->map.files.items[0].name);
        return NULL;
    }
    bool needs_base = !request.adapter && pt_is_adapter_pack(pack) && options->writer->stores_blocks;
    if (request.base && !needs_base) {
        pt_report_advised(pack->findings, PT_USAGE, "To merge, run `packtool export BASE --adapter ADAPTER`.",
                          request.path, NULL, "is no adapter of PEFT's, so --base has no use");
        return NULL;
    }
    if (!request.adapter && !needs_base) {
        if (pt_is_adapter_pack(pack) && options->writer->format->is_checkpoint)
            pt_report(pack->findings, PT_LEFT_OUT, NULL, NULL,
                      "this is an adapter, and it is copied without its base; `packtool export BASE "
                      "--adapter ADAPTER` merges it");
        return pack;
    }
    if (!(needs_base ? open_base(adapting, pack, request) : merge(adapting, pack, run, request, options)))
        return NULL;
    for (struct pt_export_options *each = options; each; each = each->next ? each + 1 : NULL) {
        each->model_name = options->model_name;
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

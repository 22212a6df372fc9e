#include "pipeline/open/open_pack.h"

#include "base/hub/repository.h"
#include "base/hub/source.h"
#include "formats/container/residue.h"
#include "formats/files/companions.h"
#include "formats/files/file_names.h"
#include "formats/files/part_name.h"
#include "formats/files/paths.h"
#include "formats/files/sides.h"
#include "geometry/description/catalogue.h"
#include "geometry/family.h"
#include "geometry/layer_count.h"
#include "pipeline/open/choice.h"
#include "pipeline/open/companion_checks.h"
#include "pipeline/open/comparison.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/listing.h"
#include "pipeline/open/looking_ahead.h"
#include "pipeline/open/origin.h"

struct opening {
    struct pt_pack *pack;
    const char *given, *path; /* as the user wrote it, and as it lies on disk */
    struct pt_open_options options;
    const struct pt_folder *root;
    bool in_found_archive; /* that the user did not name, so that --select does not reach into it */
};

static void open_path(struct opening opening);

/* The folder's path without links, from the root or from the top of its archive or repository. */
static const char *locate(const struct opening *opening, const struct pt_folder *folder, const char *prefix)
{
    struct pt_arena *arena = &opening->pack->arena;
    if (folder->place)
        return folder->place;
    size_t length = strlen(opening->path) - (folder->named ? strlen(folder->named) : 0);
    const char *path =
        pt_arena_format(arena, "%.*s%s%s.", (int)length, opening->path, folder->named ? "" : "/", prefix);
    return path ? pt_absolute_path(path, false, arena) : NULL;
}

static bool is_whole_by_name(const char *name, struct pt_findings *findings)
{
    if (pt_is_unfinished_name(name))
        return pt_fail(findings, PT_UNFINISHED_DOWNLOAD, name, NULL,
                       "is an unfinished download, by its name");
    return !pt_is_piece_name(name) ||
           pt_fail(findings, PT_TRUNCATED, name, NULL,
                   "is one piece of a file that was cut up for upload; join the pieces in order with `cat`");
}

/* Ollama applies these to the weights, or runs them first. */
static void report_other_layers(const struct pt_choice *choice, struct pt_findings *findings)
{
    if (choice->has_adapter)
        pt_report(findings, PT_UNMERGED_ADAPTER, choice->label, NULL,
                  "has an adapter, which is left out, so these are its base model's weights");
    if (choice->has_projector)
        pt_report(findings, PT_LEFT_OUT, choice->label, NULL,
                  "has a projector, which is a file of its own and is left out");
}

/* A config in a file of its own describes the weights that have a usual name. */
static bool is_described(const struct pt_pack *pack)
{
    const char *first = pt_source_map(pack)->files.items[0].name;
    return pt_has_config_in_header(pack) || pt_is_named_as_model(first) ||
           pt_companion_kind(first) == PT_COMPANION_COPY;
}

/* Counts the layers of a pack that no family's rules were applied to. For one that they were applied to,
 * checks the config's list of layers. */
static void check_layer_count(const struct pt_pack *pack)
{
    const struct pt_family *family = pt_applied_family(pack);
    if (pack->rules_waived || pack->tensors.count == 0 || pack->stored_findings.of[PT_MISSING_LAYERS].text ||
        pack->source_reader->config_place == PT_CONFIG_INFERRED ||
        (family && (pt_has_config_in_header(pack) || !pt_converts(family))))
        return;
    struct pt_config config;
    if (pt_load_config(pack, &config) && (family || is_described(pack)))
        (family ? pt_check_layer_types : pt_count_layers)(pack, &config);
    pt_config_free(&config);
}

/* What is checked alike in every format, containers too. An export checks the companions once it knows which
 * of them it needs, and the proof of a source parses them beside its pass. */
static void screen(struct pt_pack *pack)
{
    enum pt_purpose purpose = pack->findings->policy.purpose;
    bool is_whole = pt_findings_ok(pack->findings);
    if (purpose > PT_PURPOSE_MEASURE || (pack->container && (!is_whole || !pt_residue_is_intact(pack))))
        return;
    if (purpose != PT_PURPOSE_EXPORT)
        pt_check_companions(pack,
                            purpose == PT_PURPOSE_PROVE && pack->container ? PT_CHECK_ALL : PT_CHECK_ENDS);
    if (is_whole)
        check_layer_count(pack);
    if (pack->container && pt_findings_ok(pack->findings) && pack->source_reader->check_import)
        pack->source_reader->check_import(pack);
}

/* A copy in the cache stands for the Hub's file. Where no origin check will follow, it is compared now,
 * before its values are shown or its damage is taken for the model's. */
static void check_cached_copies(const struct pt_pack *pack)
{
    bool checks = pack->findings->policy.purpose == PT_PURPOSE_LOOK || !pt_findings_ok(pack->findings);
    for (size_t i = 0; checks && i < pack->map.files.count; i++) {
        if (!pack->map.files.items[i].remote)
            pt_check_listed_digest(&pack->map.files.items[i], pack->findings);
    }
}

static void read_file(const struct opening *opening, const struct pt_folder *folder,
                      const struct pt_choice *choice)
{
    struct pt_pack *pack = opening->pack;
    if (!is_whole_by_name(choice->file, pack->findings))
        return;
    pack->on_hub = folder->repository ? opening->path : NULL;
    pt_look_ahead_for_pack(folder, choice->file);
    const struct pt_format *format =
        choice->format ? choice->format : pt_format_of_file(folder, choice->file, pack->findings);
    if (!format)
        return;
    bool keep_all = opening->options.keep_all;
    struct pt_source source = {folder,
                               choice->file,
                               (!folder->named && !choice->is_tagged) || keep_all,
                               keep_all,
                               opening->options.state_dict,
                               !folder->named &&
                                   (!opening->options.select || opening->options.is_one_of_many)};
    if (source.state_dict && !format->has_state_dicts && !opening->options.is_one_of_many) {
        pt_report(pack->findings, PT_USAGE, choice->file, NULL,
                  "is a %s file, which has no dicts for --state-dict to choose from", format->name);
        return;
    }
    pack->reader = pack->source_reader = format;
    pack->format = format->name;
    format->read(pack, &source);
    if (pack->container)
        pack->source_reader = pt_format_named(pack->container->source_format);
    if (!pack->by_name)
        pack->tensors.count = 0; /* the reader gave up before it could index them */
    report_other_layers(choice, pack->findings);
    if (folder->named && format->is_checkpoint && !pack->container && pack->by_name &&
        !pt_has_side(pack, "config.json") && pt_folder_look(folder, "config.json").kind == PT_ENTRY_FILE)
        pt_report(pack->findings, PT_LEFT_OUT, "config.json", NULL,
                  "was not read, as only a file of a usual name stands for its folder; if it is this "
                  "model's, name the folder and add --select %s",
                  choice->file);
    screen(pack);
    if (pt_findings_ok(pack->findings))
        pt_check_segments(pack, &pack->map, PT_SIZE_MISMATCH);
    /* The whole files of a damaged pack are checked too, so that one more download mends it. */
    const char *where =
        pack->findings->status <= PT_STATUS_DAMAGED ? locate(opening, folder, choice->folder) : NULL;
    if (where && opening->options.against)
        pt_take_hub_records(pack, opening->options.against, where);
    else if (where)
        pt_find_origin(pack, folder, where, opening->options.no_origin && !pack->on_hub);
    if (where && pack->on_hub)
        check_cached_copies(pack);
    pt_settle_unrecorded_signs(pack);
}

/* NOLINTNEXTLINE(misc-no-recursion): an archive within an archive is not opened */
static void read_choice(struct opening opening, const struct pt_choice *choice)
{
    struct pt_arena *arena = &opening.pack->arena;
    if (choice->is_archive && opening.root->archive) {
        pt_report(arena->findings, PT_UNSUPPORTED_ARCHIVE, choice->label, NULL,
                  "is an archive within an archive; unpack the outer one");
    } else if (choice->is_archive) {
        opening.given = opening.path =
            pt_arena_format(arena, "%s/%s%s", opening.path, choice->folder, choice->file);
        opening.options.select = NULL;
        opening.in_found_archive = true;
        if (opening.path)
            open_path(opening);
    } else if (choice->rank == PT_RANK_UNREADABLE) {
        pt_report(arena->findings, PT_UNSUPPORTED_FORMAT, opening.given, NULL,
                  "holds weights only in a format that packtool does not read: %s is %s", choice->label,
                  pt_other_format(choice->file));
    } else if (!*choice->folder) {
        read_file(&opening, opening.root, choice);
    } else {
        const char *name = pt_arena_format(arena, "%.*s", (int)strlen(choice->folder) - 1, choice->folder);
        if (!name)
            return;
        if (opening.options.for_output && !opening.options.select &&
            pt_folder_look(opening.root, "modules.json").kind == PT_ENTRY_FILE)
            pt_report_advised(arena->findings, PT_DROPPED_FILE,
                              "To take those weights alone, name their folder.", "modules.json", NULL,
                              "makes %s one step of a model, and a pack is one folder's weights", name);
        struct pt_folder inner;
        if (pt_folder_open_inner(&inner, opening.root, name, arena) &&
            (!choice->aliases || pt_folder_use_aliases(&inner, choice->aliases, choice->alias_count, arena)))
            read_file(&opening, &inner, choice);
        pt_folder_close(&inner);
    }
}

/* Names the file by its path from the surveyed folder. */
static void pass_on(const struct pt_finding *finding, const struct pt_choice *choice, struct pt_arena *arena)
{
    const char *file = choice->label;
    if (finding->file && choice->rank != PT_RANK_UNREADABLE && !pt_ends_with(finding->file, choice->label))
        file = pt_arena_format(arena, "%s%s%s%s", choice->folder, choice->is_archive ? choice->file : "",
                               choice->is_archive ? "/" : "", finding->file);
    pt_report_again(arena->findings, finding, file, finding->tensor, pt_finding_text(finding));
}

static bool take_options(struct pt_pack *pack, struct pt_open_options options)
{
    pack->rules_waived = options.no_family_rules;
    pack->reader_by_name = pt_format_by_file_name;
    pack->as_projector = options.as_projector;
    return pt_supply_families(pack, options.descriptions);
}

/* A user's description is likelier to be wrong than their download. */
static void speak_of_descriptions(const struct pt_pack *pack, struct pt_open_options options)
{
    const struct pt_description *files = options.descriptions;
    bool is_used = pack->supplied && pack->rules && pack->rules->is_supplied;
    for (struct pt_finding *finding = pack->findings->first; is_used && finding; finding = finding->next) {
        if (finding->code == PT_SHAPE_MISMATCH || finding->code == PT_MISSING_TENSOR ||
            finding->code == PT_WITNESS_CONFLICT || finding->code == PT_BAD_CONFIG)
            finding->advice = "The rules are those of --family, so check that file first.";
    }
    /* Only an export looks for a projector's description. */
    const struct pt_family *of_model = pack->supplied;
    while (pt_is_projector(of_model))
        of_model = of_model->next;
    if (!is_used && of_model && !pack->as_projector)
        pt_report(pack->findings,
                  options.is_one_of_many || options.survey || pack->container ? PT_SUPPLIED_FAMILY
                                                                              : PT_UNUSED_FAMILY,
                  NULL, NULL,
                  pack->container
                      ? "%s was not used: a container keeps the rules of its import, here those for %s"
                      : "%s was not used: it does not describe %s",
                  files->next ? "--family" : files->name,
                  pack->family ? pack->family : "a pack that names no family");
}

/* NOLINTNEXTLINE(misc-no-recursion): see read_choice() */
static void survey_choices(struct opening opening, const pt_choices *choices)
{
    struct pt_pack *whole = opening.pack;
    struct pt_survey *survey =
        pt_arena_alloc(&whole->arena, 1, sizeof *survey + pt_count_offered(choices) * sizeof *survey->packs);
    whole->survey = survey;
    for (size_t i = 0; survey && i < choices->count; i++) {
        const struct pt_choice *choice = &choices->items[i];
        if (!choice->offered)
            continue;
        struct pt_findings findings;
        struct pt_pack pack;
        pt_findings_init(&findings, &whole->findings->policy);
        pt_pack_init(&pack, &findings);
        opening.pack = &pack;
        if (take_options(&pack, opening.options))
            read_choice(opening, choice);
        survey->packs[survey->count++] =
            (struct pt_surveyed){choice->label,
                                 pack.format ? pt_arena_string(&whole->arena, pack.format) : NULL,
                                 pack.family ? pt_arena_string(&whole->arena, pack.family) : NULL,
                                 choice->bytes,
                                 pt_pack_tensor_count(&pack),
                                 pt_pack_elements(&pack),
                                 findings.status};
        for (const struct pt_finding *finding = findings.first; finding; finding = finding->next) {
            if (finding->severity != PT_SEVERITY_NOTE)
                pass_on(finding, choice, &whole->arena);
        }
        pt_pack_free(&pack);
        pt_findings_free(&findings);
    }
}

/* Any part stands for its set, even where an index or an earlier part does so in the list. */
static void prefer_named_part(const struct opening *opening, pt_choices *choices, const char *select)
{
    const char *name = pt_last_name(select);
    struct pt_part_name part;
    struct pt_choice *neighbour = NULL;
    for (size_t i = 0; i < choices->count; i++) {
        struct pt_choice *choice = &choices->items[i];
        if (pt_equal(choice->label, select))
            return;
        if (strncmp(choice->label, select, (size_t)(name - select)) == 0 &&
            pt_equal(choice->label + (name - select), choice->file))
            neighbour = choice;
    }
    if (neighbour && pt_parse_part_name(name, &part) &&
        pt_look_in(opening->root, neighbour->folder, name, &opening->pack->arena).kind == PT_ENTRY_FILE) {
        const char *kept = pt_arena_string(&opening->pack->arena, name);
        if (kept)
            *neighbour = (struct pt_choice){neighbour->folder, kept, select, .rank = PT_RANK_PLAIN};
    }
}

/* Such as NAME.part, left behind beside a NAME that was read. */
static bool is_leftover(const struct pt_pack *pack, const char *name)
{
    for (size_t i = 0; i < pack->map.files.count; i++) {
        if (pt_after_prefix(name, pack->map.files.items[i].name))
            return true;
    }
    return false;
}

/* What is still arriving may be the model that the user means, and the pack that was read only its projector.
 */
static void report_passed_over(const struct pt_pack *pack, const pt_choices *choices)
{
    for (const struct pt_choice *choice = choices->items; choice < choices->items + choices->count;
         choice++) {
        if (choice->rank == PT_RANK_UNFINISHED && !choice->offered && !choice->is_secondary &&
            !is_leftover(pack, choice->file))
            pt_report(pack->findings, PT_PASSED_OVER, choice->label, NULL,
                      "is an unfinished download, and was not read");
        /* A pack lists only what it leaves out of its own folder, and a container nothing. */
        if (choice->rank == PT_RANK_OTHER_PICKLE && !choice->offered && !choice->is_secondary &&
            (choice->best || pack->container))
            pt_report(pack->findings, PT_LEFT_OUT, choice->label, NULL, PT_IS_STRAY "; --select takes it");
    }
}

static bool has_config(const struct pt_folder *folder)
{
    return pt_has_model_sides(folder) || pt_folder_look(folder, PT_ADAPTER_CONFIG).kind == PT_ENTRY_FILE;
}

/* A trainer saves its result above its checkpoints. Where that lacks its weights, an older state may not
 * stand in. */
static bool check_is_no_checkpoint(const struct opening *opening, const pt_choices *choices)
{
    const char *select = opening->options.select;
    const char *label = NULL;
    for (const struct pt_choice *choice = choices->items; choice < choices->items + choices->count;
         choice++) {
        if (choice->offered && !pt_after_prefix(choice->label, "checkpoint-"))
            return true;
        label = choice->offered ? choice->label : label;
    }
    return !label || (select && !pt_equal(select, PT_ADAPTER_WEIGHTS)) || !has_config(opening->root) ||
           pt_fail_advised(
               opening->pack->findings, PT_MISSING_FILE,
               "Download or save the weights again. To take a checkpoint, name its folder.", opening->given,
               NULL, "has a config, and weights that packtool reads only in checkpoints, such as %s", label);
}

/* NOLINTNEXTLINE(misc-no-recursion): see read_choice() */
static void read_folder(const struct opening *opening)
{
    struct pt_pack *pack = opening->pack;
    const char *select = opening->options.select;
    pt_choices choices = {0};
    bool ok = pt_list_choices(opening->root, opening->given, select != NULL, &choices, &pack->arena) &&
              pack->findings->status != PT_STATUS_ERROR;
    /* The usual search does not enter the stores of a home, where --select may match too. */
    bool may_be_more = !select || choices.count == 0 || pt_has_hidden_store(opening->root);
    if (ok && may_be_more && opening->options.counts_all && !opening->root->repository &&
        pt_holds_more(opening->root, opening->given, pt_count_offered(&choices) > 0, &pack->arena))
        ok = pt_fail(pack->findings, PT_SEVERAL_PACKS, opening->given, NULL, "holds several packs");
    if (ok && choices.count == 0)
        ok = pt_fail_advised(
            pack->findings, PT_NOT_A_PACK,
            has_config(opening->root) ? "It has a model's config. Download the weights into it."
            : pt_is_hub_entry(opening->root, "", &pack->arena) ? "Download the model's weights."
                                                               : NULL,
            opening->given, NULL, PT_HOLDS_NO_PACK);
    ok = ok && ((opening->options.survey && choices.count > 1) || check_is_no_checkpoint(opening, &choices));
    if (choices.count == 1 && opening->options.select_if_several)
        select = NULL;
    if (ok && select)
        prefer_named_part(opening, &choices, select);
    ok = ok && (!select || pt_select_choices(&choices, opening->given, select, pack->findings));
    if (ok && pt_count_offered(&choices) > 1) {
        if (opening->options.survey)
            survey_choices(*opening, &choices);
        else
            pt_report_several(
                &choices, opening->given, select,
                opening->in_found_archive ? "Name the archive itself, and choose with --select NAME." : NULL,
                pack->findings);
        ok = false;
    }
    for (size_t i = 0; ok && i < choices.count; i++) {
        if (choices.items[i].offered)
            read_choice(*opening, &choices.items[i]);
    }
    if (choices.items && !select && pt_findings_ok(pack->findings))
        report_passed_over(pack, &choices);
    free(choices.items);
}

/* NOLINTNEXTLINE(misc-no-recursion): see read_choice() */
static void open_path(struct opening opening)
{
    struct pt_folder root;
    opening.root = &root;
    bool ok = (opening.options.is_container ? pt_folder_open_unlisted : pt_folder_open)(&root, opening.path,
                                                                                        &opening.pack->arena);
    if (ok && root.repository) {
        opening.path = opening.pack->on_hub =
            pt_pinned_hub_name(&root, root.named ? root.named : "", &opening.pack->arena);
        ok = opening.path != NULL;
    }
    if (ok && !root.named)
        read_folder(&opening);
    else if (ok && opening.options.select && !opening.options.select_if_several)
        pt_report(opening.pack->findings, PT_USAGE, opening.given, NULL,
                  "is a file, and --select chooses within a folder");
    else if (ok)
        read_file(&opening, &root, &(struct pt_choice){.folder = "", .file = root.named});
    pt_folder_close(&root);
}

static bool open_listed(struct opening opening)
{
    struct pt_open_options options = opening.options;
    struct pt_folder folder;
    const struct pt_choice *choice =
        options.listing && options.select
            ? pt_find_listed(options.listing, opening.path, options.select, options.keep_all, &folder)
            : NULL;
    if (!choice)
        return false;
    folder.findings = opening.pack->findings;
    read_file(&opening, &folder, choice);
    return true;
}

bool pt_open_pack(struct pt_pack *pack, const char *path, struct pt_open_options options,
                  struct pt_findings *findings)
{
    pt_pack_init(pack, findings);
    const char *resolved = take_options(pack, options) ? pt_resolve_path(path, &pack->arena) : NULL;
    struct opening opening = {pack, path, resolved, options, NULL, false};
    if (resolved && pt_is_dangling_path(resolved))
        pt_report(findings, PT_MISSING_FILE, path, NULL, PT_DANGLING);
    else if (resolved && !open_listed(opening))
        open_path(opening);
    /* An adapter leaves them to its base. */
    if (options.descriptions && pack->reader && !pack->rules_waived && !pt_is_adapter_pack(pack))
        speak_of_descriptions(pack, options);
    return pt_findings_ok(findings);
}

bool pt_open_model(struct pt_open_model *opened, const struct pt_pack *pack)
{
    *opened = (struct pt_open_model){0};
    return pack->family_rules && pt_load_config(pack, &opened->config) &&
           pt_model_recall(&opened->model, pack, &opened->config);
}

void pt_close_model(struct pt_open_model *opened)
{
    pt_model_free(&opened->model);
    pt_config_free(&opened->config);
}

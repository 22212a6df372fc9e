#include "cli/projector.h"

#include "formats/files/file_names.h"
#include "formats/files/sides.h"
#include "formats/model/projector.h"
#include "pipeline/open/hub_cache.h"

/* NULL if it has none, or cannot be read. */
static const char *name_of_model(const struct pt_pack *pack, struct pt_arena *arena)
{
    struct pt_config keys = {0};
    const char *name = pack->source_reader && pt_has_config_in_header(pack) && pt_load_config(pack, &keys)
                           ? pt_config_text(&keys, "general.name")
                           : NULL;
    name = name ? pt_arena_string(arena, name) : NULL;
    pt_config_free(&keys);
    return name;
}

/* A file that does not open may well be the model's, so its faults are the user's to see. */
static bool is_of_another_name(const struct pt_pack *model, const char *path, struct pt_arena *arena)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack pack;
    bool differs = false;
    if (pt_open_pack(&pack, path, (struct pt_open_options){.no_origin = true}, &quiet)) {
        const char *own = name_of_model(model, arena);
        const char *other = name_of_model(&pack, arena);
        differs = !own || !other || !pt_equal(own, other);
    }
    pt_pass_on_machine_faults(&quiet, model->findings);
    pt_pack_free(&pack);
    pt_findings_free(&quiet);
    return differs;
}

/* How well a projector's name fits the model's: that of one export, or that which several types share. */
static size_t fit_of(const char *projector, const char *stem)
{
    size_t length = strlen(projector) - strlen(".gguf");
    if (strncmp(projector, stem, length) != 0)
        return 0;
    const char *rest = stem + length;
    const struct pt_recipe *recipe = pt_recipes;
    while (*rest && recipe->name && strcasecmp(recipe->name, rest + 1) != 0)
        recipe++;
    return !*rest || (strchr("-._", *rest) && recipe->name) ? length : 0;
}

static const char *find_own(const struct pt_outcome *outcome, struct pt_arena *arena)
{
    const char *operand = pt_resolve_path(outcome->options->operands[0], arena);
    if (!operand || pt_is_archive_name(operand))
        return NULL;
    const char *file = outcome->pack.map.files.items[0].name;
    const char *stem = pt_stem(file, arena);
    struct pt_folder folder;
    bool is_beside = pt_folder_open(&folder, operand, arena) && stem && !folder.archive &&
                     pt_folder_look(&folder, file).kind == PT_ENTRY_FILE;
    const char *best = NULL;
    size_t best_fit = 0;
    for (size_t i = 0; is_beside && i < folder.entries.count; i++) {
        const char *name = folder.entries.items[i].name;
        if (!strstr(name, "mmproj") || !pt_ends_with(name, ".gguf") || pt_equal(name, file))
            continue;
        const char *rest = pt_after_prefix(name, PT_PROJECTOR_PREFIX);
        size_t fit = rest ? fit_of(rest, stem) : 0;
        best = !best || fit > best_fit ? name : best;
        best_fit = PT_MAX(fit, best_fit);
    }
    const char *path =
        !best ? NULL
              : pt_arena_format(arena, "%.*s%s%s",
                                (int)(strlen(operand) - (folder.named ? strlen(folder.named) : 0)), operand,
                                folder.named ? "" : "/", best);
    pt_folder_close(&folder);
    if (!path || (best_fit > 0 && !is_of_another_name(&outcome->pack, path, arena)))
        return path;
    pt_report(
        outcome->findings, PT_LEFT_OUT, pt_last_name(path), NULL,
        "is left out, as its %s is not the model's; if it is this model's projector, give it to --mmproj",
        best_fit > 0 ? "general.name" : "name");
    return NULL;
}

bool pt_open_projector(struct pt_pack *projector, const struct pt_outcome *outcome)
{
    const struct pt_options *options = outcome->options;
    struct pt_findings *findings = outcome->findings;
    struct pt_arena arena = {.findings = findings};
    if (options->mmproj && outcome->pack.family && pt_equal(outcome->pack.family, "clip"))
        return pt_fail_advised(findings, PT_USAGE,
                               "The model comes first: `packtool export MODEL --mmproj PROJECTOR`.",
                               options->operands[0], NULL, "is a projector itself");
    bool looks = !options->no_mmproj && !options->is_for_job && options->to->format->is_checkpoint &&
                 pt_has_config_in_header(&outcome->pack) && outcome->pack.family_rules;
    const char *path = options->mmproj ? options->mmproj : looks ? find_own(outcome, &arena) : NULL;
    const struct pt_finding *last = findings->last;
    if (path)
        pt_open_pack(projector, path,
                     (struct pt_open_options){.no_origin = options->no_origin,
                                              .is_one_of_many = true,
                                              .descriptions = options->descriptions,
                                              .as_projector = true},
                     findings);
    pt_arena_free(&arena);
    return pt_advise_on_projector(findings, last);
}

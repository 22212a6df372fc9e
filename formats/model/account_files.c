
#include "formats/model/account.h"

static const struct pt_reason *reason_for(enum pt_companion kind)
{
    static const struct pt_reason reasons[] = {
        [PT_COMPANION_FOREIGN] = {"no part of the model", NULL},
        [PT_COMPANION_TRAINING] = {"training state", NULL},
        [PT_COMPANION_COPY] = {"another form of the weights", NULL},
        [PT_COMPANION_PAPER] = {"for people to read", NULL},
        [PT_COMPANION_OTHER] = {"no loader reads it", NULL},
        [PT_COMPANION_CODE] = {"code that the output's runtime does not run", NULL},
        [PT_COMPANION_VOCABULARY] = {"of a tokenizer that the output does not take from it", NULL},
        [PT_COMPANION_TOKENIZER] = {"of a tokenizer that the output does not take from it", NULL},
        [PT_COMPANION_SETTINGS] = {"settings of the source's own runtime or storage", NULL},
        [PT_COMPANION_ADAPTER] = {"an adapter, which is not merged", "the adapter"},
        [PT_COMPANION_WEIGHTS] = {"weights beside the model's own", NULL},
    };
    return &reasons[kind];
}

/* A manifest that tells its runtime to rotate or scale some of the weights has to name them. */
static bool names_a_matrix(const struct pt_plan *plan, const struct pt_file *file)
{
    if (!pt_ends_with(file->name, ".json") || file->size > 64 * PT_MIB)
        return false;
    size_t size = 0;
    char *text = pt_load_side(plan->pack, file->name, &size);
    bool found = false;
    for (size_t i = 0; text && !found && i < plan->weights.list.count; i++) {
        const struct pt_weight *weight = &plan->weights.list.items[i];
        const struct pt_tensor *tensor = weight->group && weight->part_count ? weight->parts->source : NULL;
        struct pt_place place =
            tensor && strstr(tensor->name, ".0.")
                ? pt_family_match(plan->weights.family, plan->weights.model.prefix, tensor->name)
                : (struct pt_place){0};
        if (place.rule && tensor->shape.rank == 2 && place.rule->scope == PT_SCOPE_LAYER &&
            place.layer == 0 && place.expert == 0)
            found =
                memmem(text, size, tensor->name, (size_t)(strrchr(tensor->name, '.') - tensor->name)) != NULL;
    }
    free(text);
    return found;
}

static void judge(struct pt_plan *plan, const struct pt_file *file)
{
    static const struct pt_reason lost = {"it changes the model, and the output has no place for it",
                                          "files that change the model"};
    struct pt_findings *findings = plan->pack->findings;
    enum pt_companion kind = pt_companion_kind(file->name);
    const struct pt_reason *reason = reason_for(kind);
    bool may_matter =
        !plan->options.writer->format->is_checkpoint && plan->pack->source_reader->is_checkpoint;
    if (may_matter && kind == PT_COMPANION_ADAPTER && !pt_find_finding(findings, PT_UNMERGED_ADAPTER)) {
        pt_report_advised(
            findings, PT_UNMERGED_ADAPTER,
            "If the weights have it merged already, give --allow unmerged-adapter. If not, merge it: give "
            "this folder to --adapter too.",
            file->name, NULL,
            "is an adapter's, so the model is either these weights or these with the adapter applied");
    } else if (may_matter && kind == PT_COMPANION_WEIGHTS) {
        reason = pt_why_dispensable(pt_last_name(file->name));
        if (!reason)
            pt_report(findings, PT_DROPPED_FILE, file->name, NULL, "holds weights that %s has no place for",
                      plan->options.writer->title);
    } else if (may_matter && (kind == PT_COMPANION_OTHER || kind == PT_COMPANION_SETTINGS) &&
               (strcasestr(file->name, "hadamard") ||
                (kind == PT_COMPANION_OTHER && names_a_matrix(plan, file)))) {
        reason = NULL;
        pt_report(findings, PT_DROPPED_FILE, file->name, NULL,
                  "speaks of the model's matrices, as a manifest of rotations does, and %s would not "
                  "read it",
                  plan->options.writer->runtime);
    }
    pt_plan_omit(plan, PT_OMITTED_FILE, file->name, reason ? reason : &lost);
}

void pt_account_for_files(struct pt_plan *plan,
                          bool (*is_carried)(const struct pt_plan *plan, const char *name))
{
    const struct pt_pack *pack = plan->pack;
    const struct pt_file_map *map = pt_source_map(pack);
    const bool *companions = pt_find_companions(pack, &plan->arena);
    for (size_t i = 0; companions && i < map->files.count; i++) {
        const char *name = map->files.items[i].name;
        if (pt_why_hidden(pack, name))
            pt_plan_omit(plan, PT_OMITTED_FILE, name, pt_why_hidden(pack, name));
        else if (companions[i] && pt_has_side(pack, name) && !is_carried(plan, name))
            judge(plan, &map->files.items[i]);
    }
    for (size_t i = 0; i < pack->left_out.count; i++) {
        const struct pt_left_out *left = &pack->left_out.items[i];
        enum pt_companion kind = left->second_copy ? PT_COMPANION_COPY : pt_companion_kind(left->name);
        pt_plan_omit(plan, PT_OMITTED_FILE, left->name,
                     reason_for(kind <= PT_COMPANION_PAPER ? kind : PT_COMPANION_FOREIGN));
    }
}

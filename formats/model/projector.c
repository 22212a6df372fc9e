#include "formats/model/projector.h"

#include <inttypes.h>

#include "formats/files/sides.h"
#include "formats/model/account.h"
#include "formats/model/config_tree.h"
#include "geometry/description/catalogue.h"

const struct pt_processor_root pt_processor_roots[] = {
    [PT_ROOT_PREPROCESSOR] = {"preprocessor", "preprocessor_config.json"},
    [PT_ROOT_PROCESSOR] = {"processor", "processor_config.json"},
    [PT_ROOT_VIDEO_PREPROCESSOR] = {"video_preprocessor", "video_preprocessor_config.json"},
    [PT_ROOT_TOKENIZER] = {"tokenizer", "tokenizer_config.json"}};

const struct pt_reason pt_audio_reason = {"a tower for sound, which packtool does not convert",
                                          "the audio tower"};

/* The projector takes the requested type only if that is a float type, and the export has one output. */
struct pt_plan *pt_begin_projector(struct pt_plan *plan, const struct pt_pack *pack)
{
    const struct pt_export_options *options = &plan->options;
    bool is_typed = options->recipe && pt_type_info(options->recipe->base)->block_elements == 1 &&
                    !options->next && !plan->previous;
    plan->projector = pt_alloc(pack->findings, 1, sizeof *plan->projector);
    if (plan->projector)
        *plan->projector = (struct pt_plan){pack,
                                            plan->run,
                                            {.writer = options->writer,
                                             .recipe = is_typed ? options->recipe : NULL,
                                             .exact = options->exact,
                                             .dry_run = pt_is_dry(options),
                                             .cpu = options->cpu},
                                            .encoders = plan->encoders,
                                            .arena.findings = pack->findings};
    return plan->projector;
}

bool pt_advise_on_projector(struct pt_findings *findings, const struct pt_finding *last)
{
    for (struct pt_finding *finding = last ? last->next : findings->first; finding; finding = finding->next) {
        if (finding->severity == PT_SEVERITY_ERROR &&
            pt_code_info(finding->code)->status != PT_STATUS_ERROR &&
            !(finding->advice && strstr(finding->advice, PT_WITHOUT_PROJECTOR)))
            finding->advice = "This is about the vision projector. " PT_WITHOUT_PROJECTOR;
    }
    return pt_findings_ok(findings);
}

bool pt_take_in_projector(struct pt_plan *plan)
{
    struct pt_plan *projector = plan->projector;
    struct pt_findings *findings = plan->pack->findings;
    size_t first_target = plan->targets.count;
    bool ok = true;
    for (size_t i = 0; ok && i < projector->targets.count; i++) {
        struct pt_target target = projector->targets.items[i];
        target.first_placement += plan->placements.count;
        target.file += plan->files.count;
        ok = PT_PUSH(&plan->targets, findings, target);
    }
    for (size_t i = 0; ok && i < projector->placements.count; i++) {
        struct pt_placement placement = projector->placements.items[i];
        placement.target += first_target;
        ok = PT_PUSH(&plan->placements, findings, placement);
    }
    for (size_t i = 0; ok && i < projector->omissions.count; i++)
        ok = PT_PUSH(&plan->omissions, findings, projector->omissions.items[i]);
    for (size_t i = 0; ok && i < projector->files.count; i++) {
        struct pt_planned_file *file = &projector->files.items[i];
        struct pt_planned_file *taken = pt_plan_add_file(plan, file->name, &file->head);
        if (taken)
            taken->size = file->size;
        ok = taken != NULL;
    }
    return ok;
}

/* config.json, with the processor's files under their roots. As in transformers, the image processor within
 * processor_config.json comes before the file of its own. */
static bool gather_config(struct pt_weights *weights, const cJSON *config)
{
    const struct pt_pack *pack = weights->pack;
    cJSON *root = cJSON_Duplicate(config, true);
    weights->config = (struct pt_config){"config.json", .root = root};
    if (!root)
        pt_report_no_memory(pack->findings);
    cJSON *processor = pt_parse_side(pack, pt_processor_roots[PT_ROOT_PROCESSOR].file, PT_BAD_SIDE_FILE);
    cJSON *for_images = cJSON_DetachItemFromObjectCaseSensitive(processor, "image_processor");
    cJSON *const files[] = {
        [PT_ROOT_PREPROCESSOR] =
            for_images ? for_images
                       : pt_parse_side(pack, pt_processor_roots[PT_ROOT_PREPROCESSOR].file, PT_BAD_SIDE_FILE),
        [PT_ROOT_PROCESSOR] = processor};
    bool ok = root != NULL;
    for (size_t i = 0; i < PT_COUNT(files); i++) {
        pt_config_remove(root, pt_processor_roots[i].root);
        ok &= !files[i] || pt_config_set(pack->findings, root, pt_processor_roots[i].root, files[i]);
    }
    return ok && pt_config_index(&weights->config, root, NULL, pack->findings);
}

/* Reading a model changes its pack, so that is done with a copy, which shares the tensors. */
static struct pt_pack view_of(const struct pt_pack *pack, struct pt_arena arena)
{
    struct pt_pack view = *pack;
    view.arena = arena;
    view.ledger = (struct pt_ledger){0};
    view.as_projector = true;
    return view;
}

static const struct pt_family *choose_description(struct pt_plan *plan)
{
    const struct pt_config *config = &plan->weights.config;
    struct pt_pack view = view_of(plan->pack, plan->arena);
    pt_choose_family(&view, pt_config_text(config, "model_type"), config);
    plan->arena = view.arena;
    for (const struct pt_family *each = view.supplied; each; each = each->next) {
        if (pt_is_projector(each) && each != view.rules)
            pt_report(view.findings, PT_SUPPLIED_FAMILY, NULL, NULL,
                      "%s was not used for this pack's projector", each->sources->name);
    }
    return view.rules;
}

static bool read_model(struct pt_weights *weights, const struct pt_model *language,
                       const struct pt_prefix *prefix)
{
    struct pt_model *model = &weights->model;
    struct pt_pack view = view_of(weights->pack, weights->arena);
    if (!pt_model_begin(model, &view, weights->family, &weights->config))
        return false;
    model->prefix = prefix;
    model->language = language;
    model->needs_head = true;
    bool ok = pt_model_read_dimensions(model);
    if (ok)
        pt_model_check_shapes(model);
    weights->arena = view.arena;
    model->pack = language->pack;
    return ok && pt_findings_ok(view.findings);
}

static bool is_taken_by_projector(const struct pt_plan *plan, const struct pt_omission *omission)
{
    if (omission->kind == PT_OMITTED_TENSOR)
        return omission->reason == &pt_tower_reason && pt_pack_find(plan->pack, omission->name);
    return pt_equal(omission->name, "vision_config") ||
           pt_equal(omission->name, pt_processor_roots[PT_ROOT_PREPROCESSOR].file) ||
           pt_equal(omission->name, pt_processor_roots[PT_ROOT_PROCESSOR].file);
}

/* The projector accounts for the towers that the language model left out, and for no other tensor. */
static bool hand_over_towers(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    bool *is_of_tower = pt_alloc(pack->findings, pack->tensors.count, sizeof *is_of_tower);
    if (!is_of_tower)
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < plan->omissions.count; i++) {
        struct pt_omission omission = plan->omissions.items[i];
        if (!is_taken_by_projector(plan, &omission))
            plan->omissions.items[kept++] = omission;
        else if (omission.kind == PT_OMITTED_TENSOR)
            is_of_tower[pt_pack_index_of(pack, pt_pack_find(pack, omission.name))] = true;
    }
    plan->omissions.count = kept;
    struct pt_weights *weights = &plan->projector->weights;
    kept = 0;
    for (size_t i = 0; i < weights->list.count; i++) {
        struct pt_weight weight = weights->list.items[i];
        if (!weight.group && strstr(weight.name, "audio"))
            weight.reason = &pt_audio_reason;
        if (weight.group || is_of_tower[pt_pack_index_of(pack, weight.parts->source)])
            weights->list.items[kept++] = weight;
    }
    weights->list.count = kept;
    free(is_of_tower);
    return true;
}

/* A class's defaults for the processor are often another model's, so they stand in only for single keys. */
static bool account_for_settings(struct pt_plan *projector)
{
    const struct pt_config *config = &projector->weights.config;
    const char *const roots[] = {"vision_config", pt_processor_roots[PT_ROOT_PREPROCESSOR].root};
    if (!cJSON_IsObject(pt_config_find(config, roots[1])))
        return pt_fail_advised(
            projector->pack->findings, PT_NOT_EXPORTABLE,
            "Copy that file from the base model's repository. " PT_WITHOUT_PROJECTOR, NULL, NULL,
            "the pack has a vision tower and no %s, which says how its pictures are prepared",
            pt_processor_roots[PT_ROOT_PREPROCESSOR].file);
    for (size_t i = 0; i < PT_COUNT(roots); i++) {
        if (cJSON_IsObject(pt_config_find(config, roots[i])))
            pt_account_for_settings(projector, pt_config_find(config, roots[i]), roots[i]);
    }
    return true;
}

bool pt_list_projector(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    const struct pt_family *family = plan->weights.config.root ? choose_description(plan) : NULL;
    const struct pt_prefix *prefix = family ? pt_family_prefix(family, pack) : NULL;
    if (!prefix)
        return pt_findings_ok(pack->findings);
    struct pt_plan *projector = pt_begin_projector(plan, pack);
    if (!projector)
        return false;
    struct pt_weights *weights = &projector->weights;
    *weights = (struct pt_weights){pack, family, .arena.findings = pack->findings};
    return gather_config(weights, plan->weights.config.root) && pt_findings_ok(pack->findings) &&
           read_model(weights, &plan->weights.model, prefix) && pt_check_projector_width(plan) &&
           account_for_settings(projector) && pt_list_weights_of_model(weights, PT_WEIGHTS_FOR_GGUF) &&
           hand_over_towers(plan);
}

bool pt_check_projector_width(const struct pt_plan *plan)
{
    uint64_t given = pt_weights_dimension(&plan->projector->weights, "projection_dim");
    uint64_t taken = pt_weights_dimension(&plan->weights, "hidden_size");
    return given == taken ||
           pt_fail_advised(plan->pack->findings, PT_NOT_EXPORTABLE, PT_OWN_PROJECTOR, NULL, NULL,
                           "the projector gives vectors of %" PRIu64 " values, and the model takes %" PRIu64
                           ", so it is another model's",
                           given, taken);
}

/* An export has decoded weights and no quantisation settings. That is the same model only if all codes were
 * decoded, and if the settings do nothing more to it. */
#include "formats/files/sides.h"
#include "formats/model/plan.h"
#include "geometry/quantised.h"

#define USE_ORIGINAL "Export the unquantised model instead."

/* The first place where compressed-tensors rotates activations as the model runs. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth */
static const char *find_online_transform(const cJSON *item, bool in_transforms)
{
    const char *location = in_transforms && cJSON_IsObject(item) ? pt_json_string(item, "location") : NULL;
    const char *found = location && !pt_after_prefix(location, "weight_") ? location : NULL;
    for (const cJSON *child = item->child; child && !found; child = child->next)
        found = find_online_transform(
            child, in_transforms || (child->string && pt_equal(child->string, "transform_config")));
    return found;
}

static bool check_transforms(const struct pt_pack *pack, const cJSON *config)
{
    const char *location = find_online_transform(config, false);
    if (location)
        pt_report_advised(
            pack->findings, PT_NOT_EXPORTABLE, USE_ORIGINAL, "config.json", NULL,
            "its transform_config rotates activations at \"%s\" as the model runs, and an export would not",
            location);
    return !location;
}

/* Where no layer before it can take AWQ's scales, the activation is divided by them. */
static bool check_scaled_activations(const struct pt_pack *pack, const char *method)
{
    const char *variant = pack->container ? pack->container->source_variant : pack->variant;
    bool is_awq = (method && strcasecmp(method, "awq") == 0) || (variant && strstr(variant, "awq"));
    for (size_t i = 0; is_awq && i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (tensor->shape.rank == 1 && pt_ends_with(tensor->name, ".scales"))
            return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE, USE_ORIGINAL,
                                   pt_pack_file_of(pack, tensor), tensor->name,
                                   "scales an activation, which only AWQ's own runtime does");
    }
    return true;
}

static bool check_method(struct pt_plan *plan, const cJSON *config, const char *method)
{
    if (!check_transforms(plan->pack, config))
        return false;
    bool decodes = false;
    for (size_t i = 0; i < plan->pack->tensors.count; i++)
        decodes |= plan->pack->tensors.items[i].codec != PT_CODEC_PLAIN;
    const struct pt_format *source = plan->pack->source_reader;
    plan->keeps_quantisation =
        !decodes && !(source->knows_quantisation && source->knows_quantisation(method));
    if (plan->keeps_quantisation && !plan->options.writer->format->is_checkpoint)
        pt_report(plan->pack->findings, PT_IGNORED_SETTING, "config.json", NULL,
                  "the quantisation method is %s, which may change the model as it loads; %s runs the "
                  "weights as they are stored",
                  method, plan->options.writer->runtime);
    return true;
}

bool pt_check_quantisation(struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    struct pt_config config = {0};
    bool ok = pt_has_config_in_header(pack) || pt_load_config(pack, &config);
    const char *method = ok ? pt_declared_method(&config) : NULL;
    const struct pt_tensor *codes = ok ? pt_find_undecoded(pack, method != NULL) : NULL;
    if (codes)
        ok = pt_fail(pack->findings, PT_UNDECODABLE, pt_pack_file_of(pack, codes), codes->name,
                     "is quantised in a way that packtool does not decode, so the pack cannot be exported");
    ok = ok && check_scaled_activations(pack, method) && (!method || check_method(plan, config.root, method));
    pt_config_free(&config);
    return ok;
}

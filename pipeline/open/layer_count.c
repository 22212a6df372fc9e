#include "pipeline/open/layer_count.h"

#include "formats/files/sides.h"
#include "geometry/family.h"
#include "geometry/layer_count.h"

/* A config in a file of its own describes the weights that have a usual name. */
static bool is_described(const struct pt_pack *pack)
{
    const char *first = pt_source_map(pack)->files.items[0].name;
    return pt_has_config_in_header(pack) || pt_is_named_as_model(first) ||
           pt_companion_kind(first) == PT_COMPANION_COPY;
}

void pt_check_layer_count(const struct pt_pack *pack)
{
    const struct pt_family *family = pt_applied_family(pack);
    if (pack->rules_waived || pack->tensors.count == 0 || pack->stored_findings.of[PT_MISSING_LAYERS].text ||
        pack->source_reader->config_place == PT_CONFIG_INFERRED ||
        (family && (pt_has_config_in_header(pack) || !family->runtime)))
        return;
    struct pt_config config;
    if (pt_load_config(pack, &config) && (family || is_described(pack)))
        (family ? pt_check_layer_types : pt_count_layers)(pack, &config);
    pt_config_free(&config);
}

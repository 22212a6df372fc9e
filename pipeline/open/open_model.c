#include "pipeline/open/open_model.h"

#include "formats/files/sides.h"

bool pt_open_model(struct pt_open_model *opened, const struct pt_pack *pack)
{
    *opened = (struct pt_open_model){.arena.findings = pack->findings};
    return pack->family_rules && pack->family && pt_load_settings(pack, &opened->settings, &opened->arena) &&
           pt_model_recall(&opened->model, pack, &opened->settings, pt_has_config_in_header(pack));
}

void pt_close_model(struct pt_open_model *opened)
{
    pt_settings_free(&opened->settings);
    pt_arena_free(&opened->arena);
}

#include "pipeline/open/open_model.h"

#include "formats/files/sides.h"

bool pt_open_model(struct pt_open_model *opened, const struct pt_pack *pack)
{
    *opened = (struct pt_open_model){0};
    return pack->family_rules && pack->family && pt_load_config(pack, &opened->config) &&
           pt_model_recall(&opened->model, pack, &opened->config);
}

void pt_close_model(struct pt_open_model *opened)
{
    pt_config_free(&opened->config);
}

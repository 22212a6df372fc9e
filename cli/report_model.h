/* What `measure` derives from a model's geometry. */
#ifndef PT_CLI_REPORT_MODEL_H
#define PT_CLI_REPORT_MODEL_H

#include "base/json_writer.h"
#include "geometry/model.h"

/* `context` is the tokens to give the cache's size for, or 0. */
void pt_print_model(const struct pt_model *model, uint64_t context);
void pt_write_model(const struct pt_model *model, uint64_t context, struct pt_json_writer *json);

#endif

/* Safetensors' rows in the tables of formats, and the steps of its writer. */
#ifndef PT_FORMATS_SAFETENSORS_SAFETENSORS_H
#define PT_FORMATS_SAFETENSORS_SAFETENSORS_H

#include "formats/model/plan.h"
#include "geometry/config.h"
#include "geometry/pack.h"

extern const struct pt_format pt_safetensors_format;
extern const struct pt_writer pt_safetensors_writer;

/* files.c */

/* For targets that have their types. */
bool pt_lay_out_safetensors(struct pt_plan *plan);

/* Starts a header with room for its length. */
struct pt_json_writer pt_begin_safetensors_header(struct pt_findings *findings);
/* Ends it, and adds its file for the targets [first, end), whose offsets count from the start of their data.
 */
bool pt_add_safetensors_file(struct pt_plan *plan, const char *name, struct pt_json_writer *header,
                             struct pt_target *first, const struct pt_target *end);

/* side_files.c */

/* Adds the source's companions that `is_carried` names, but for config.json. */
bool pt_plan_side_files(struct pt_plan *plan,
                        bool (*is_carried)(const struct pt_plan *plan, const char *name));

#endif

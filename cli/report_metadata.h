/* `measure --metadata`, from what pt_list_metadata() gives. */
#ifndef PT_CLI_REPORT_METADATA_H
#define PT_CLI_REPORT_METADATA_H

#include "base/json.h"
#include "base/json_writer.h"

void pt_print_metadata(const cJSON *metadata, struct pt_findings *findings);
void pt_write_metadata(const cJSON *metadata, struct pt_json_writer *json);

#endif

/* What an export's report says of an adapter. Both do nothing if it has none. */
#ifndef PT_CLI_REPORT_ADAPTER_H
#define PT_CLI_REPORT_ADAPTER_H

#include "base/json_writer.h"
#include "pipeline/export/adapters.h"

void pt_print_adapter(const struct pt_adapting *adapting);
void pt_write_adapter_json(const struct pt_adapting *adapting, struct pt_json_writer *json);

#endif

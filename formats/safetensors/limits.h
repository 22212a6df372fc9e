/* Reading a header keeps some hundred bytes for each tensor, so a limit near the end of large headers would
 * be met only after gigabytes. Such headers are scanned for their limits first. */
#ifndef PT_FORMATS_SAFETENSORS_LIMITS_H
#define PT_FORMATS_SAFETENSORS_LIMITS_H

#include "formats/checkpoint/index.h"

/* False if the files pass a limit, or the machine failed. Their other faults are left to the reader. */
bool pt_safetensors_check_limits(const struct pt_folder *folder, const pt_name_list *names,
                                 struct pt_findings *findings);

#endif

/* The two files that llama-imatrix writes: GGUF, and the older .dat. See docs/formats/imatrix.md. */
#ifndef PT_FORMATS_GGUF_IMATRIX_FILE_H
#define PT_FORMATS_GGUF_IMATRIX_FILE_H

#include "formats/model/imatrix.h"

/* Tells the format by content, and checks every value. `findings` must outlive the imatrix. Free it in either
 * case. */
bool pt_open_imatrix(struct pt_imatrix *imatrix, const char *path, struct pt_findings *findings);

#endif

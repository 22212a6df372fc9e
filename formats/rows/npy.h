/* NumPy's .npy format, version 1.0, for float32. */
#ifndef PT_FORMATS_ROWS_NPY_H
#define PT_FORMATS_ROWS_NPY_H

#include "geometry/tensor.h"

/* Appends the header, which the row-major values follow. */
void pt_npy_header(struct pt_shape shape, struct pt_text *text);

#endif

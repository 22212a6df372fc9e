#include "formats/rows/npy.h"

#include <inttypes.h>

#include "base/bytes.h"

enum { PREAMBLE_BYTES = 10, DATA_ALIGNMENT = 64 };

void pt_npy_header(struct pt_shape shape, struct pt_text *text)
{
    /* The magic, the version, and a u16 for the length of the rest. */
    size_t start = text->size;
    pt_text_append(text, "\x93NUMPY\x01\0\0", PREAMBLE_BYTES);
    pt_text_add(text, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (unsigned axis = 0; axis < shape.rank; axis++)
        pt_text_format(text, "%s%" PRIu64, axis ? ", " : "", shape.dims[axis]);
    pt_text_add(text, shape.rank == 1 ? ",), }" : "), }");
    size_t used = text->size - start + 1;
    size_t size = pt_round_up(used, DATA_ALIGNMENT);
    pt_text_format(text, "%*s\n", (int)(size - used), "");
    if (!text->failed)
        pt_store_le((uint8_t *)text->data + start + PREAMBLE_BYTES - 2, 2, size - PREAMBLE_BYTES);
}

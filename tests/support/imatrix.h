/* Writes importance matrices in both of llama-imatrix's formats. It shares no code with formats/. */
#ifndef PT_TESTS_SUPPORT_IMATRIX_H
#define PT_TESTS_SUPPORT_IMATRIX_H

#include "tests/support/files.h"
#include "tests/support/gguf.h"

/* An imatrix is a model whose F32 tensors, of shape [matrices, columns], hold the mean squares. A row of
 * zeros is an expert that no token reached. */

/* With means that are random multiples of 1/64, from 1/64 to 4. Gives them. */
float *add_imatrix_entry(struct model *means, const char *name, uint64_t matrices, uint64_t columns);
/* An entry for each matrix of a layer. */
struct model imatrix_of(const struct gguf *model);

/* Both name the dataset "wiki.txt" and 6 chunks. */
struct gguf imatrix_as_gguf(const struct model *means);
struct bytes imatrix_as_dat(const struct model *means);

#endif

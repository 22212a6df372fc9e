/* EXL3's known answers: the few in vectors/, and the whole set in ../shared, which is laid out alike. */
#ifndef PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_VECTORS_H
#define PT_TESTS_FORMATS_SAFETENSORS_QUANTISED_VECTORS_H

#include "tests/support/command.h"
#include "tests/support/digest.h"
#include "tests/support/model.h"

enum { OWN_CASES = 4, SHARED_CASES = 33 };

struct vectors {
    const char *folder;
    const cJSON *manifest;
};

struct vectors *own_vectors(void);
/* Skips the test if they are not there. */
struct vectors *shared_vectors(void);

struct model read_safetensors(const char *path);
/* NULL if the model has none of that name. */
const struct tensor *tensor_if_any(const struct model *model, const char *name);

/* In hexadecimal. */
const char *sha256_of_floats(const float *values, size_t count);

/* Upstream rounds to F16 four times, so its export is within an RMS of 1e-3 and a peak of 2e-3. */
void expect_near_upstream(const float *values, const struct tensor *upstream);
/* With the unquantised weights of the first few columns. */
double cosine_with(const float *values, uint64_t columns, const struct tensor *original);

#endif

/* Small sound models of every kind, for the fault tests and as the fuzzers' seeds. */
#ifndef PT_TESTS_FAULTS_SAMPLES_H
#define PT_TESTS_FAULTS_SAMPLES_H

#include "tests/formats/npu/builder/builder.h"
#include "tests/support/families.h"

/* One layer. NULL ends the list. */
extern const char *const sample_families[];
struct model family_sample(const char *family);

enum { QUANTISED_SAMPLES = 16 };
/* One module in one convention. Its matrix grows with `scale`, which starts at 1. */
struct model quantised_sample(unsigned number, uint64_t scale);

enum { NPU_SAMPLES = 5 };
struct npu_spec npu_sample(unsigned number);

enum { TOKENIZER_SAMPLES = 6, SAMPLE_TOKENS = 14 };
/* Adds a tokenizer's files to a folder. */
void write_tokenizer_sample(const char *folder, unsigned number);

#endif

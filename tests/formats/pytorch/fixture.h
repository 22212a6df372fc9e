/* What the tests of the PyTorch reader share. tests/interop/test_pytorch.py reads the files that torch itself
 * writes. */
#ifndef PT_TESTS_FORMATS_PYTORCH_FIXTURE_H
#define PT_TESTS_FORMATS_PYTORCH_FIXTURE_H

#include "tests/support/command.h"
#include "tests/support/packs.h"
#include "tests/support/pytorch.h"
#include "tests/support/safetensors.h"

#define WEIGHTS "p/pytorch_model.bin"
#define LITERAL(bytes) bytes, sizeof(bytes) - 1

struct model small_model(void);
/* As a zip. */
void write_model(const char *path, struct model model);
/* The content id of the same model, which it writes to "twin". */
const char *id_as_safetensors(struct model model);
/* The offset of the first such bytes, which must be there. */
size_t find_in_file(const char *path, const void *bytes, size_t size);
/* No error or warning but of `code`, and one with those words. "" expects none. */
void expect_only(struct outcome *outcome, const char *code, const char *words);

#endif

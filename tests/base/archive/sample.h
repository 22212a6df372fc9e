/* The pack that the archive tests share. */
#ifndef PT_TESTS_BASE_ARCHIVE_SAMPLE_H
#define PT_TESTS_BASE_ARCHIVE_SAMPLE_H

#include "tests/base/archive/builder.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

/* Writes the folder "p": a README.md, then a model.safetensors of about `values` float32. */
static inline struct members sample_members(uint64_t values)
{
    struct model model = {0};
    add_tensor(&model, "a", "F32", SHAPE(values));
    add_tensor(&model, "b", "F16", SHAPE(3, 5));
    write_pack("p", &model, 1);
    write_text("p/README.md", "A model.\n");
    struct members members = {0};
    add_folder(&members, "p", "");
    return members;
}

/* The archive is "a". */
static inline struct outcome *verify_archive(enum form form, const struct members *members)
{
    write_file("a", build_archive(form, members));
    return verify("a");
}

#define expect_refusal(outcome, code, ...) expect_finding(expect_codes(outcome, code), code, __VA_ARGS__)

#endif

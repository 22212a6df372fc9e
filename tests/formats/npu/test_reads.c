/* How much of a pack is read, and how often. */
#include "tests/formats/npu/fixture.h"
#include "tests/support/reads.h"

static struct npu_spec deep_npu_pack(void)
{
    struct npu_spec spec = small(NPU_1_9, NPU_NO_NORMS);
    spec.dims.layers = 12;
    return spec;
}

TEST(an_npu_pack_that_bears_its_dimensions_out_is_scanned_in_part)
{
    const struct fixture *fixture = build(deep_npu_pack());
    bytes_read = 0;
    const char *witnesses = witnesses_of(expect_clean(measure("pack")), "stride");
    uint64_t in_part = bytes_read;
    expect_lacks(witnesses, "?");

    name_row("a stray header in the first blocks");
    put_header(fixture, (offset_of(fixture, NPU_DOWN, 1) + 20000) / 4 * 4);
    bytes_read = 0;
    measure("pack");
    expect(bytes_read > in_part + file_size(fixture->fconst) / 2);
}

TEST(the_zeros_that_pad_npu_tiles_are_not_read_again)
{
    build(deep_npu_pack());
    bytes_read = 0;
    uint64_t size = pt_file_map_bytes(&measure("pack")->pack.map);
    uint64_t to_open = bytes_read;
    bytes_read = 0;
    expect_clean(verify("pack"));
    expect(bytes_read - to_open < size + size / 10);
}

RUN(CASE(an_npu_pack_that_bears_its_dimensions_out_is_scanned_in_part),
    CASE(the_zeros_that_pad_npu_tiles_are_not_read_again))

#include "tests/quantised/checks.h"

#include <stdlib.h>

const char *written(const struct model *model, size_t shards)
{
    remove_tree("pack");
    write_pack("pack", model, shards);
    return "pack";
}

struct weights dumped(const char *pack, const char *tensor)
{
    expect_exit(packtool("dump", pack, tensor, "-o", "values.npy", "--force"), 0);
    struct bytes file = read_file("values.npy");
    size_t start = 10 + load_number(file.data + 8, 2);
    struct shape shape = {0};
    for (char *at = strchr((char *)file.data + 10, '(') + 1; *at != ')'; at += strspn(at, ", "))
        shape.dims[shape.rank++] = strtoull(at, &at, 10);
    struct weights weights = new_weights(shape);
    expect_count(file.size - start, 4 * shape_elements(shape));
    memcpy(weights.values, file.data + start, file.size - start);
    return weights;
}

void check_weights(struct place place, struct weights found, struct weights expected)
{
    check_count(place, "the rank", found.shape.rank, expected.shape.rank);
    for (unsigned axis = 0; axis < found.shape.rank; axis++)
        check_count(place, text("axis %u", axis), found.shape.dims[axis], expected.shape.dims[axis]);
    uint64_t count = shape_elements(found.shape), columns = found.shape.dims[found.shape.rank - 1];
    for (uint64_t i = 0; i < count; i++) {
        if (bits_of(found.values[i]) != bits_of(expected.values[i]))
            fail_at(place, "row %" PRIu64 ", column %" PRIu64 " is %a, not %a", i / columns, i % columns,
                    found.values[i], expected.values[i]);
    }
}

void check_decodes(struct place place, const char *tensor, struct weights expected)
{
    const void *mark = scratch_mark();
    check_weights(place, dumped("pack", tensor), expected);
    check_weights(place, dumped("round.pack", tensor), expected);
    scratch_release(mark);
}

struct outcome *check_pack(struct place place, const struct model *model, size_t shards,
                           struct weights expected)
{
    struct outcome *imported = check_codes(place, check_round_trip(place, written(model, shards)), "");
    check_decodes(place, WEIGHT, expected);
    return imported;
}

struct outcome *check_undecoded(struct place place, const struct model *model, const char *codes_tensor)
{
    struct outcome *imported =
        check_codes(place, check_round_trip(place, written(model, 1)), "unknown-convention");
    const char *packs[] = {"pack", "round.pack"};
    for (size_t i = 0; i < COUNT(packs); i++) {
        check_exit(place, packtool("dump", packs[i], codes_tensor), 3);
        if (!same(codes_tensor, WEIGHT) && packtool("dump", packs[i], WEIGHT)->status == 0)
            fail_at(place, "%s gives values for " WEIGHT, packs[i]);
    }
    return imported;
}

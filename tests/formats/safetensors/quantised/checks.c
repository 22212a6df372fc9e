#include "tests/formats/safetensors/quantised/checks.h"

#include <stdlib.h>

const char *written(const struct model *model, size_t shards)
{
    remove_tree("pack");
    write_pack("pack", model, shards);
    return "pack";
}

void retype(struct model *model, const char *name, const char *type)
{
    find_tensor(model, name)->type = find_type(type);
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
    struct outcome *imported = check_codes(place, check_round_trip(place, written(model, shards), NULL), "");
    check_decodes(place, WEIGHT, expected);
    return imported;
}

struct outcome *check_undecoded(struct place place, const struct model *model)
{
    struct outcome *imported =
        check_codes(place, check_round_trip(place, written(model, 1), NULL), "unknown-convention");
    int refusal = pt_pack_find(&imported->pack, WEIGHT) ? PT_STATUS_UNSUPPORTED : PT_STATUS_USAGE;
    check_exit(place, packtool("dump", "pack", WEIGHT), refusal);
    check_exit(place, packtool("dump", "round.pack", WEIGHT), refusal);
    return imported;
}

#include "tests/formats/q4nx/fixture.h"

struct q4nx_pack tiny_q4nx(const char *family, enum q4nx_kind kind)
{
    struct q4nx_options options = q4nx_tiny_options(family, kind);
    return q4nx_build(&options);
}

const char *written(const struct q4nx_pack *pack)
{
    remove_tree("pack");
    q4nx_write("pack", pack);
    return "pack";
}

const char *type_of(const struct outcome *outcome, const char *name)
{
    const struct pt_tensor *tensor = pt_pack_find(&outcome->pack, name);
    return tensor ? pt_tensor_type_name(tensor) : NULL;
}

const char *order_of(const struct outcome *outcome)
{
    const struct pt_fact *fact = pt_ledger_find(&outcome->pack.ledger, "code_order_5120");
    expect(fact);
    return pt_fact_value(fact).text ? pt_fact_value(fact).text : pt_fact_status_name(pt_fact_status(fact));
}

struct outcome *check_q4nx_values(struct place place, struct outcome *outcome, const struct q4nx_pack *pack)
{
    check_count(place, "tensors", outcome->pack.tensors.count, pack->model.count);
    for (size_t i = 0; i < pack->model.count; i++) {
        const char *name = pack->model.tensors[i].name;
        struct q4nx_values expected = q4nx_expected_values(pack, name);
        const struct pt_tensor *tensor = pt_pack_find(&outcome->pack, name);
        check_text(place, tensor && pt_tensor_is_decodable(tensor) ? pt_shape_text(tensor->shape).text : name,
                   pt_shape_text((struct pt_shape){expected.shape.rank, expected.shape.dims}).text);
        check_bytes(place, values_of(outcome, name),
                    copy_bytes(expected.data, expected.count * sizeof(float)));
    }
    return outcome;
}

void expect_kept(const char *name, const char *why)
{
    struct outcome *outcome = expect_round_trip("pack");
    expect_finding(outcome, "unknown-convention", "kept as bytes", why);
    expect_text(type_of(outcome, name), "q4nx chunks");
    remove_tree("round.pack");
    expect_exit(packtool("export", "pack", "--to", "safetensors", "-o", "out"), 3);
}

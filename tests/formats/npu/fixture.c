#include "tests/formats/npu/fixture.h"

#include "tests/formats/npu/builder/floats.h"

struct npu_spec small(enum npu_line line, enum npu_norms norms)
{
    static const char *const families[] = {"qwen2", "qwen3", "hunyuan_v1_dense"};
    struct npu_spec spec = npu_small_spec();
    spec.line = line;
    spec.norms = norms;
    spec.family = families[norms];
    spec.qkv_bias = norms == NPU_NO_NORMS;
    return spec;
}

struct npu_spec bare(struct npu_spec spec)
{
    spec.config = NPU_EMPTY_CONFIG;
    spec.metadata = spec.state = spec.second_copy = false;
    return spec;
}

struct fixture *build(struct npu_spec spec)
{
    remove_tree("pack");
    struct fixture *fixture = scratch_alloc(sizeof *fixture);
    fixture->spec = spec;
    fixture->built = npu_build(&spec, "pack");
    fixture->fconst = text("pack/%s", fixture->built.fconst);
    fixture->metadata = text("pack/%s", fixture->built.metadata);
    fixture->state = text("pack/%s", fixture->built.state);
    fixture->graph = text("pack/%s", fixture->built.graph);
    fixture->graph_data = text("pack/%s", fixture->built.graph_data);
    return fixture;
}

uint64_t offset_of(const struct fixture *fixture, enum npu_role role, uint64_t layer)
{
    return layer * fixture->built.stride + fixture->built.at[role];
}

void put_header(const struct fixture *fixture, uint64_t offset)
{
    uint8_t header[64] = {0};
    pt_store_le(header, 2, npu_bf16((float)fixture->spec.epsilon));
    patch_file(fixture->fconst, offset, header, sizeof header);
}

void put_marker(const struct fixture *fixture, uint64_t offset)
{
    for (uint64_t head = 0; head < fixture->spec.dims.heads; head++)
        patch_file(fixture->fconst, offset + 4 * head, "\x00\x00\x7f\xff", 4);
}

char *decimal(uint64_t value)
{
    return text("%" PRIu64, value);
}

const char *fact_of(const struct outcome *outcome, const char *name)
{
    for (const struct pt_fact *fact = outcome->pack.ledger.first; fact; fact = fact->next) {
        if (!pt_equal(fact->name, name))
            continue;
        struct pt_value value = pt_fact_value(fact);
        if (value.kind == PT_VALUE_NONE)
            return pt_fact_status_name(pt_fact_status(fact));
        return value.kind == PT_VALUE_TEXT ? value.text : decimal(value.count);
    }
    return NULL;
}

const float *floats_of(const struct outcome *outcome, const char *name)
{
    if (!pt_pack_find(&outcome->pack, name))
        fail_at(HERE, "the pack has no %s", name);
    return (const void *)values_of(outcome, name).data;
}

static void check_tensor(struct place place, const struct outcome *outcome, const struct npu_spec *spec,
                         const struct npu_tensor *tensor)
{
    const void *mark = scratch_mark();
    const float *values = floats_of(outcome, tensor->name);
    const uint64_t dims[] = {tensor->rows, tensor->columns};
    bool vector = tensor->role >= NPU_Q_BIAS && tensor->role <= NPU_FINAL_NORM;
    struct pt_shape shape = pt_pack_find(&outcome->pack, tensor->name)->shape;
    if (!pt_shape_equal(shape, (struct pt_shape){vector ? 1 : 2, dims + vector}))
        fail_at(place, "%s has the shape %s", tensor->name, pt_shape_text(shape).text);
    float *expected = scratch_alloc(tensor->columns * sizeof *expected);
    for (uint64_t row = 0; row < tensor->rows; row++, values += tensor->columns) {
        npu_expected_row(spec, tensor, row, expected);
        if (memcmp((const void *)values, (const void *)expected, tensor->columns * sizeof *values) != 0)
            fail_at(place, "row %" PRIu64 " of %s differs; it starts %a, not %a", row, tensor->name, *values,
                    *expected);
    }
    scratch_release(mark);
}

struct outcome *check_weights(struct place place, struct outcome *outcome, const struct npu_spec *spec)
{
    if (!pt_findings_ok(&outcome->findings))
        check_codes(place, outcome, "");
    uint64_t count = 0;
    for (enum npu_role role = 0; role < NPU_ROLE_COUNT; role++) {
        uint64_t layers = !npu_has_role(spec, role) ? 0 : role < NPU_FINAL_NORM ? spec->dims.layers : 1;
        for (uint64_t layer = 0; layer < layers; layer++, count++) {
            struct npu_tensor tensor = npu_tensor(spec, role, layer);
            check_tensor(place, outcome, spec, &tensor);
        }
    }
    check_count(place, "the tensors", outcome->pack.tensors.count, count);
    return outcome;
}

struct outcome *check_restores(struct place place, const char *allow)
{
    remove_tree("out.pack");
    remove_tree("restored");
    struct outcome *imported =
        run_job((struct job){IMPORT, .path = "pack", .output = "out.pack", .run.compare_all = true,
                             .run.threads = 2, .allow = allow});
    check_content_id(place, imported);
    check_count(place, "the values compared", imported->proof.values_compared, imported->proof.values_total);
    check_codes(place, restore("out.pack", "restored"), codes_of(imported));
    for (size_t i = 0; i < imported->pack.map.files.count; i++) {
        const char *name = imported->pack.map.files.items[i].name;
        check_same_files(place, text("restored/%s", name), text("pack/%s", name));
    }
    return imported;
}

struct outcome *check_imports(struct place place, const struct fixture *fixture)
{
    struct outcome *imported = check_codes(place, check_restores(place, NULL), "");
    check_weights(place, imported, &fixture->spec);
    struct outcome *container =
        check_weights(place, check_codes(place, verify("out.pack"), ""), &fixture->spec);
    check_text(place, content_id(container), content_id(imported));
    return imported;
}

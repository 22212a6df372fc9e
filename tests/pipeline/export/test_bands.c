/* A writer of tiles gets whole bands of canonical rows, however the source stores them. */
#include "formats/formats.h"
#include "pipeline/export/export.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/pipeline/export/exports.h"

enum { BAND_ROWS = 24 };

static const char *tensor_name;

/* One matrix as float32, in a file of its own. */
static bool plan_matrix(struct pt_plan *plan)
{
    const struct pt_weight *weight = pt_list_weights(&plan->weights, plan->pack, PT_WEIGHTS_AS_NAMED)
                                         ? pt_weight_named(&plan->weights, tensor_name)
                                         : NULL;
    struct pt_target *target = weight ? pt_plan_add_weight(plan, weight) : NULL;
    struct pt_planned_file *file = pt_plan_add_file(plan, "out.tiles", &(struct pt_text){0});
    if (!target || !file)
        return false;
    target->type = PT_F32;
    target->band_rows = BAND_ROWS;
    file->size = target->bytes = target->elements * sizeof(float);
    return true;
}

/* A band lies by columns. */
static bool write_by_columns(const struct pt_plan *plan, const struct pt_target *target, uint64_t first_row,
                             uint64_t rows, const float *values, const struct pt_sink *sink, float *error)
{
    uint64_t columns = pt_target_columns(target);
    float *band = pt_alloc(plan->pack->findings, rows * columns, sizeof *band);
    for (uint64_t i = 0; band && i < rows * columns; i++)
        band[i % columns * rows + i / columns] = values[i];
    *error = 0;
    bool ok = band && pt_sink_write(sink, first_row * columns * sizeof *band, band,
                                    rows * columns * sizeof *band, plan->pack->findings);
    free(band);
    return ok;
}

static void expect_tiles(const char *path, const char *name)
{
    const struct pt_writer writer = {pt_format_named("gguf"), .extension = ".tiles", .plan = plan_matrix,
                                     .write_band = write_by_columns};
    struct outcome *source = measure(path);
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, pt_cpu_best_level());
    struct pt_run run = {.threads = 3, .decoders = &decoders};
    struct pt_plan plan;
    tensor_name = name;
    bool ok = pt_plan_export(&plan, &source->pack, &run,
                             (struct pt_export_options){&writer, .path = "out.tiles", .force = true}) &&
              pt_write_export(&plan, &source->proof);
    pt_plan_free(&plan);
    expect(ok);

    struct bytes values = values_of(source, name);
    const uint64_t *dims = pt_pack_find(&source->pack, name)->shape.dims;
    struct bytes expected = {0};
    for (uint64_t top = 0; top < dims[0]; top += BAND_ROWS) {
        for (uint64_t column = 0; column < dims[1]; column++) {
            for (uint64_t row = top; row < PT_MIN(dims[0], top + BAND_ROWS); row++)
                add_bytes(&expected, values.data + sizeof(float) * (row * dims[1] + column), sizeof(float));
        }
    }
    expect_bytes(read_file("out.tiles"), expected);
}

TEST(from_slabs_that_end_within_rows)
{
    struct model model = {0};
    add_tensor(&model, "w", "F32", SHAPE(701, 409));
    write_pack("pack", &model, 1);
    expect_tiles("pack", "w");
}

TEST(from_tiles_of_another_size)
{
    struct model model = {0};
    add_trellis(&model, "m", (struct trellis){256, 384, .rate = 32});
    set_config(&model, "quantization_config", EXL3_CONFIG);
    write_pack("pack", &model, 1);
    expect_tiles("pack", "m.weight");
}

RUN(CASE(from_slabs_that_end_within_rows), CASE(from_tiles_of_another_size))

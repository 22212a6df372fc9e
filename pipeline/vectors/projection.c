#include "pipeline/vectors/projection.h"

#include "formats/layouts/transpose.h"

enum {
    TILE = 1 << 19,
    STRIP = 8, /* outputs that a thread takes at once; their weights stay in its cache for all positions */
};

static uint64_t row_length(const struct pt_projection *projection)
{
    return projection->input_major ? projection->outputs : projection->inputs;
}

bool pt_projection_prepare(struct pt_vector_job *job, struct pt_projection *projection)
{
    uint64_t length = row_length(projection);
    uint64_t rows = projection->input_major ? projection->inputs : projection->outputs;
    projection->tile_rows = PT_MIN(rows, PT_MAX(TILE / length, 1));
    projection->narrow = pt_buffer(job, projection->tile_rows, length, sizeof(float));
    projection->tile =
        projection->narrow ? pt_buffer(job, projection->tile_rows, length, sizeof(double)) : NULL;
    if (projection->tile && projection->input_major)
        projection->turned = pt_buffer(job, projection->tile_rows, length, sizeof(double));
    return (projection->input_major ? projection->turned : projection->tile) != NULL;
}

/* Each output's sums are made by one thread, in one order, so the thread count changes no bit. */
struct product {
    const double *weights; /* [outputs][terms] */
    uint64_t outputs, terms;
    const double *x;
    struct pt_dot *dots;
    uint64_t positions, x_stride, dot_stride;
    uint64_t next;
};

static bool take_strip(void *context, void *first, uint64_t *bytes)
{
    struct product *product = context;
    *(uint64_t *)first = product->next;
    *bytes = 0;
    product->next += STRIP;
    return *(uint64_t *)first < product->outputs;
}

static bool multiply(void *context, void *scratch)
{
    const struct product *product = context;
    uint64_t first = *(uint64_t *)scratch;
    for (uint64_t position = 0; position < product->positions; position++) {
        for (uint64_t output = first; output < PT_MIN(first + STRIP, product->outputs); output++)
            pt_dot_add(&product->dots[position * product->dot_stride + output],
                       product->weights + output * product->terms, product->x + position * product->x_stride,
                       product->terms);
    }
    return true;
}

bool pt_project(struct pt_vector_job *job, struct pt_projection *projection, const double *x,
                uint64_t positions, uint64_t first, uint64_t count, struct pt_dot *dots)
{
    memset(dots, 0, positions * count * sizeof *dots);
    struct pt_value_reader reader = pt_value_reader(job->pack, projection->tensor, job->run->decoders);
    uint64_t length = row_length(projection);
    uint64_t end = projection->input_major ? projection->inputs : first + count;
    bool ok = true;
    for (uint64_t row = projection->input_major ? 0 : first; ok && row < end; row += projection->tile_rows) {
        uint64_t rows = PT_MIN(end - row, projection->tile_rows);
        ok = pt_run_progress(job->run, job->done_bytes, job->total_bytes, job->findings) &&
             pt_read_weights(job, &reader, projection->first + row * length, rows * length,
                             projection->narrow, projection->tile);
        if (!ok)
            break;
        for (uint64_t i = 0; i < rows * length && !projection->nonzero; i++)
            projection->nonzero = projection->tile[i] != 0;

        struct product product = {
            .positions = positions, .x_stride = projection->inputs, .dot_stride = count};
        if (projection->input_major)
            pt_transpose((uint8_t *)projection->turned, (const uint8_t *)projection->tile, rows, length,
                         sizeof(double));
        product.weights = projection->input_major ? projection->turned + first * rows : projection->tile;
        product.outputs = projection->input_major ? count : rows;
        product.terms = projection->input_major ? rows : length;
        product.x = projection->input_major ? x + row : x;
        product.dots = projection->input_major ? dots : dots + (row - first);
        /* Four terms take about as long as a byte of a pass. */
        struct pt_jobs strips = {&product, sizeof product.next, rows * length * positions / 4, take_strip,
                                 .run = multiply};
        ok = pt_run_jobs(&(struct pt_run){.threads = job->run->threads}, strips, job->findings);
    }
    pt_value_reader_free(&reader);
    return ok;
}

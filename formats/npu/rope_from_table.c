/* The rope of an NPU pack, from its graph's cos_cache[position][pair] = cos(position * frequency). A
 * correlation would take Llama 3's scaled rope for a plain one, so every sampled entry must fit. */
#include <math.h>

#include "formats/codecs/decoders.h"
#include "formats/files/sides.h"
#include "formats/model/config.h"
#include "formats/model/llama3_rope.h"
#include "formats/npu/npu.h"

enum { SAMPLES = 24, MOST_PAIRS = 256, LEAST_POSITIONS = 16, MOST_POSITIONS = 4096 };

struct table {
    size_t pairs;
    double tolerance;
    uint64_t positions[SAMPLES];
    float cosines[SAMPLES][MOST_PAIRS];
};

static bool read_rows(const struct pt_pack *pack, const char *file_name, const struct pt_initializer *cache,
                      enum pt_type type, struct table *table)
{
    struct pt_decoders decoders;
    pt_decoders_init(&decoders, PT_CPU_PORTABLE);
    uint64_t last = PT_MIN(cache->shape.dims[0], (uint64_t)MOST_POSITIONS) - 1;
    size_t row_bytes = table->pairs * pt_type_info(type)->block_bytes;
    struct pt_file file;
    bool ok = pt_open_side(pack, file_name, &file) && cache->offset <= file.size &&
              (last + 1) * row_bytes <= file.size - cache->offset;
    for (size_t i = 0; ok && i < SAMPLES; i++) {
        uint8_t row[MOST_PAIRS * sizeof(float)];
        table->positions[i] = 1 + (last - 1) * i * i / ((size_t)(SAMPLES - 1) * (SAMPLES - 1));
        ok = pt_file_read(&file, cache->offset + table->positions[i] * row_bytes, row, row_bytes,
                          pack->findings);
        if (ok)
            decoders.decode[type](row, table->cosines[i], table->pairs);
    }
    pt_file_close(&file);
    /* Its own rounding, and that of an angle of up to 4096 in float32. */
    table->tolerance = (type == PT_BF16 ? 0x1p-8 : 0x1p-11) + 0x1p-9;
    return ok;
}

static bool read_table(const struct pt_pack *pack, const struct pt_graph *graph, struct table *table)
{
    struct pt_arena arena = {.findings = pack->findings};
    const struct pt_initializer *cache = pt_graph_find(graph, "cos_cache");
    const char *data = cache ? pt_npu_data_file_name(graph, cache, &arena) : NULL;
    enum pt_type type = PT_F32;
    bool ok = data && pt_has_side(pack, data) && !cache->encoded && pt_npu_float_type(cache, &type) &&
              cache->shape.rank == 2 && cache->shape.dims[0] >= LEAST_POSITIONS &&
              cache->shape.dims[1] == table->pairs && table->pairs <= MOST_PAIRS &&
              read_rows(pack, data, cache, type, table);
    pt_arena_free(&arena);
    return ok;
}

/* A factor of 1 is no scaling. */
static bool fits(const struct table *table, double base, double factor)
{
    for (size_t pair = 0; pair < table->pairs; pair++) {
        double frequency = pt_rope_frequency(base, pair, table->pairs);
        frequency /= pt_llama3_divisor(pt_usual_llama3_rope(factor), frequency);
        for (size_t i = 0; i < SAMPLES; i++) {
            if (!(fabs(cos((double)table->positions[i] * frequency) - table->cosines[i][pair]) <
                  table->tolerance))
                return false;
        }
    }
    return true;
}

/* Of the bases from 100 to 10^9 with two significant digits, each plain and with Llama 3's two scalings,
 * exactly one must fit. A table too short to tell them apart shows nothing. */
static bool find_rope(const struct table *table, bool may_be_llama3, double *base, double *factor)
{
    static const double factors[] = {1, 8, 32};
    unsigned found = 0;
    for (uint64_t unit = 10; unit < 100000000; unit *= 10) {
        for (uint64_t digits = 10; digits < 100; digits++) {
            for (size_t i = 0; i < (may_be_llama3 && digits * unit == 500000 ? PT_COUNT(factors) : 1); i++) {
                if (!fits(table, (double)(digits * unit), factors[i]))
                    continue;
                *base = (double)(digits * unit);
                *factor = factors[i];
                found++;
            }
        }
    }
    return found == 1;
}

bool pt_rebuild_rope_from_table(const struct pt_rebuild *rebuild, const struct pt_graph *graph)
{
    const struct pt_pack *pack = rebuild->pack;
    struct table table = {.pairs = pt_weights_dimension(rebuild->weights, "head_dim") / 2};
    double base = 0;
    double factor = 1;
    if (!read_table(pack, graph, &table))
        return true;
    if (!find_rope(&table, pack->family && pt_equal(pack->family, "llama"), &base, &factor))
        return false;
    pt_rebuild_set(rebuild, "rope_theta", pt_config_real((float)base));
    if (factor != 1)
        pt_llama3_describe(pt_usual_llama3_rope(factor), rebuild->config, pack->findings);
    if (rebuild->to_run)
        pt_report(pack->findings, PT_ASSUMED_SETTING, graph->name, NULL,
                  "no config states rope_theta; it is %.0f%s, which alone fits the graph's table of cosines",
                  base, factor != 1 ? " with Llama 3's scaling" : "");
    return true;
}

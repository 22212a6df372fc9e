#include "formats/rows/tied_head.h"

#include <math.h>

#include "formats/rows/values.h"

enum { SAMPLES = 64, SAMPLE_ELEMENTS = 8 * PT_MAX_BLOCK_ELEMENTS };

/* Real 4-bit heads reach 0.990 or more. Decoding one without its zero points still gives 0.88. */
#define LEAST_CORRELATION 0.98
#define MOST_SCALE_ERROR 0.2

bool pt_correlate_tensors(const struct pt_pack *pack, const struct pt_tensor *x, const struct pt_tensor *y,
                          const struct pt_decoders *decoders, struct pt_correlation *sums)
{
    *sums = (struct pt_correlation){0};
    if (!x || !y || !pt_tensor_is_decodable(x) || !pt_tensor_is_decodable(y) ||
        !pt_shape_equal(x->shape, y->shape) || x->transposed || y->transposed)
        return true;
    struct pt_value_reader readers[2] = {pt_value_reader(pack, x, decoders),
                                         pt_value_reader(pack, y, decoders)};
    readers[0].sparse = readers[1].sparse = true;
    bool ok = true;
    uint64_t stride = pt_round_up(x->elements / SAMPLES + 1, SAMPLE_ELEMENTS);
    for (uint64_t first = 0; ok && first < x->elements; first += stride) {
        float values[2][SAMPLE_ELEMENTS];
        size_t count = PT_MIN(x->elements - first, (uint64_t)SAMPLE_ELEMENTS);
        ok = pt_read_values(&readers[0], first, count, values[0]) &&
             pt_read_values(&readers[1], first, count, values[1]);
        for (size_t i = 0; ok && i < count; i++)
            pt_correlation_add(sums, values[0][i], values[1][i]);
    }
    pt_value_reader_free(&readers[0]);
    pt_value_reader_free(&readers[1]);
    return ok;
}

bool pt_check_tied_head(const struct pt_pack *pack, const struct pt_decoders *decoders, bool *compared,
                        double *correlation)
{
    const struct pt_tensor *head = pack->tied_head ? pt_pack_find(pack, pack->tied_head) : NULL;
    const struct pt_tensor *embedding =
        pack->tied_embedding ? pt_pack_find(pack, pack->tied_embedding) : NULL;
    struct pt_correlation sums = pack->tie;
    if (sums.count == 0 && !pt_correlate_tensors(pack, embedding, head, decoders, &sums))
        return false;
    *correlation = pt_correlation_r(&sums);
    *compared = head && embedding && isfinite(*correlation);
    double scale = pt_correlation_slope(&sums);
    if (*compared && *correlation < LEAST_CORRELATION)
        pt_report(
            pack->findings, PT_TIED_HEAD_DIFFERS, pt_pack_file_of(pack, head), head->name,
            "is tied to %s by the config, but their correlation is %.4f, where %.2f or more is expected",
            embedding->name, *correlation, LEAST_CORRELATION);
    else if (*compared && fabs(scale - 1) > MOST_SCALE_ERROR)
        pt_report(pack->findings, PT_TIED_HEAD_DIFFERS, pt_pack_file_of(pack, head), head->name,
                  "is tied to %s by the config, but is %.3g times as large", embedding->name, scale);
    return true;
}

#include "formats/stream/tied_head.h"

#include <math.h>

#include "formats/stream/values.h"

enum { SAMPLES = 64, SAMPLE_ELEMENTS = 8 * PT_MAX_BLOCK_ELEMENTS };

/* Real 4-bit heads reach 0.990 or more. Decoding one without its zero points still gives 0.88. */
#define LEAST_CORRELATION 0.98

struct moments {
    double count, x, y, xx, yy, xy;
};

static void add_pairs(struct moments *sums, const float *xs, const float *ys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double x = xs[i];
        double y = ys[i];
        if (!isfinite(x) || !isfinite(y))
            continue;
        sums->count++;
        sums->x += x;
        sums->y += y;
        sums->xx += x * x;
        sums->yy += y * y;
        sums->xy += x * y;
    }
}

static bool sample(struct pt_value_reader readers[2], struct moments *sums)
{
    uint64_t elements = readers[0].tensor->elements;
    uint64_t stride = pt_round_up(elements / SAMPLES + 1, SAMPLE_ELEMENTS);
    for (uint64_t first = 0; first < elements; first += stride) {
        float values[2][SAMPLE_ELEMENTS];
        size_t count = PT_MIN(elements - first, (uint64_t)SAMPLE_ELEMENTS);
        if (!pt_read_stored_values(&readers[0], first, count, values[0]) ||
            !pt_read_stored_values(&readers[1], first, count, values[1]))
            return false;
        add_pairs(sums, values[0], values[1], count);
    }
    return true;
}

bool pt_check_tied_head(const struct pt_pack *pack, const struct pt_decoders *decoders, bool *compared,
                        double *correlation)
{
    const struct pt_tensor *head = pack->tied_head ? pt_pack_find(pack, pack->tied_head) : NULL;
    const struct pt_tensor *embedding =
        pack->tied_embedding ? pt_pack_find(pack, pack->tied_embedding) : NULL;
    if (!head || !embedding || !pt_tensor_is_decodable(head) || !pt_tensor_is_decodable(embedding) ||
        !pt_shape_equal(head->shape, embedding->shape) || head->transposed != embedding->transposed)
        return true;

    struct pt_value_reader readers[2] = {pt_value_reader(pack, head, decoders),
                                         pt_value_reader(pack, embedding, decoders)};
    struct moments sums = {0};
    bool ok = sample(readers, &sums);
    pt_value_reader_free(&readers[0]);
    pt_value_reader_free(&readers[1]);

    double spread = (sums.count * sums.xx - sums.x * sums.x) * (sums.count * sums.yy - sums.y * sums.y);
    if (!ok || !(spread > 0))
        return ok; /* a constant matrix correlates with nothing */
    *compared = true;
    *correlation = (sums.count * sums.xy - sums.x * sums.y) / sqrt(spread);
    if (*correlation < LEAST_CORRELATION)
        pt_report(
            pack->findings, PT_TIED_HEAD_DIFFERS, pt_pack_file_of(pack, head), head->name,
            "is tied to %s by the config, but their correlation is %.4f, where %.2f or more is expected",
            embedding->name, *correlation, LEAST_CORRELATION);
    return true;
}

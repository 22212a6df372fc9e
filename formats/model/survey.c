#include "formats/model/survey.h"

#include <float.h>
#include <math.h>

enum { CHUNK = 4096 };

struct surveyor {
    const struct pt_plan *plan;
    bool by_carrying;
    const struct pt_survey *asked;
    struct pt_survey *found;
    pthread_mutex_t lock;
};

float pt_narrowing_error(const struct pt_piece *piece, uint64_t first, size_t count, const float *values)
{
    double largest = 0;
    for (size_t i = 0; piece->tensor->type == PT_F64 && i < count; i++) {
        double wide = 0;
        memcpy(&wide, piece->planes[0].bytes + (first + i) * sizeof wide, sizeof wide);
        double error = fabs(wide - values[i]);
        largest = error > largest ? error : largest; /* fmax() here crashes gcc 12 for Arm */
    }
    return largest == 0 ? 0 : largest > FLT_MAX ? INFINITY : fmaxf((float)largest, FLT_TRUE_MIN);
}

static float largest_scale(const struct pt_piece *piece, unsigned plane, const struct pt_decoders *decoders)
{
    float largest = 0;
    for (uint64_t at = 0; at < piece->planes[plane].size; at += 2 * (uint64_t)PT_TRELLIS_SIDE) {
        float scales[PT_TRELLIS_SIDE];
        decoders->decode[PT_F16](piece->planes[plane].bytes + at, scales, PT_TRELLIS_SIDE);
        for (size_t i = 0; i < PT_TRELLIS_SIDE; i++)
            largest = fmaxf(largest, fabsf(scales[i]));
    }
    return largest;
}

/* A trellis is slow to decode, and its values are never short. They are below 4 before the two Hadamard
 * passes, each of which multiplies the largest by at most the root of 128. */
static bool trellis_surely_fits(const struct pt_piece *piece, const struct pt_decoders *decoders)
{
    float bound = 4 * PT_TRELLIS_SIDE * largest_scale(piece, PT_PLANE_SCALES, decoders) *
                  largest_scale(piece, PT_PLANE_OUTPUT_SCALES, decoders);
    return ldexpf(bound, piece->tensor->trellis.shift) < 65504;
}

static void try_types(const struct pt_encoders *encoders, const float *values, size_t count, pt_types asked,
                      struct pt_survey *survey)
{
    static const enum pt_type types[] = {PT_F16, PT_BF16, PT_Q8_0};
    uint8_t encoded[PT_TRELLIS_BLOCK * sizeof(uint16_t)];
    for (size_t i = 0; i < PT_COUNT(types); i++) {
        enum pt_type type = types[i];
        if (!((type == PT_F16 ? asked : survey->holding) & PT_TYPE_BIT(type)))
            continue;
        float change = encoders->encode[type](values, encoded, count / pt_type_info(type)->block_elements);
        survey->holding &= change > 0 ? ~PT_TYPE_BIT(type) : ~(pt_types)0;
        survey->overflows_f16 |= type == PT_F16 && isinf(change);
    }
}

static struct pt_survey survey_values(const struct pt_plan *plan, const struct pt_piece *piece,
                                      pt_types asked)
{
    const struct pt_tensor *tensor = piece->tensor;
    bool is_trellis = tensor->codec == PT_CODEC_TRELLIS;
    struct pt_survey survey = {.holding = is_trellis ? 0 : asked};
    if (is_trellis && trellis_surely_fits(piece, plan->run->decoders))
        return survey;
    float values[PT_TRELLIS_BLOCK];
    size_t chunk = is_trellis ? PT_TRELLIS_BLOCK : CHUNK;
    for (uint64_t at = 0; at < piece->count; at += chunk) {
        size_t count = PT_MIN(piece->count - at, chunk);
        pt_piece_decode(piece, plan->run->decoders, at, count, values);
        for (size_t i = 0; (is_trellis || tensor->plus_one) && i < count; i++)
            values[i] = is_trellis ? ldexpf(values[i], tensor->trellis.shift) : values[i] - 1;
        if (pt_narrowing_error(piece, at, count, values) > 0)
            survey.holding = 0;
        try_types(&plan->encoders, values, count, asked, &survey);
    }
    return survey;
}

static size_t survey_index(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    return pt_pack_index_of(pack, tensor) - tensor->slice;
}

static bool visit(void *context, const struct pt_slab *slab)
{
    struct surveyor *surveyor = context;
    const struct pt_plan *plan = surveyor->plan;
    if (!pt_slab_load(slab, plan->pack))
        return false;
    for (const struct pt_piece *piece = slab->pieces; piece < slab->pieces + slab->segment->tensor_count;
         piece++) {
        size_t index = survey_index(plan->pack, piece->tensor);
        pt_types asked = surveyor->asked[index].holding;
        if (!asked)
            continue;
        struct pt_survey seen = {0};
        if (surveyor->by_carrying)
            seen.holding = pt_carry_survey(piece, plan->run->decoders, &seen.small_scales);
        else
            seen = survey_values(plan, piece, asked);
        pthread_mutex_lock(&surveyor->lock);
        surveyor->found[index].holding &= seen.holding;
        surveyor->found[index].small_scales |= seen.small_scales;
        surveyor->found[index].overflows_f16 |= seen.overflows_f16;
        pthread_mutex_unlock(&surveyor->lock);
    }
    return true;
}

bool pt_survey_weights(const struct pt_plan *plan, bool by_carrying, struct pt_survey *surveys)
{
    const struct pt_pack *pack = plan->pack;
    struct pt_survey *asked = pt_alloc(pack->findings, pack->tensors.count, sizeof *asked);
    struct pt_segment *segments =
        asked ? pt_alloc(pack->findings, pack->map.segments.count, sizeof *segments) : NULL;
    size_t count = 0;
    for (size_t i = 0; segments && i < pack->map.segments.count; i++) {
        const struct pt_segment *segment = &pack->map.segments.items[i];
        pt_types any = 0;
        for (size_t at = segment->first_tensor; at < segment->first_tensor + segment->tensor_count; at++) {
            asked[at] = surveys[at];
            any |= surveys[survey_index(pack, &pack->tensors.items[at])].holding;
        }
        if (any)
            segments[count++] = *segment;
    }
    struct surveyor surveyor = {plan, by_carrying, asked, surveys, PTHREAD_MUTEX_INITIALIZER};
    bool ok = segments && pt_walk(pack, segments, count, plan->run, visit, &surveyor);
    free(segments);
    free(asked);
    return ok;
}

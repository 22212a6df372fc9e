#include "formats/model/type_survey.h"

#include <math.h>

enum { CHUNK = 4096, LARGEST_F16 = 65504 };

struct surveyor {
    const struct pt_plan *plan;
    bool by_carrying;
    const struct pt_type_survey *asked;
    struct pt_type_survey *found;
    pthread_mutex_t lock;
};

static void try_types(const struct pt_encoders *encoders, const float *values, size_t count, pt_types asked,
                      struct pt_type_survey *survey)
{
    static const enum pt_type types[] = {PT_F16, PT_BF16, PT_Q8_0};
    uint8_t encoded[PT_TILE_VALUES * sizeof(uint16_t)];
    for (size_t i = 0; i < PT_COUNT(types); i++) {
        enum pt_type type = types[i];
        if (!((type == PT_F16 ? asked : survey->holding) & PT_TYPE_BIT(type)))
            continue;
        float change = encoders->encode[type](values, encoded, count / pt_type_info(type)->block_elements);
        survey->holding &= change > 0 ? ~PT_TYPE_BIT(type) : ~(pt_types)0;
        survey->overflows_f16 |= type == PT_F16 && isinf(change);
    }
}

static struct pt_type_survey survey_values(const struct pt_plan *plan, const struct pt_piece *piece,
                                           pt_types asked)
{
    const struct pt_value_codec *codec = pt_value_codec(piece->tensor);
    struct pt_type_survey survey = {.holding = codec->bound ? 0 : asked};
    if (codec->bound && codec->bound(piece, plan->run->decoders) < LARGEST_F16)
        return survey;
    float values[PT_TILE_VALUES];
    size_t chunk = pt_decode_grain(piece->tensor, CHUNK);
    for (uint64_t at = 0; at < piece->count; at += chunk) {
        size_t count = PT_MIN(piece->count - at, chunk);
        if (pt_piece_values(piece, plan->run->decoders, at, count, false, values) > 0)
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
        struct pt_type_survey seen = {0};
        if (surveyor->by_carrying)
            seen.holding = pt_carry_survey(piece, plan->run->decoders, asked, &seen.rounds_scales);
        else
            seen = survey_values(plan, piece, asked);
        pthread_mutex_lock(&surveyor->lock);
        surveyor->found[index].holding &= seen.holding;
        surveyor->found[index].rounds_scales |= seen.rounds_scales;
        surveyor->found[index].overflows_f16 |= seen.overflows_f16;
        pthread_mutex_unlock(&surveyor->lock);
    }
    return true;
}

static bool survey_each(const struct pt_plan *plan, bool by_carrying, struct pt_type_survey *surveys)
{
    const struct pt_pack *pack = plan->pack;
    struct pt_type_survey *asked = pt_alloc(pack->findings, pack->tensors.count, sizeof *asked);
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
    bool ok = segments && pt_walk(pack, plan->run,
                                  (struct pt_walk){segments, count, visit, &surveyor, .loads_slabs = true,
                                                   .samples = plan->may_guess});
    free(segments);
    free(asked);
    return ok;
}

/* The first tensor of each stored type answers for the others that were asked the same. */
static bool survey_kinds(const struct pt_plan *plan, struct pt_type_survey *surveys)
{
    enum { MOST_KINDS = 64 };
    const struct pt_pack *pack = plan->pack;
    size_t kinds[MOST_KINDS];
    size_t kind_count = 0;
    size_t *answering = pt_alloc(pack->findings, pack->tensors.count, sizeof *answering);
    if (!answering)
        return false;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        answering[i] = i;
        for (size_t kind = 0; surveys[i].holding && kind < kind_count; kind++) {
            if (surveys[kinds[kind]].holding == surveys[i].holding &&
                pt_equal(pt_tensor_type_name(&pack->tensors.items[kinds[kind]]),
                         pt_tensor_type_name(&pack->tensors.items[i]))) {
                answering[i] = kinds[kind];
                surveys[i].holding = 0;
            }
        }
        if (surveys[i].holding && kind_count < MOST_KINDS)
            kinds[kind_count++] = i;
    }
    bool ok = kind_count == 0 || survey_each(plan, true, surveys);
    for (size_t i = 0; i < pack->tensors.count; i++)
        surveys[i] = surveys[answering[i]];
    free(answering);
    return ok;
}

bool pt_survey_weights(const struct pt_plan *plan, bool by_carrying, struct pt_type_survey *surveys)
{
    if (!plan->options.sizes_only)
        return survey_each(plan, by_carrying, surveys);
    /* The other survey only chooses between F16 and BF16, which have one size. */
    return !by_carrying || survey_kinds(plan, surveys);
}

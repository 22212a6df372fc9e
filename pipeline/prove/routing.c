#include "pipeline/prove/routing.h"

#include <inttypes.h>
#include <math.h>

#include "formats/rows/values.h"
#include "geometry/family.h"

struct tally {
    uint64_t experts; /* far below 2^24, so float32 decides the range exactly */
    uint64_t seen, wrong, first_wrong;
    float first_value;
};

static bool count_wrong(void *context, const float *values, size_t count)
{
    struct tally *tally = context;
    for (size_t i = 0; i < count; i++) {
        if (values[i] >= 0 && values[i] < (float)tally->experts && values[i] == floorf(values[i]))
            continue;
        if (tally->wrong++ == 0) {
            tally->first_wrong = tally->seen + i;
            tally->first_value = values[i];
        }
    }
    tally->seen += count;
    return true;
}

void pt_check_routing(const struct pt_pack *pack, const struct pt_run *run, const struct pt_tensor *only)
{
    const struct pt_family *family = pt_applied_family(pack);
    const struct pt_variable *experts =
        pt_family_group(family, PT_FOR_EXPERT_NUMBERS) ? pt_family_variable(family, "num_experts") : NULL;
    const struct pt_run quiet = {.decoders = run->decoders};
    for (size_t i = 0; experts && experts->key_in_config && i < pack->tensors.count; i++) {
        const struct pt_tensor *table = &pack->tensors.items[i];
        if ((only && table != only) || !pt_name_is_for(family, table->name, PT_FOR_EXPERT_NUMBERS) ||
            !pt_tensor_is_decodable(table))
            continue;
        struct tally tally = {.experts = pt_ledger_value(&pack->ledger, experts->key_in_config).count};
        if (pt_stream_values(pack, table, &quiet, count_wrong, &tally) && tally.wrong)
            pt_report(pack->findings, PT_BAD_ROUTING, pt_pack_file_of(pack, table), table->name,
                      "sends token %" PRIu64 " to expert %.9g, but %s is %" PRIu64 "; %" PRIu64
                      " of its %" PRIu64 " values name no expert",
                      tally.first_wrong / pt_tensor_row_length(table), (double)tally.first_value,
                      experts->key_in_config, tally.experts, tally.wrong, table->elements);
    }
}

/* The constants of the n-gram hash that a pack stores, against those that its settings give. */
#include <inttypes.h>

#include "geometry/ngram.h"

struct constants {
    const char *name; /* of the tensor, and of the fact */
    const uint64_t *values;
    uint64_t count;
};

static void add_list(const struct pt_model *model, struct pt_fact *fact, const char *witness,
                     const uint64_t *values, uint64_t count)
{
    struct pt_text text = {.findings = model->pack->findings};
    for (uint64_t i = 0; i < count; i++)
        pt_text_format(&text, "%s%" PRId64, i ? ", " : "[", (int64_t)values[i]);
    pt_witness_text(fact, witness, pt_arena_format(&model->pack->arena, "%s]", pt_text_string(&text)));
    pt_text_free(&text);
}

/* False if the tensor is absent, misshapen or cut, all of which others report. */
static bool read_stored(const struct pt_model *model, const struct pt_tensor *tensor, uint64_t count,
                        uint64_t *values)
{
    const struct pt_pack *pack = model->pack;
    if (!tensor || tensor->shape.rank != 1 || tensor->elements != count)
        return false;
    if (tensor->codec != PT_CODEC_PLAIN || (tensor->type != PT_I64 && tensor->type != PT_U64))
        return pt_fail(pack->findings, PT_WITNESS_CONFLICT, pt_pack_file_of(pack, tensor), tensor->name,
                       "is %s, but the constants of the n-gram hash are I64, and a float cannot hold them",
                       pt_tensor_type_name(tensor));
    const struct pt_segment *segment = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, tensor));
    if (segment->strides)
        return pt_fail(pack->findings, PT_UNSUPPORTED_TYPE, pt_pack_file_of(pack, tensor), tensor->name,
                       "is a strided view, and the constants of the n-gram hash are read only in order");
    const struct pt_range *range = segment->parts;
    const struct pt_file *file = &pack->map.files.items[range->file];
    return range->size == count * sizeof *values && range->offset + range->size <= file->size &&
           pt_file_read(file, range->offset, values, range->size, pack->findings);
}

static void witness_tensor(const struct pt_model *model, uint64_t layer, bool first,
                           struct constants constants)
{
    struct pt_pack *pack = model->pack;
    const char *own = pt_arena_format(&pack->arena, "ple.ple_embedding.%s", constants.name);
    const struct pt_rule *rule = own ? pt_family_rule(model->family, own) : NULL;
    const struct pt_tensor *tensor = rule ? pt_model_tensor(model, (struct pt_place){rule, layer, 0}) : NULL;
    struct pt_fact *fact = pt_add_fact(
        pack, first ? constants.name
                    : pt_arena_format(&pack->arena, "layers.%" PRIu64 ".%s", layer, constants.name));
    uint64_t stored[PT_MAX_NGRAM_HEADS];
    add_list(model, fact, "config", constants.values, constants.count);
    if (!tensor || !read_stored(model, tensor, constants.count, stored))
        return;
    add_list(model, fact, "stored values", stored, constants.count);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, pt_pack_file_of(pack, tensor), pack->findings);
}

static struct pt_fact *witness_key(const struct pt_model *model, const char *key, struct constants constants)
{
    struct pt_fact *fact = pt_add_fact(model->pack, constants.name);
    add_list(model, fact, pt_model_stated(model, key)->string, constants.values, constants.count);
    return fact;
}

/* GGUF states neither the seed nor where the primes start. */
static void witness_gguf(const struct pt_model *model, const struct pt_ngram *stored,
                         const struct constants all[3])
{
    struct pt_findings *findings = model->pack->findings;
    struct pt_ngram again = *stored;
    pt_ngram_set_multipliers(&again, PT_DEFAULT_NGRAM_SEED, 0);
    pt_ngram_set_primes(&again, stored->primes[0], 0);

    struct pt_fact *fact = witness_key(model, "ple.layer_multipliers", all[0]);
    if (memcmp(again.multipliers, stored->multipliers, sizeof again.multipliers) == 0)
        add_list(model, fact, "default seed", again.multipliers, again.size);
    else
        pt_witness_abstain(fact, "default seed",
                           "abstained: the model has another, which GGUF does not state");
    for (uint64_t i = 0; i < stored->size; i++) {
        if (stored->multipliers[i] % 2 == 0)
            (void)pt_model_refuse(model,
                                  "ple.layer_multipliers has %" PRIu64
                                  ", but each is odd; a pass through a float loses the low bits",
                                  stored->multipliers[i]);
    }

    fact = witness_key(model, "ple.head_vocab_sizes", all[1]);
    add_list(model, fact, "consecutive primes", again.primes, again.heads);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, model->config->file, findings);

    for (uint64_t head = 1; head < again.heads; head++)
        again.offsets[head] = again.offsets[head - 1] + stored->primes[head - 1];
    fact = witness_key(model, "ple.head_offsets", all[2]);
    add_list(model, fact, "running sum", again.offsets, again.heads);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, model->config->file, findings);
}

void pt_ngram_witness(const struct pt_model *model)
{
    bool first = true;
    for (uint64_t layer = 0; layer < model->layers; layer++) {
        struct pt_ngram ngram;
        if (!pt_model_ngram(model, layer, &ngram))
            continue;
        const struct constants all[] = {{"layer_multipliers", ngram.multipliers, ngram.size},
                                        {"ngram_heads_vocab_sizes", ngram.primes, ngram.heads},
                                        {"ngram_heads_offsets", ngram.offsets, ngram.heads}};
        if (model->gguf)
            witness_gguf(model, &ngram, all);
        for (size_t i = 0; !model->gguf && i < PT_COUNT(all); i++)
            witness_tensor(model, layer, first, all[i]);
        first = false;
    }
}

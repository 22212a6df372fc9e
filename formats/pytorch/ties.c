/* A state dict has a tied weight under each of its names. transformers saves it under one, and ties the
 * others again as it loads. Only that one is kept here too, so that the two forms have one content id. */
#include "formats/files/sides.h"
#include "formats/pytorch/pytorch.h"

static bool are_one_tensor(const struct pt_pack *pack, const struct pt_tensor *a, const struct pt_tensor *b)
{
    const struct pt_segment *x = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, a));
    const struct pt_segment *y = pt_segment_of_tensor(&pack->map, pt_pack_index_of(pack, b));
    return pt_is_unquantised(a) && pt_is_unquantised(b) && a->type == b->type &&
           pt_shape_equal(a->shape, b->shape) && x->layout == y->layout && !x->strides && !y->strides &&
           x->parts->file == y->parts->file && x->parts->offset == y->parts->offset;
}

static bool drop_alias(struct pt_pack *pack, const char *name, const char *kept_name)
{
    const struct pt_tensor *alias = name ? pt_pack_find(pack, name) : NULL;
    const struct pt_tensor *kept = alias && kept_name ? pt_pack_find(pack, kept_name) : NULL;
    if (!kept || alias == kept || !are_one_tensor(pack, alias, kept))
        return true;
    pt_report(pack->findings, PT_LEFT_OUT, pt_pack_file_of(pack, alias), alias->name,
              "is another name for %s, to which transformers ties it, and is read as that alone", kept->name);
    /* Each tensor of a checkpoint has a segment of its own. */
    struct pt_segment *segments = pack->map.segments.items;
    for (size_t i = pt_pack_index_of(pack, alias); i + 1 < pack->tensors.count; i++) {
        pack->tensors.items[i] = pack->tensors.items[i + 1];
        segments[i] = segments[i + 1];
        segments[i].first_tensor = (uint32_t)i;
    }
    pack->map.segments.count = --pack->tensors.count;
    if (name == pack->tied_head)
        pack->tied_head = pack->tied_embedding = NULL;
    return pt_pack_index(pack);
}

/* In a T5, tie_word_embeddings speaks only of the head. In the others it unties the two stacks too. */
static bool drop_aliases_of_shared(struct pt_pack *pack, bool is_t5)
{
    static const char *const bodies[] = {"", "model.", "transformer.", "led."};
    struct pt_config config;
    bool ok = pt_load_config(pack, &config);
    bool is_tied = ok && !cJSON_IsFalse(pt_config_find(&config, "tie_word_embeddings"));
    pt_config_free(&config);
    struct pt_arena *arena = &pack->arena;
    for (size_t i = 0; ok && (is_tied || is_t5) && i < PT_COUNT(bodies); i++) {
        const char *shared = pt_arena_format(arena, "%sshared.weight", bodies[i]);
        ok = drop_alias(pack, pt_arena_format(arena, "%sencoder.embed_tokens.weight", bodies[i]), shared) &&
             drop_alias(pack, pt_arena_format(arena, "%sdecoder.embed_tokens.weight", bodies[i]), shared) &&
             (!is_tied || drop_alias(pack, "lm_head.weight", shared));
    }
    return ok;
}

bool pt_drop_tied_names(struct pt_pack *pack)
{
    const char *family = pack->family ? pack->family : "";
    bool is_t5 = pt_is_one_of(family, PT_PATTERNS("t5", "mt5", "umt5", "longt5"));
    if (is_t5 || pt_is_one_of(family, PT_PATTERNS("bart", "mbart", "plbart", "marian", "pegasus", "m2m_100",
                                                  "blenderbot", "led", "switch_transformers")))
        return drop_aliases_of_shared(pack, is_t5);
    return drop_alias(pack, pack->tied_head, pack->tied_embedding);
}

#include "formats/model/footprint.h"

#include <inttypes.h>

#include "formats/model/config.h"

enum { BATCH = 512, CELL_PADDING = 256, TENSOR_ALIGNMENT = 32, F16_BYTES = 2, F32_BYTES = 4 };

static bool is_loaded(const struct pt_plan *plan, const struct pt_target *target)
{
    const struct pt_model *model = &plan->weights.model;
    return !plan->weights.family || !model->drafts || !pt_after_prefix(target->name, "blk.") ||
           pt_split_layer(target->name).layer < model->layers;
}

uint64_t pt_loaded_bytes(const struct pt_plan *plan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->targets.count; i++) {
        if (is_loaded(plan, &plan->targets.items[i]))
            bytes += pt_round_up(plan->targets.items[i].bytes, TENSOR_ALIGNMENT);
    }
    return bytes;
}

static bool add_cells(struct pt_footprint *footprint, uint64_t window, uint64_t ratio, uint64_t values)
{
    if (values == 0)
        return true;
    size_t index = 0;
    while (index < footprint->part_count &&
           (footprint->parts[index].window != window || footprint->parts[index].ratio != ratio))
        index++;
    if (index == PT_MAX_CACHE_PARTS)
        return false;
    if (index == footprint->part_count)
        footprint->parts[footprint->part_count++] = (struct pt_cache_part){window, ratio, 0};
    footprint->parts[index].cell_bytes += (double)values * F16_BYTES;
    return true;
}

static bool add_layer(struct pt_footprint *footprint, const struct pt_model *model, uint64_t number)
{
    struct pt_layer_kind layer = pt_model_layer(model, number);
    struct pt_layer_in_gguf kept = pt_model_layer_in_gguf(model, number, &layer);
    if (!kept.is_known)
        return pt_fail_advised(model->pack->findings, PT_UNKNOWN_FAMILY,
                               "Give its description a layer_kind, as docs/descriptions.md shows.", NULL,
                               NULL, "the %s rules do not say what layer %" PRIu64 " keeps in its cache",
                               model->pack->family, number);
    footprint->state_bytes += (double)layer.state_bytes + (double)kept.extra_values * F32_BYTES;
    if (layer.top_k)
        footprint->scores = PT_MAX(footprint->scores, 1 / (double)PT_MAX(layer.ratio, (uint64_t)1));
    bool has_room = layer.attention == PT_ATTENTION_COMPRESSED
                        ? add_cells(footprint, kept.window, 1, kept.values) &&
                              add_cells(footprint, 0, layer.ratio, kept.values + kept.index_values)
                        : add_cells(footprint, kept.window, 1, kept.values + kept.index_values);
    return has_room || pt_fail(model->pack->findings, PT_UNKNOWN_FAMILY, NULL, NULL,
                               "its layers have more than %d sizes of cache", PT_MAX_CACHE_PARTS);
}

/* A token meets only the chosen experts of a stack, and every matrix of any other. */
static double widest_product(const struct pt_plan *plan)
{
    const struct pt_model *model = &plan->weights.model;
    double chosen = (double)PT_MAX(pt_model_value(model, "num_experts_per_tok"), (uint64_t)1);
    double widest = 0;
    for (size_t at = 0; at < plan->targets.count; at++) {
        const struct pt_target *target = &plan->targets.items[at];
        if (!pt_after_prefix(target->name, "blk.") || !is_loaded(plan, target) || target->shape.rank < 2 ||
            target->elements == 0 || pt_type_info(target->type)->type_class == PT_CLASS_INTEGER)
            continue;
        bool has_experts = strstr(target->name, "_exps.") != NULL;
        uint64_t rows =
            (has_experts ? pt_matrix_elements(target) : target->elements) / pt_target_columns(target);
        widest = PT_MAX(widest, (double)rows * (has_experts ? chosen : 1));
    }
    return widest;
}

static uint64_t own_context(const struct pt_plan *plan)
{
    uint64_t stated = pt_weights_dimension(&plan->weights, "max_position_embeddings");
    double window = pt_ignored_window(&plan->weights);
    return window >= 1 && window < (double)stated ? (uint64_t)window : stated;
}

bool pt_find_footprint(struct pt_footprint *footprint, const struct pt_plan *plan)
{
    const struct pt_pack *pack = plan->pack;
    const struct pt_model *model = &plan->weights.model;
    *footprint = (struct pt_footprint){0};
    if (!plan->weights.family)
        return pt_fail(pack->findings, PT_UNKNOWN_FAMILY, NULL, NULL,
                       "the cache's size follows from a family's rules, and none apply");
    for (uint64_t number = 0; number < model->layers; number++) {
        if (!add_layer(footprint, model, number))
            return false;
    }
    footprint->is_encoder = footprint->part_count == 0 && footprint->state_bytes == 0;
    footprint->width = (double)pt_weights_dimension(&plan->weights, "hidden_size");
    footprint->widest_product = widest_product(plan);
    footprint->logits =
        footprint->is_encoder ? 0 : (double)pt_weights_dimension(&plan->weights, "vocab_size");
    footprint->own_context = own_context(plan);
    return true;
}

/* A window's cache also has room for the batch that is being added to it. */
static double count_cells(const struct pt_cache_part *part, uint64_t context)
{
    uint64_t cells = pt_divide_up(pt_round_up(context, CELL_PADDING), part->ratio);
    if (part->window)
        cells = PT_MIN(cells, part->window + PT_MIN(context, (uint64_t)BATCH));
    return (double)pt_round_up(cells, CELL_PADDING);
}

/* The graph's tensors share one buffer. It holds the attention's masks, some copies of the residual, and the
 * largest of three peaks: an MLP's gate, up and their product; an indexer's scores; the logits of a whole
 * batch. One token's logits have a buffer of their own. The numbers of copies were fitted to measurements. */
static double working_bytes(const struct pt_footprint *footprint, uint64_t context)
{
    enum { LIVE_PRODUCTS = 3, LIVE_SCORES = 2, LIVE_RESIDUALS = 6 };
    double batch = (double)(footprint->is_encoder ? context : PT_MIN(context, (uint64_t)BATCH));
    double masked = footprint->is_encoder ? batch : 0;
    for (size_t i = 0; i < footprint->part_count; i++)
        masked += count_cells(&footprint->parts[i], context);
    double indexing = footprint->widest_product + LIVE_SCORES * footprint->scores * (double)context;
    double peak = PT_MAX(PT_MAX(LIVE_PRODUCTS * footprint->widest_product, indexing), footprint->logits);
    double values = peak + LIVE_RESIDUALS * footprint->width;
    return batch * (F32_BYTES * values + F16_BYTES * masked) + F32_BYTES * footprint->logits;
}

/* The limit is far above any memory, and three such sizes still have a sum. */
static uint64_t as_count(double bytes)
{
    return (uint64_t)PT_MIN(bytes, 0x1p61);
}

struct pt_memory_needs pt_memory_needed(const struct pt_footprint *footprint, uint64_t weights,
                                        uint64_t context)
{
    double cache = footprint->state_bytes;
    for (size_t i = 0; i < footprint->part_count; i++)
        cache += count_cells(&footprint->parts[i], context) * footprint->parts[i].cell_bytes;
    struct pt_memory_needs needs = {weights, as_count(cache), as_count(working_bytes(footprint, context)), 0};
    needs.total = needs.weights + needs.cache + needs.working;
    return needs;
}

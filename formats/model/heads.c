#include "formats/model/heads.h"

#include <inttypes.h>

#include "formats/files/file_names.h"
#include "formats/model/forms.h"

enum { MAX_DENSE_ELEMENTS = 1 << 26 };

bool pt_classifies(const struct pt_weights *weights)
{
    return weights->family && pt_model_value(&weights->model, "classifies");
}

struct pt_weight *pt_weight_of_rule(const struct pt_weights *weights, const char *rule_name)
{
    for (size_t i = 0; i < weights->list.count; i++) {
        struct pt_weight *weight = &weights->list.items[i];
        if (weight->group && pt_group_rule(weight->group, rule_name))
            return weight;
    }
    return NULL;
}

static bool add_weight(struct pt_weights *weights, const struct pt_rule *rule, enum pt_side_of_form side,
                       struct pt_weight weight)
{
    const struct pt_form *form = pt_group_form(rule->group, side);
    struct pt_place place = {.rule = form ? form->rules[0] : rule};
    weight.group = rule->group;
    weight.name =
        pt_arena_string(&weights->arena, pt_place_name(weights->family->trunk.prefixes, place).text);
    return weight.name && pt_shape_copy(&weight.shape, weight.shape, &weights->arena) &&
           pt_shape_elements(weight.shape, &weight.elements) &&
           PT_PUSH(&weights->list, weights->pack->findings, weight);
}

/* A dense layer's file, read as a pack of its own. */
struct dense_file {
    struct pt_weights *weights;
    const char *name;
    struct pt_pack pack;
    enum pt_side_of_form side;
};

/* The weight holds its own values, so `part_count` is 0. Its `parts` only record how it was stored. */
static bool add_dense_tensor(const struct dense_file *file, const char *name, struct pt_shape shape,
                             const char *rule_name)
{
    struct pt_weights *weights = file->weights;
    struct pt_findings *findings = weights->pack->findings;
    const struct pt_tensor *tensor = pt_pack_find(&file->pack, name);
    if (!tensor || !pt_shape_equal(tensor->shape, shape) || !pt_holds_reals(tensor))
        return pt_fail(findings, PT_SHAPE_MISMATCH, file->name, name,
                       "must be there as floats of shape %s, by the layer's config.json",
                       pt_shape_text(shape).text);
    if (tensor->elements > MAX_DENSE_ELEMENTS)
        return pt_fail(findings, PT_LIMIT_EXCEEDED, file->name, name,
                       "has more than %d elements, which is the limit for a dense layer", MAX_DENSE_ELEMENTS);
    const struct pt_rule *rule = pt_family_rule(weights->family, rule_name);
    if (!rule)
        return true; /* a bias that was refused */
    struct pt_tensor stored = {.codec = tensor->codec, .type = tensor->type, .elements = tensor->elements};
    struct pt_placement part = {.source = pt_arena_copy(&weights->arena, &stored, 1, sizeof stored)};
    float *values = pt_arena_alloc(&weights->arena, tensor->elements, sizeof *values);
    struct pt_weight weight = {
        .shape = shape, .parts = pt_arena_copy(&weights->arena, &part, 1, sizeof part), .made = values};
    return values && part.source && weight.parts && pt_read_all_values(&file->pack, tensor, values) &&
           add_weight(weights, rule, file->side, weight);
}

static bool add_dense(struct pt_weights *weights, const struct pt_dense *dense,
                      const struct pt_dense_slot *slot, enum pt_side_of_form side)
{
    const struct pt_pack *pack = weights->pack;
    struct dense_file own = {weights, pt_arena_format(&weights->arena, "%s/model.safetensors", dense->folder),
                             .side = side};
    const char *pickled = pt_arena_format(&weights->arena, "%s/" PT_PICKLED_FILE_NAME, dense->folder);
    if (!own.name || !pickled)
        return false;
    if (!pt_has_side(pack, own.name) && pt_has_side(pack, pickled))
        own.name = pickled;
    if (!pt_has_side(pack, own.name))
        return pt_fail_advised(pack->findings, PT_NOT_EXPORTABLE,
                               "Load the model in sentence-transformers, and save it again.", own.name, NULL,
                               "is missing, and so is a " PT_PICKLED_FILE_NAME " in its place");
    struct pt_file file;
    if (!pt_open_side(pack, own.name, &file))
        return false;
    pt_pack_init(&own.pack, pack->findings);
    own.pack.reader = own.pack.source_reader = pack->reader_by_name(own.name);
    bool ok =
        own.pack.reader->read_lone_file(&own.pack, &file) &&
        add_dense_tensor(&own, "linear.weight", PT_SHAPE(dense->outputs, dense->inputs), slot->rules[0]) &&
        (!dense->has_bias || add_dense_tensor(&own, "linear.bias", PT_SHAPE(dense->outputs), slot->rules[1]));
    if (ok && own.pack.tensors.count > 1U + dense->has_bias)
        pt_report(pack->findings, PT_DROPPED_TENSOR, own.name, NULL,
                  "has more tensors than the weight and any bias that its config.json gives it");
    pt_pack_free(&own.pack);
    pt_file_close(&file);
    return ok;
}

/* The logits of two tokens are the products with their rows of the head. */
bool pt_add_answer_rows(struct pt_weights *weights, const struct pt_modules *modules,
                        enum pt_side_of_form side)
{
    if (modules->answer_count == 0)
        return true;
    struct pt_findings *findings = weights->pack->findings;
    const struct pt_weight *head = pt_weight_for(weights, PT_FOR_HEAD);
    if (!head && pt_weights_dimension(weights, "tie_word_embeddings"))
        head = pt_weight_for(weights, PT_FOR_EMBEDDING);
    const struct pt_rule *rule = pt_family_rule(weights->family, PT_SCORES_RULE);
    if (!rule || !head || head->part_count != 1 || head->shape.rank != 2 || pt_weight_is_moved(head) ||
        pt_classifies(weights))
        return pt_fail(
            findings, PT_NOT_EXPORTABLE, NULL, NULL,
            "the pack scores by the logits of tokens, and has no language model head to give them");
    uint64_t width = head->shape.dims[1];
    struct pt_placement *rows = pt_arena_alloc(&weights->arena, modules->answer_count, sizeof *rows);
    for (size_t i = 0; rows && i < modules->answer_count; i++) {
        if (modules->answers[i] >= head->shape.dims[0])
            return pt_fail(findings, PT_NOT_EXPORTABLE, PT_MODULES_FILE, NULL,
                           "scores by the token %" PRIu64 ", and the model has only %" PRIu64,
                           modules->answers[i], head->shape.dims[0]);
        rows[i] = *head->parts;
        rows[i].copy =
            (struct pt_copy){rows[i].copy.from + modules->answers[i] * width, i * width, width, NULL};
    }
    return rows && add_weight(weights, rule, side,
                              (struct pt_weight){.shape = PT_SHAPE(modules->answer_count, width),
                                                 .parts = rows,
                                                 .part_count = modules->answer_count});
}

bool pt_add_dense_weights(struct pt_weights *weights, const struct pt_modules *modules,
                          enum pt_side_of_form side)
{
    uint64_t width = pt_weights_dimension(weights, "hidden_size");
    for (size_t i = 0; i < modules->dense_count; width = modules->dense[i++].outputs) {
        const struct pt_dense *dense = &modules->dense[i];
        if (dense->inputs != width)
            return pt_fail(weights->pack->findings, PT_SHAPE_MISMATCH, dense->folder, NULL,
                           "takes %" PRIu64 " values, and the step before it gives %" PRIu64, dense->inputs,
                           width);
        if (!add_dense(weights, dense, &pt_dense_slots[i], side))
            return false;
        pt_model_set(&weights->model, pt_dense_slots[i].width, pt_whole(dense->outputs));
    }
    return true;
}

static bool set_rows(struct pt_weights *weights, struct pt_weight *weight, uint64_t rows)
{
    weight->elements = rows * weight->shape.dims[1];
    return pt_shape_copy(&weight->shape, PT_SHAPE(rows, weight->shape.dims[1]), &weights->arena);
}

bool pt_add_zero_row(struct pt_weights *weights)
{
    struct pt_weight *scores = pt_weight_of_rule(weights, PT_SCORES_RULE);
    return !scores || !pt_weights_dimension(weights, "takes_softmax") || scores->shape.rank != 2 ||
           scores->shape.dims[0] != 1 || set_rows(weights, scores, 2);
}

static bool has_zero_second_row(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    float *values = pt_alloc(pack->findings, tensor->elements, sizeof *values);
    bool is_zero = values && pt_tensor_is_decodable(tensor) && pt_read_all_values(pack, tensor, values);
    for (uint64_t i = tensor->elements / 2; is_zero && i < tensor->elements; i++)
        is_zero = values[i] == 0;
    free(values);
    return is_zero;
}

bool pt_drop_zero_row(struct pt_weights *weights, struct pt_modules *modules)
{
    struct pt_weight *scores = pt_weight_of_rule(weights, PT_SCORES_RULE);
    if (!scores || modules->label_count != 2 || !pt_equal(modules->labels[1], PT_ZERO_LABEL) ||
        !pt_weights_dimension(weights, "takes_softmax") || scores->part_count != 1 ||
        scores->shape.rank != 2 || !has_zero_second_row(weights->pack, scores->parts->source))
        return true;
    struct pt_placement row = {scores->parts->source, .copy.count = scores->shape.dims[1]};
    scores->parts = pt_arena_copy(&weights->arena, &row, 1, sizeof row);
    modules->label_count = 1;
    return scores->parts && set_rows(weights, scores, 1);
}

#include <inttypes.h>
#include <math.h>

#include "cli/report.h"
#include "cli/terminal.h"
#include "geometry/parameters.h"

/* No family has more than three. */
enum { MAX_KINDS = 4 };

struct kinds {
    size_t count;
    struct pt_layer_kind items[MAX_KINDS];
    uint64_t layers[MAX_KINDS];
    uint8_t of_layer[PT_MAX_LAYERS];
    uint64_t state_bytes;
};

static void sort_layers(const struct pt_model *model, struct kinds *kinds)
{
    *kinds = (struct kinds){0};
    for (uint64_t number = 0; number < model->layers; number++) {
        struct pt_layer_kind layer = pt_model_layer(model, number);
        uint8_t kind = 0;
        while (kind < kinds->count && kind + 1 < MAX_KINDS && !pt_layers_alike(&kinds->items[kind], &layer))
            kind++;
        kinds->count += kind == kinds->count;
        kinds->items[kind] = layer;
        kinds->layers[kind]++;
        kinds->of_layer[number] = kind;
        kinds->state_bytes += layer.state_bytes;
    }
}

static void describe_parameters(const struct pt_model *model, struct pt_text *text)
{
    struct pt_parameters parameters = pt_model_parameters(model);
    const struct {
        const char *name;
        uint64_t count;
    } beside[] = {{"MTP", parameters.of[PT_PART_DRAFT]}, {"vision", parameters.of[PT_PART_VISION]}};
    pt_text_add(text, pt_short_count(parameters.of[PT_PART_TRUNK]).text);
    if (parameters.table)
        pt_text_format(text, " (%s in n-gram tables)", pt_short_count(parameters.table).text);
    if (parameters.active && parameters.active < parameters.of[PT_PART_TRUNK])
        pt_text_format(text, ", %s active", pt_short_count(parameters.active).text);
    for (size_t i = 0, shown = 0; i < PT_COUNT(beside); i++) {
        if (beside[i].count)
            pt_text_format(text, "%s %s of %s", shown++ ? "," : "; also",
                           pt_short_count(beside[i].count).text, beside[i].name);
    }
}

static void describe_layer(const struct pt_layer_kind *layer, struct pt_text *text)
{
    const struct pt_rope *rope = &layer->rope;
    if (layer->window)
        pt_text_format(text, "window %" PRIu64 ", ", layer->window);
    if (layer->ratio)
        pt_text_format(text, "ratio %" PRIu64 ", ", layer->ratio);
    if (layer->top_k)
        pt_text_format(text, "top %" PRIu64 ", ", layer->top_k);
    if (rope->width == 0)
        pt_text_add(text, "no rope");
    else if (rope->base == 0)
        pt_text_add(text, "rope base not stated");
    else
        pt_text_format(text, "rope %.12g", rope->base);
    if (rope->scaling)
        pt_text_format(text, ", %s", rope->scaling);
    if (rope->factor != 0)
        pt_text_format(text, " x%.6g", rope->factor);
}

static void describe_cache(const struct pt_model *model, uint64_t context, struct pt_text *text)
{
    pt_text_format(text, "%s token%s:", pt_grouped(context).text, pt_plural(context));
    for (enum pt_cache_storage storage = 0; storage < PT_CACHE_STORAGE_COUNT; storage++) {
        uint64_t bytes = 0;
        if (pt_model_cache_bytes(model, storage, context, &bytes))
            pt_text_format(text, "%s %s as %s", storage ? "," : "", pt_short_bytes(bytes).text,
                           pt_cache_storage_name(storage));
    }
}

void pt_print_model(const struct pt_model *model, uint64_t context)
{
    struct pt_text text = {.findings = model->pack->findings};
    struct kinds kinds;
    sort_layers(model, &kinds);
    describe_parameters(model, &text);
    pt_print_labelled("parameters", &text);
    for (size_t kind = 0; kind < kinds.count; kind++) {
        char label[40];
        snprintf(label, sizeof label, "%" PRIu64 " layer%s", kinds.layers[kind],
                 pt_plural(kinds.layers[kind]));
        pt_text_format(&text, "%s%s: ", pt_attention_name(kinds.items[kind].attention),
                       kinds.items[kind].attention < PT_ATTENTION_RECURRENT ? " attention" : "");
        describe_layer(&kinds.items[kind], &text);
        pt_print_labelled(label, &text);
    }
    if (context) {
        describe_cache(model, context, &text);
        pt_print_labelled("cache", &text);
    }
    if (context && kinds.state_bytes) {
        pt_text_format(&text, "%s more, at any length", pt_short_bytes(kinds.state_bytes).text);
        pt_print_labelled("state", &text);
    }
    pt_text_free(&text);
}

static void write_rope(const struct pt_rope *rope, struct pt_json_writer *json)
{
    const struct {
        const char *key;
        double value;
    } reals[] = {{"base", rope->base},
                 {"factor", rope->factor},
                 {"original_context", rope->original_context},
                 {"beta_fast", rope->beta_fast},
                 {"beta_slow", rope->beta_slow}};
    if (rope->width == 0) {
        pt_json_put_string(json, "rope", NULL);
        return;
    }
    pt_json_open_object(json, "rope");
    pt_json_put_count(json, "width", rope->width);
    pt_json_put_string(json, "scaling", rope->scaling);
    for (size_t i = 0; i < PT_COUNT(reals); i++)
        pt_json_put_real(json, reals[i].key, reals[i].value != 0 ? reals[i].value : NAN);
    pt_json_close_object(json);
}

static void write_kinds(const struct pt_model *model, const struct kinds *kinds, struct pt_json_writer *json)
{
    pt_json_open_array(json, "layer_kinds");
    for (size_t kind = 0; kind < kinds->count; kind++) {
        const struct pt_layer_kind *layer = &kinds->items[kind];
        pt_json_open_object(json, NULL);
        pt_json_put_string(json, "attention", pt_attention_name(layer->attention));
        pt_json_open_array(json, "layers");
        for (uint64_t number = 0; number < model->layers; number++) {
            if (kinds->of_layer[number] == kind)
                pt_json_put_count(json, NULL, number);
        }
        pt_json_close_array(json);
        pt_json_put_count_if(json, "window", layer->window, layer->window > 0);
        pt_json_put_count_if(json, "ratio", layer->ratio, layer->ratio > 0);
        pt_json_put_count_if(json, "top_k", layer->top_k, layer->top_k > 0);
        write_rope(&layer->rope, json);
        pt_json_close_object(json);
    }
    pt_json_close_array(json);
}

void pt_write_model(const struct pt_model *model, uint64_t context, struct pt_json_writer *json)
{
    struct pt_parameters parameters = pt_model_parameters(model);
    pt_json_open_object(json, "parameters");
    pt_json_put_count(json, "total", parameters.of[PT_PART_TRUNK]);
    pt_json_put_count_if(json, "active", parameters.active, parameters.active > 0);
    pt_json_put_count(json, "embedding", parameters.embedding);
    pt_json_put_count(json, "routed_experts", parameters.routed);
    pt_json_put_count(json, "ngram_tables", parameters.table);
    pt_json_put_count(json, "mtp", parameters.of[PT_PART_DRAFT]);
    pt_json_put_count(json, "vision", parameters.of[PT_PART_VISION]);
    pt_json_close_object(json);

    struct kinds kinds;
    sort_layers(model, &kinds);
    write_kinds(model, &kinds, json);
    if (context == 0)
        return;
    pt_json_open_object(json, "cache");
    pt_json_put_count(json, "context", context);
    pt_json_open_object(json, "bytes");
    for (enum pt_cache_storage storage = 0; storage < PT_CACHE_STORAGE_COUNT; storage++) {
        uint64_t bytes = 0;
        if (pt_model_cache_bytes(model, storage, context, &bytes))
            pt_json_put_count(json, pt_cache_storage_name(storage), bytes);
    }
    pt_json_close_object(json);
    pt_json_put_count(json, "state_bytes", kinds.state_bytes);
    pt_json_close_object(json);
}

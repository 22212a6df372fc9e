/* The worst pair of each layer. Names alone decide, so a family without rules has layers too. */
#include "pipeline/diff/diff.h"

/* The length of what stands before the first dotted part that is a number; false if there is none. */
static bool find_number(const char *name, size_t *length, uint64_t *number)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        const char *after = pt_parse_digits(dot + 1, number);
        *length = (size_t)(dot - name);
        if (after && *after == '.')
            return true;
    }
    return false;
}

/* The pairs are in order already, so the earlier is the worse. */
static int compare_layers(const void *first, const void *second)
{
    const struct pt_layer *a = first;
    const struct pt_layer *b = second;
    int order = strcmp(a->stack, b->stack);
    if (order == 0 && a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return order ? order : (a->worst > b->worst) - (a->worst < b->worst);
}

bool pt_list_layers(struct pt_diff *diff)
{
    for (size_t i = 0; i < diff->pairs.count; i++) {
        const struct pt_pair *pair = &diff->pairs.items[i];
        size_t length = 0;
        uint64_t number = 0;
        if (!find_number(pair->name, &length, &number))
            continue;
        const char *stack = pt_arena_format(&diff->arena, "%.*s", (int)length, pair->name);
        if (!stack || !PT_PUSH(&diff->layers, diff->arena.findings, (struct pt_layer){stack, number, pair}))
            return false;
    }
    struct pt_layer *layers = diff->layers.items;
    pt_sort(layers, diff->layers.count, sizeof *layers, compare_layers);
    size_t kept = 0;
    for (size_t i = 0; i < diff->layers.count; i++) {
        if (kept == 0 || layers[i].number != layers[kept - 1].number ||
            !pt_equal(layers[i].stack, layers[kept - 1].stack))
            layers[kept++] = layers[i];
    }
    diff->layers.count = kept;
    return true;
}

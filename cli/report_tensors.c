#include <inttypes.h>

#include "cli/report.h"
#include "cli/terminal.h"

struct folded {
    const char *pattern;
    const struct pt_tensor *tensor;
};

/* A run of folded tensors with one pattern and shape. */
struct kind {
    const struct folded *members;
    size_t count;
    uint64_t bytes, elements;
    bool shown;
};

static int compare_shapes(struct pt_shape a, struct pt_shape b)
{
    for (unsigned axis = 0; axis < a.rank && axis < b.rank; axis++) {
        if (a.dims[axis] != b.dims[axis])
            return a.dims[axis] < b.dims[axis] ? -1 : 1;
    }
    return (a.rank > b.rank) - (a.rank < b.rank);
}

static int compare_kinds(const struct folded *a, const struct folded *b)
{
    int order = strcmp(a->pattern, b->pattern);
    return order ? order : compare_shapes(a->tensor->shape, b->tensor->shape);
}

static int compare_folded(const void *left, const void *right)
{
    const struct folded *a = left;
    const struct folded *b = right;
    int order = compare_kinds(a, b);
    return order ? order : strcmp(pt_tensor_type_name(a->tensor), pt_tensor_type_name(b->tensor));
}

static struct folded *fold_tensors(const struct pt_pack *pack, struct pt_arena *arena, size_t *count)
{
    struct folded *folded = pt_arena_alloc(arena, pack->tensors.count, sizeof *folded);
    struct pt_text pattern = {.findings = pack->findings};
    *count = 0;
    for (size_t i = 0; folded && i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (tensor->slice > 0)
            continue;
        pt_text_clear(&pattern);
        pt_fold_name(tensor->name, &pattern, NULL);
        folded[*count] = (struct folded){pt_arena_string(arena, pt_text_string(&pattern)), tensor};
        if (!folded[(*count)++].pattern)
            folded = NULL;
    }
    pt_text_free(&pattern);
    if (folded)
        pt_sort(folded, *count, sizeof *folded, compare_folded);
    return folded;
}

static const char *name_of(const struct kind *kind)
{
    return kind->count > 1 ? kind->members->pattern : kind->members->tensor->name;
}

static void describe_kind(const struct kind *kind, struct pt_text *text)
{
    const struct pt_tensor *first = kind->members->tensor;
    pt_text_clear(text);
    pt_text_format(text, "%s ", pt_shape_text(first->shape).text);
    bool mixed =
        !pt_equal(pt_tensor_type_name(first), pt_tensor_type_name(kind->members[kind->count - 1].tensor));
    /* The names of quantised types are long, and the byte account has them all. */
    if (kind->elements && (mixed || first->codec != PT_CODEC_PLAIN))
        pt_text_format(text, "%.2f bits", 8 * (double)kind->bytes / (double)kind->elements);
    else
        pt_add_escaped(text, pt_tensor_type_name(first));
}

/* The largest kinds are shown, in the order of their names. */
static void print_kinds(struct kind *kinds, size_t count, size_t most, struct pt_findings *findings)
{
    struct pt_text rest = {.findings = findings};
    size_t rest_width = 0;
    size_t name_width = 0;
    size_t count_width = 0;
    for (size_t shown = 0; shown < PT_MIN(count, most); shown++) {
        size_t largest = count;
        for (size_t i = 0; i < count; i++) {
            if (!kinds[i].shown && (largest == count || kinds[i].bytes > kinds[largest].bytes))
                largest = i;
        }
        kinds[largest].shown = true;
        describe_kind(&kinds[largest], &rest);
        rest_width = PT_MAX(rest_width, rest.size);
        name_width = PT_MAX(name_width, strlen(name_of(&kinds[largest])));
        count_width = PT_MAX(count_width, strlen(pt_grouped(kinds[largest].count).text));
    }
    for (size_t i = 0; i < count; i++) {
        if (!kinds[i].shown)
            continue;
        describe_kind(&kinds[i], &rest);
        printf("  ");
        pt_print_name(stdout, name_of(&kinds[i]), name_width, strlen("    ") + count_width + rest_width);
        printf(" %*s %s\n", (int)count_width, pt_grouped(kinds[i].count).text, pt_text_string(&rest));
    }
    pt_text_free(&rest);
    if (count > most)
        printf("  and %zu smaller kind%s; --tensors lists every tensor\n", count - most,
               pt_plural(count - most));
}

void pt_print_folded_tensors(const struct pt_pack *pack, size_t most)
{
    struct pt_arena arena = {.findings = pack->findings};
    size_t count = 0;
    const struct folded *folded = fold_tensors(pack, &arena, &count);
    PT_LIST(struct kind) kinds = {0};
    struct kind *kind = NULL;
    for (size_t i = 0; folded && i < count; i++) {
        if (!kind || compare_kinds(kind->members, &folded[i]) != 0) {
            kind = PT_APPEND(&kinds, pack->findings);
            if (!kind)
                break;
            kind->members = &folded[i];
        }
        kind->count++;
        kind->bytes += pt_pack_source_bytes_of(pack, folded[i].tensor);
        kind->elements += folded[i].tensor->elements;
    }
    if (kind) {
        pt_print_heading("Tensors");
        print_kinds(kinds.items, kinds.count, most, pack->findings);
    }
    free(kinds.items);
    pt_arena_free(&arena);
}

static size_t count_ranges(const struct pt_pack *pack, size_t tensor)
{
    size_t count = 0;
    for (size_t slice = pt_pack_slices(pack, &pack->tensors.items[tensor]); slice > 0; slice--)
        count += pt_segment_range_count(pt_segment_of_tensor(&pack->map, tensor + slice - 1));
    return count;
}

void pt_print_all_tensors(const struct pt_pack *pack)
{
    size_t name_width = 0;
    for (size_t i = 0; i < pack->tensors.count; i++)
        name_width =
            PT_MAX(name_width, PT_MIN(strlen(pack->tensors.items[i].name), (size_t)PT_MOST_NAME_WIDTH));
    const char *file = NULL;
    for (size_t i = 0; i < pack->tensors.count; i++) {
        const struct pt_tensor *tensor = &pack->tensors.items[i];
        if (tensor->slice > 0)
            continue;
        const struct pt_range *start = pt_segment_of_tensor(&pack->map, i)->parts;
        if (file != pack->map.files.items[start->file].name) {
            file = pack->map.files.items[start->file].name;
            printf("\n%sTensors in ", pt_style(stdout, PT_STYLE_BOLD));
            pt_print_escaped(stdout, file, 0);
            printf("%s (name, type, shape, offset + bytes)\n", pt_style(stdout, PT_STYLE_PLAIN));
        }
        printf("  ");
        pt_print_escaped(stdout, tensor->name, name_width);
        printf(" ");
        pt_print_escaped(stdout, pt_tensor_type_name(tensor), 7);
        printf(" %-14s ", pt_shape_text(tensor->shape).text);
        size_t ranges = count_ranges(pack, i);
        if (ranges == 1)
            printf("%" PRIu64 " + %" PRIu64, start->offset, start->size);
        else
            printf("%" PRIu64 " bytes in %zu ranges", pt_pack_source_bytes_of(pack, tensor), ranges);
        if (tensor->stored_name && !pack->container) {
            printf(" as ");
            pt_print_escaped(stdout, tensor->stored_name, 0);
        }
        printf("\n");
    }
}

void pt_print_block_map(const struct pt_pack *pack)
{
    if (pack->block_map.count == 0)
        return;
    pt_print_heading("Layer block");
    printf("  %13s  %-20s %5s %13s\n", "offset", "record", "tiles", "bytes");
    for (size_t i = 0; i < pack->block_map.count; i++) {
        const struct pt_block_record *record = &pack->block_map.items[i];
        printf("  %13s  %-20s %5s %13s\n", pt_grouped(record->offset).text, record->name,
               record->tiles ? pt_grouped(record->tiles).text : "", pt_grouped(record->bytes).text);
    }
}

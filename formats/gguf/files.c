/* Where a GGUF export's tensors lie: one file, or the parts of a split one. */
#include "formats/gguf/gguf.h"

#include "formats/gguf/type_ids.h"

enum { VERSION = 3, ALIGNMENT = 32, FIXED_BYTES = 24, SPLIT_KEY_BYTES = 82, MOST_PARTS = UINT16_MAX };
enum { PART_BYTES = FIXED_BYTES + SPLIT_KEY_BYTES + ALIGNMENT }; /* that each part adds, at most */

#define FILE_TYPE "general.file_type"
#define QUANTISATION_VERSION "general.quantization_version"

static bool follows_its_recipe(const struct pt_plan *plan)
{
    uint64_t substituted = 0;
    for (size_t i = 0; i < plan->targets.count; i++)
        substituted += plan->targets.items[i].is_substituted ? plan->targets.items[i].elements : 0;
    return plan->options.recipe && pt_is_searched(plan->options.recipe->base) &&
           substituted <= pt_plan_weights(plan) / 2;
}

/* general.file_type is only a label: the recipe's, or that of the type of most weights. */
static void put_file_type(const struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    enum { MXFP4_LABEL = 38 };
    enum pt_type most = pt_plan_main_type(plan);
    const struct pt_recipe *recipe = follows_its_recipe(plan) ? plan->options.recipe : pt_recipe_of(most);
    if (!pt_gguf_has(keys, FILE_TYPE))
        pt_gguf_put_number(keys, FILE_TYPE, PT_GGUF_U32,
                           recipe             ? recipe->file_type
                           : most == PT_MXFP4 ? MXFP4_LABEL
                                              : 0);
    if (!pt_gguf_has(keys, QUANTISATION_VERSION))
        pt_gguf_put_number(keys, QUANTISATION_VERSION, PT_GGUF_U32, 2);
}

static uint64_t entry_bytes(const struct pt_target *target)
{
    return 8 + strlen(target->name) + 4 + 8 * (uint64_t)target->shape.rank + 4 + 8;
}

static uint64_t bytes_of_missing_count(const struct pt_gguf_keys *keys, const char *name)
{
    return pt_gguf_has(keys, name) ? 0 : 8 + strlen(name) + 4 + 4;
}

/* The paths of the imatrix and of its text are the user's own business, so only their last parts are kept. */
void pt_put_imatrix_keys(const struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    const struct pt_imatrix *imatrix = plan->options.imatrix;
    if (!imatrix || !pt_may_search(&plan->options))
        return;
    if (pt_is_utf8(imatrix->name, strlen(imatrix->name)))
        pt_gguf_put_string(keys, "quantize.imatrix.file", imatrix->name);
    if (imatrix->dataset && pt_is_utf8(imatrix->dataset, strlen(imatrix->dataset)))
        pt_gguf_put_string(keys, "quantize.imatrix.dataset", pt_last_name(imatrix->dataset));
    pt_gguf_put_number(keys, "quantize.imatrix.entries_count", PT_GGUF_U32, (double)imatrix->entry_count);
    if (imatrix->chunk_count)
        pt_gguf_put_number(keys, "quantize.imatrix.chunks_count", PT_GGUF_U32, imatrix->chunk_count);
}

void pt_begin_gguf_files(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    uint64_t bytes = FIXED_BYTES + keys->bytes.size + bytes_of_missing_count(keys, FILE_TYPE) +
                     bytes_of_missing_count(keys, QUANTISATION_VERSION);
    for (size_t i = 0; i < plan->targets.count; i++)
        bytes += entry_bytes(&plan->targets.items[i]);
    /* At worst, the keys and each tensor have a part to themselves. */
    plan->header_bytes = pt_round_up(bytes, ALIGNMENT) +
                         (plan->options.split_size ? (plan->targets.count + 1) * PART_BYTES : 0);
}

/* Sets each target's file, and returns how many there are. No tensor spans two, so one may pass the size. */
static size_t share_out(struct pt_plan *plan, const struct pt_gguf_keys *keys)
{
    uint64_t size = PART_BYTES + keys->bytes.size;
    size_t file = 0;
    for (size_t i = 0; i < plan->targets.count; i++) {
        struct pt_target *target = &plan->targets.items[i];
        uint64_t bytes = entry_bytes(target) + pt_round_up(target->bytes, ALIGNMENT);
        if (plan->options.split_size && size + bytes > plan->options.split_size) {
            file++;
            size = PART_BYTES;
        }
        target->file = file;
        size += bytes;
    }
    return file + 1;
}

static const char *part_name(struct pt_plan *plan, size_t file, size_t count)
{
    const char *name = plan->options.path ? pt_last_name(plan->options.path) : "model.gguf";
    int stem = (int)(strlen(name) - (pt_ends_with(name, ".gguf") ? strlen(".gguf") : 0));
    return count == 1
               ? name
               : pt_arena_format(&plan->arena, "%.*s-%05zu-of-%05zu.gguf", stem, name, file + 1, count);
}

static void append_entry(struct pt_text *head, const struct pt_target *target)
{
    pt_gguf_append_text(head, target->name);
    pt_gguf_append_number(head, PT_GGUF_U32, target->shape.rank);
    for (unsigned axis = target->shape.rank; axis > 0; axis--)
        pt_text_append(head, &target->shape.dims[axis - 1], sizeof(uint64_t));
    pt_gguf_append_number(head, PT_GGUF_U32, pt_gguf_type_id(target->type));
    pt_text_append(head, &target->offset, sizeof target->offset);
}

static bool add_file(struct pt_plan *plan, struct pt_gguf_keys *keys, size_t count, size_t first, size_t end)
{
    if (count > 1) {
        pt_gguf_put_number(keys, "split.no", PT_GGUF_U16, (double)plan->files.count);
        pt_gguf_put_number(keys, "split.count", PT_GGUF_U16, (double)count);
        pt_gguf_put_number(keys, "split.tensors.count", PT_GGUF_I32, (double)plan->targets.count);
    }
    struct pt_text head = {.findings = plan->pack->findings};
    pt_text_add(&head, "GGUF");
    pt_gguf_append_number(&head, PT_GGUF_U32, VERSION);
    pt_gguf_append_number(&head, PT_GGUF_U64, (double)(end - first));
    pt_gguf_append_number(&head, PT_GGUF_U64, (double)keys->starts.count);
    pt_text_append(&head, pt_text_string(&keys->bytes), keys->bytes.size);
    head.failed |= keys->bytes.failed;
    pt_gguf_keys_free(keys);
    uint64_t data_bytes = 0;
    for (size_t i = first; i < end; i++) {
        plan->targets.items[i].offset = data_bytes;
        append_entry(&head, &plan->targets.items[i]);
        data_bytes += pt_round_up(plan->targets.items[i].bytes, ALIGNMENT);
    }
    uint64_t data_start = pt_round_up(head.size, ALIGNMENT);
    for (size_t i = first; i < end; i++)
        plan->targets.items[i].offset += data_start;
    struct pt_planned_file *file = pt_plan_add_file(plan, part_name(plan, plan->files.count, count), &head);
    if (file)
        file->size = data_start + data_bytes;
    return file != NULL;
}

bool pt_finish_gguf_files(struct pt_plan *plan, struct pt_gguf_keys *keys)
{
    put_file_type(plan, keys);
    plan->keys = keys->bytes.failed ? NULL : cJSON_CreateObject();
    if (keys->bytes.failed || !pt_list_gguf_keys(keys, plan->keys))
        return false;
    size_t count = share_out(plan, keys);
    if (count > MOST_PARTS)
        return pt_fail_advised(plan->pack->findings, PT_NOT_EXPORTABLE, "Give a larger size.", NULL, NULL,
                               "--split-size gives %zu parts, and GGUF counts at most %d", count, MOST_PARTS);
    for (size_t first = 0, end = 0; plan->files.count < count; first = end) {
        while (end < plan->targets.count && plan->targets.items[end].file == plan->files.count)
            end++;
        if (!add_file(plan, keys, count, first, end))
            return false;
    }
    return true;
}

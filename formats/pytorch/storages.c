/* The storages that a pickle mentions. */
#include <inttypes.h>

#include "formats/pytorch/pytorch.h"

static int compare_storages(const void *a, const void *b)
{
    return strcmp((*(struct pt_storage *const *)a)->key, (*(struct pt_storage *const *)b)->key);
}

/* torch reads all mentions as the first one's class, so only plain bytes may go under two. */
static bool agree(const struct pt_storage *a, const struct pt_storage *b)
{
    return a->size == b->size &&
           (a->class == b->class || a->size == 0 ||
            (a->class->text && b->class->text && pt_equal(a->class->text, b->class->text)));
}

bool pt_settle_storages(struct pt_torch_file *torch)
{
    struct pt_storage **storages = torch->pickle.storages.items;
    pt_sort(storages, torch->pickle.storages.count, sizeof(struct pt_storage *), compare_storages);
    for (size_t i = 1; i < torch->pickle.storages.count; i++) {
        const struct pt_storage *a = storages[i - 1];
        const struct pt_storage *b = storages[i];
        if (pt_equal(a->key, b->key) && !agree(a, b))
            return pt_fail(torch->findings, PT_WITNESS_CONFLICT, torch->file->name, NULL,
                           "describes the storage %.40s both as a %s of %" PRIu64
                           " bytes and as a %s of %" PRIu64,
                           a->key, a->class->name, a->size, b->class->name, b->size);
    }
    return true;
}

struct pt_storage *const *pt_find_storage(const struct pt_torch_file *torch, const char *key, size_t *count)
{
    struct pt_storage *const *all = torch->pickle.storages.items;
    const struct pt_storage *wanted = &(struct pt_storage){.key = key};
    struct pt_storage *const *first =
        pt_search(&wanted, all, torch->pickle.storages.count, sizeof(struct pt_storage *), compare_storages);
    while (first && first > all && pt_equal(first[-1]->key, key))
        first--;
    for (*count = 0;
         first && first + *count < all + torch->pickle.storages.count && pt_equal(first[*count]->key, key);)
        ++*count;
    return first;
}

void pt_place_storage(const struct pt_torch_file *torch, const char *key, uint64_t offset)
{
    size_t count = 0;
    struct pt_storage *const *mentions = pt_find_storage(torch, key, &count);
    for (size_t i = 0; i < count; i++)
        mentions[i]->offset = offset;
}

bool pt_check_storages_placed(const struct pt_torch_file *torch)
{
    for (size_t i = 0; i < torch->pickle.storages.count; i++) {
        const struct pt_storage *storage = torch->pickle.storages.items[i];
        if (storage->offset == 0)
            return pt_fail(torch->findings, PT_MISSING_TENSOR, torch->file->name,
                           pt_tensor_in_storage(torch, storage->key),
                           "needs the storage %.40s, which the file lacks", storage->key);
    }
    return true;
}

const char *pt_tensor_in_storage(const struct pt_torch_file *torch, const char *key)
{
    for (size_t i = 0; torch->root.kind == PT_OBJECT_DICT && i < torch->root.items->count; i += 2) {
        const struct pt_object *pair = &torch->root.items->at[i];
        if (pair[0].kind == PT_OBJECT_STRING && pair[1].kind == PT_OBJECT_TENSOR && pair[1].tensor->storage &&
            pt_equal(pair[1].tensor->storage->key, key))
            return pair[0].text;
    }
    return NULL;
}

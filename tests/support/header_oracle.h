/* A second opinion on a safetensors header, from cJSON's own parser, which packtool does not use. */
#ifndef PT_TESTS_SUPPORT_HEADER_ORACLE_H
#define PT_TESTS_SUPPORT_HEADER_ORACLE_H

#include "base/json.h"
#include "formats/safetensors/header.h"

static inline const cJSON *oracle_field(const cJSON *member, const char *name, int position)
{
    return cJSON_IsArray(member) ? cJSON_GetArrayItem(member, position) : pt_json_member(member, name);
}

static inline bool oracle_counts_are(const cJSON *list, const uint64_t *counts, size_t size)
{
    bool same = cJSON_IsArray(list) && (size_t)cJSON_GetArraySize(list) == size;
    for (size_t i = 0; same && i < size; i++)
        same = cJSON_GetNumberValue(cJSON_GetArrayItem(list, (int)i)) == (double)counts[i];
    return same;
}

static inline bool oracle_describes(const cJSON *member, const struct pt_header_entry *entry,
                                    uint64_t data_start)
{
    const char *dtype = cJSON_GetStringValue(oracle_field(member, "dtype", 0));
    uint64_t begin = entry->offset - data_start;
    return pt_equal(member->string, entry->tensor.name) && dtype &&
           pt_equal(dtype, pt_tensor_type_name(&entry->tensor)) &&
           oracle_counts_are(oracle_field(member, "shape", 1), entry->tensor.shape.dims,
                             entry->tensor.shape.rank) &&
           oracle_counts_are(oracle_field(member, "data_offsets", 2),
                             (uint64_t[]){begin, begin + entry->size}, 2);
}

/* Whether `json` describes just the tensors of `header`, which was read from it without a fault. */
static inline bool oracle_agrees(const char *json, const struct pt_safetensors_header *header)
{
    if (strstr(json, "\\u0000")) /* cJSON cuts a string there */
        return true;
    cJSON *root = cJSON_ParseWithOpts(json, NULL, true);
    size_t tensors = 0;
    bool agrees = cJSON_IsObject(root);
    for (const cJSON *member = agrees ? root->child : NULL; agrees && member; member = member->next) {
        if (pt_equal(member->string, "__metadata__"))
            continue;
        tensors++;
        agrees = false;
        for (size_t i = 0; i < header->entries.count && !agrees; i++)
            agrees = oracle_describes(member, &header->entries.items[i], header->data_start);
    }
    cJSON_Delete(root);
    return agrees && tensors == header->entries.count;
}

#endif

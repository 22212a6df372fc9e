#include "pipeline/vectors/user_file.h"

#include <fcntl.h>

static bool read_header(struct pt_user_file *user, const char *path, struct pt_arena *arena)
{
    user->open = pt_file_open(&user->file, AT_FDCWD, path, arena->findings);
    if (!user->open || !pt_safetensors_read_header(&user->file, arena, &user->header) ||
        !pt_findings_ok(arena->findings))
        return false;
    size_t size = user->header.data_start - sizeof(uint64_t);
    char *text = pt_file_load(&user->file, sizeof(uint64_t), size, arena->findings);
    struct pt_json_origin origin = {arena->findings, PT_BAD_HEADER, path, "the header"};
    user->json = text ? pt_json_parse(text, size, PT_JSON_COUNTS, origin) : NULL;
    free(text);
    return user->json != NULL;
}

/* The reader's own codes would say that the pack is damaged, so its findings are reported again under ours.
 */
bool pt_user_file_open(struct pt_user_file *user, const char *path, const struct pt_decoders *decoders,
                       struct pt_arena *arena)
{
    user->findings = arena->findings;
    user->decoders = decoders;
    struct pt_findings faults;
    pt_findings_init(&faults, NULL);
    arena->findings = &faults;
    bool ok = read_header(user, path, arena);
    arena->findings = user->findings;
    for (const struct pt_finding *fault = faults.first; fault; fault = fault->next) {
        bool environment = pt_code_info(fault->code)->status == PT_STATUS_ERROR;
        pt_report(user->findings, environment ? fault->code : PT_BAD_VECTORS, NULL, NULL, "%s%s",
                  environment ? "" : "it must be a safetensors file: ", fault->message);
    }
    pt_findings_free(&faults);
    return ok;
}

void pt_user_file_close(struct pt_user_file *user)
{
    if (user->open)
        pt_file_close(&user->file);
    free(user->header.entries.items);
    cJSON_Delete(user->json);
}

/* Of two with one name the reference reader keeps only one, and so does this. */
const struct pt_header_entry *pt_user_tensor(const struct pt_user_file *user, const char *name)
{
    for (size_t i = user->header.entries.count; i > 0; i--) {
        if (pt_equal(user->header.entries.items[i - 1].tensor.name, name))
            return &user->header.entries.items[i - 1];
    }
    return NULL;
}

const char *pt_user_metadata(const struct pt_user_file *user, const char *key)
{
    const cJSON *metadata = user->json ? pt_json_member(user->json, "__metadata__") : NULL;
    return cJSON_IsObject(metadata) ? pt_json_string(metadata, key) : NULL;
}

bool pt_user_check_type(const struct pt_user_file *user, const struct pt_header_entry *entry)
{
    return (pt_tensor_is_decodable(&entry->tensor) &&
            pt_type_info(entry->tensor.type)->block_elements == 1) ||
           pt_fail(user->findings, PT_BAD_VECTORS, user->file.name, entry->tensor.name,
                   "is %s; use a float or integer dtype of 8 bits or more",
                   pt_tensor_type_name(&entry->tensor));
}

bool pt_user_read(const struct pt_user_file *user, const struct pt_header_entry *entry, uint64_t first,
                  size_t count, double *values)
{
    enum { BATCH = 4096 };
    enum pt_type type = entry->tensor.type;
    unsigned width = pt_type_info(type)->block_bytes;
    bool wide = pt_type_exceeds_float32(type);
    for (size_t done = 0; done < count; done += BATCH) {
        size_t taken = PT_MIN(count - done, (size_t)BATCH);
        uint8_t bytes[BATCH * sizeof(uint64_t)];
        float narrow[BATCH];
        if (!pt_file_read(&user->file, entry->offset + (first + done) * width, bytes, taken * width,
                          user->findings))
            return false;
        if (!wide)
            user->decoders->decode[type](bytes, narrow, taken);
        for (size_t i = 0; i < taken; i++)
            values[done + i] = wide ? (double)pt_exact_value(type, bytes + i * width) : narrow[i];
    }
    return true;
}

bool pt_shapes_alike(struct pt_shape a, struct pt_shape b)
{
    for (unsigned i = 0, j = 0;; i++, j++) {
        while (i < a.rank && a.dims[i] == 1)
            i++;
        while (j < b.rank && b.dims[j] == 1)
            j++;
        if (i == a.rank || j == b.rank)
            return i == a.rank && j == b.rank;
        if (a.dims[i] != b.dims[j])
            return false;
    }
}

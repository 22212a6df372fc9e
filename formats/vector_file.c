#include "formats/vector_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/bytes.h"

/* The reader's own codes would say that the pack is damaged, so its findings are reported again under ours.
 */
bool pt_vector_file_open(struct pt_vector_file *user, const char *path, const struct pt_decoders *decoders,
                         struct pt_arena *arena)
{
    user->findings = arena->findings;
    user->decoders = decoders;
    struct pt_findings faults = PT_FINDINGS_INIT;
    arena->findings = &faults;
    user->open = pt_file_open(&user->file, AT_FDCWD, path, &faults);
    bool ok = user->open && pt_safetensors_read_header(&user->file, arena, &user->header) &&
              pt_findings_ok(&faults) && pt_safetensors_read_metadata(&user->file, &user->metadata, &faults);
    arena->findings = user->findings;
    for (const struct pt_finding *fault = faults.first; fault; fault = fault->next) {
        bool environment = pt_code_info(fault->code)->status == PT_STATUS_ERROR;
        pt_report(user->findings, environment ? fault->code : PT_BAD_VECTORS, NULL, NULL, "%s%s",
                  environment ? "" : "it must be a safetensors file: ", fault->message);
    }
    pt_findings_free(&faults);
    return ok;
}

void pt_vector_file_close(struct pt_vector_file *user)
{
    if (user->open)
        pt_file_close(&user->file);
    free(user->header.entries.items);
    cJSON_Delete(user->metadata);
}

/* Of two with one name the reference reader keeps only one, and so does this. */
const struct pt_header_entry *pt_vector_file_tensor(const struct pt_vector_file *user, const char *name)
{
    for (size_t i = user->header.entries.count; i > 0; i--) {
        if (pt_equal(user->header.entries.items[i - 1].tensor.name, name))
            return &user->header.entries.items[i - 1];
    }
    return NULL;
}

const char *pt_vector_file_metadata(const struct pt_vector_file *user, const char *key)
{
    return pt_json_string(user->metadata, key);
}

bool pt_vector_file_check_type(const struct pt_vector_file *user, const struct pt_header_entry *entry)
{
    return (pt_tensor_is_decodable(&entry->tensor) &&
            pt_type_info(entry->tensor.type)->block_elements == 1) ||
           pt_fail(user->findings, PT_BAD_VECTORS, user->file.name, entry->tensor.name,
                   "is %s; use a float or integer dtype of 8 bits or more",
                   pt_tensor_type_name(&entry->tensor));
}

bool pt_vector_file_read(const struct pt_vector_file *user, const struct pt_header_entry *entry,
                         uint64_t first, size_t count, double *values)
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

void pt_vector_file_open_metadata(struct pt_json_writer *header)
{
    pt_json_open_object(header, NULL);
    pt_json_open_object(header, "__metadata__");
}

uint64_t pt_vector_file_place(struct pt_json_writer *header, const char *name, enum pt_type type,
                              struct pt_shape shape, uint64_t *data_bytes)
{
    uint64_t begin = *data_bytes;
    uint64_t elements = 0;
    pt_shape_elements(shape, &elements);
    *data_bytes += elements * pt_type_info(type)->block_bytes;
    pt_safetensors_write_entry(header, name, type, shape, begin, *data_bytes - begin);
    return begin;
}

bool pt_vector_file_start(const struct pt_sink *sink, struct pt_json_writer *header, uint64_t data_bytes,
                          uint64_t *data_start)
{
    struct pt_text *text = &header->text;
    pt_json_close_object(header);
    pt_text_append(text, "       ", -text->size % sizeof(uint64_t));
    uint8_t prefix[sizeof(uint64_t)];
    pt_store_le(prefix, sizeof prefix, text->size);
    *data_start = sizeof prefix + text->size;
    return !text->failed && pt_sink_check_space(sink, *data_start + data_bytes, text->findings) &&
           pt_sink_write(sink, 0, prefix, sizeof prefix, text->findings) &&
           pt_sink_write(sink, sizeof prefix, text->data, text->size, text->findings) &&
           (ftruncate(sink->fd, (off_t)(*data_start + data_bytes)) == 0 ||
            pt_fail_errno(text->findings, sink->name, "write it"));
}

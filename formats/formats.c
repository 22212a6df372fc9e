#include "formats/formats.h"

#include "formats/container/container.h"
#include "formats/gguf/gguf.h"
#include "formats/npu/npu.h"
#include "formats/pytorch/pytorch.h"
#include "formats/q4nx/q4nx.h"
#include "formats/safetensors/safetensors.h"

#include <strings.h>

/* A container is also a safetensors file, so it is asked first. */
const struct pt_format *const pt_formats[] = {&pt_container_format,
                                              &pt_gguf_format,
                                              &pt_safetensors_format,
                                              &pt_pytorch_format,
                                              &pt_npu_format,
                                              &pt_q4nx_format,
                                              NULL};

static const struct pt_writer *const writers[] = {&pt_gguf_writer, &pt_safetensors_writer, &pt_q4nx_writer,
                                                  NULL};

const struct pt_format *pt_format_named(const char *name)
{
    static const struct pt_format unknown = {0};
    for (const struct pt_format *const *format = pt_formats; name && *format; format++) {
        if (pt_equal(name, (*format)->name) ||
            ((*format)->other_name && pt_equal(name, (*format)->other_name)))
            return *format;
    }
    return &unknown;
}

const struct pt_format *pt_format_by_content(const struct pt_file_ends *ends, const char *name)
{
    const struct pt_format *const *format = pt_formats;
    while (*format && !((*format)->recognises && (*format)->recognises(ends)))
        format++;
    const struct pt_format *named = pt_format_by_file_name(name);
    return *format && named && named->dialect_of == *format ? named : *format;
}

const struct pt_format *pt_format_by_file_name(const char *name)
{
    const struct pt_format *const *format = pt_formats;
    while (*format && !((*format)->extension && pt_ends_with(name, (*format)->extension)) &&
           !((*format)->has_name && (*format)->has_name(name)) &&
           !((*format)->is_index && (*format)->is_index(name)))
        format++;
    return *format;
}

const struct pt_format *pt_format_by_claim(const char *name)
{
    const struct pt_format *const *format = pt_formats;
    while (*format && !((*format)->claims && (*format)->claims(name)))
        format++;
    return *format;
}

const struct pt_writer *pt_writer_named(const char *name)
{
    const struct pt_writer *const *writer = writers;
    while (*writer && strcasecmp(name, (*writer)->format->name) != 0)
        writer++;
    return *writer;
}

const struct pt_writer *pt_writer_by_file_name(const char *name)
{
    const struct pt_writer *const *writer = writers;
    while (*writer && !((*writer)->extension && pt_ends_with(name, (*writer)->extension)))
        writer++;
    return *writer;
}

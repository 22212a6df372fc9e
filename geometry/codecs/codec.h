/* What each codec says of a tensor's planes and of its type's name. */
#ifndef PT_GEOMETRY_CODECS_CODEC_H
#define PT_GEOMETRY_CODECS_CODEC_H

#include "base/text.h"
#include "geometry/tensor.h"

struct pt_codec_ops {
    const char *name;
    struct pt_planes (*planes)(const struct pt_tensor *tensor);
    bool (*is_valid)(const struct pt_tensor *tensor);
    /* It may leave text unread and cut numbers short: its caller names the type again and compares. */
    bool (*parse_type)(struct pt_tensor *tensor, const char *text, const uint64_t *params);
    void (*name_type)(struct pt_tensor *tensor); /* NULL if the name is the type's own */
    size_t (*params)(const struct pt_tensor *tensor, uint64_t *params); /* NULL if there are none */
};

extern const struct pt_codec_ops pt_plain_codec, pt_ggml_codec, pt_opaque_codec, pt_affine_codec,
    pt_scaled_codec, pt_table_codec, pt_trellis_codec, pt_nested_codec;

/* A plane of `rows` by `columns` of `type`, whose each row serves `elements` of the tensor. With 0 for those
 * it is shared. */
struct pt_plane pt_row_plane(const char *name, enum pt_type type, uint64_t rows, uint64_t columns,
                             uint64_t elements);

/* Whether sizes that are a few bytes an element cannot overflow. */
static inline bool pt_has_modest_size(const struct pt_tensor *tensor)
{
    return tensor->elements > 0 && tensor->elements <= INT64_MAX / 16;
}

static inline bool pt_is_wide_float(enum pt_type type)
{
    return type == PT_F32 || type == PT_F16 || type == PT_BF16;
}

/* These take the rest of a type's name, or NULL, and give what follows, or NULL. */
const char *pt_parse_number(const char *text, uint32_t *number);
/* A type's name, which ends at a dash. */
const char *pt_parse_type(const char *text, enum pt_type *type);

#endif

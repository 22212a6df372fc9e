#include "geometry/tensor.h"

#include <inttypes.h>
#include <stdio.h>

#include "geometry/codecs/codec.h"

bool pt_shape_copy(struct pt_shape *copy, struct pt_shape shape, struct pt_arena *arena)
{
    *copy = (struct pt_shape){shape.rank, pt_arena_copy(arena, shape.dims, shape.rank, sizeof *shape.dims)};
    return copy->dims != NULL;
}

bool pt_shape_elements(struct pt_shape shape, uint64_t *elements)
{
    *elements = 1;
    for (unsigned axis = 0; axis < shape.rank; axis++) {
        if (!pt_multiply(*elements, shape.dims[axis], elements))
            return false;
    }
    return true;
}

bool pt_shape_equal(struct pt_shape a, struct pt_shape b)
{
    return a.rank == b.rank && (a.rank == 0 || memcmp(a.dims, b.dims, a.rank * sizeof *a.dims) == 0);
}

struct pt_shape_text pt_shape_text(struct pt_shape shape)
{
    enum { LONGEST_DIM = sizeof ", 18446744073709551615" };
    struct pt_shape_text result = {"["};
    size_t length = 1;
    unsigned axis = 0;
    for (; axis < shape.rank && length + LONGEST_DIM + sizeof ", ...]" < sizeof result.text; axis++)
        length += (size_t)snprintf(result.text + length, LONGEST_DIM, "%s%" PRIu64, axis ? ", " : "",
                                   shape.dims[axis]);
    snprintf(result.text + length, sizeof result.text - length, "%s]", axis < shape.rank ? ", ..." : "");
    return result;
}

static const struct pt_codec_ops *const codecs[PT_CODEC_COUNT] = {
    [PT_CODEC_PLAIN] = &pt_plain_codec,     [PT_CODEC_GGML] = &pt_ggml_codec,
    [PT_CODEC_OPAQUE] = &pt_opaque_codec,   [PT_CODEC_AFFINE] = &pt_affine_codec,
    [PT_CODEC_SCALED] = &pt_scaled_codec,   [PT_CODEC_TABLE] = &pt_table_codec,
    [PT_CODEC_TRELLIS] = &pt_trellis_codec, [PT_CODEC_NESTED] = &pt_nested_codec,
};

struct pt_planes pt_tensor_planes(const struct pt_tensor *tensor)
{
    return codecs[tensor->codec]->planes(tensor);
}

bool pt_tensor_is_valid(const struct pt_tensor *tensor)
{
    bool may_add_one = pt_is_stored_as_type(tensor) && !tensor->transposed;
    return (!tensor->plus_one || may_add_one) && codecs[tensor->codec]->is_valid(tensor);
}

void pt_tensor_name_type(struct pt_tensor *tensor)
{
    if (codecs[tensor->codec]->name_type)
        codecs[tensor->codec]->name_type(tensor);
}

size_t pt_tensor_params(const struct pt_tensor *tensor, uint64_t params[PT_MAX_CODEC_PARAMS])
{
    return codecs[tensor->codec]->params ? codecs[tensor->codec]->params(tensor, params) : 0;
}

bool pt_tensor_parse_type(struct pt_tensor *tensor, const char *type_name,
                          const uint64_t params[PT_MAX_CODEC_PARAMS])
{
    if (!codecs[tensor->codec]->parse_type(tensor, type_name, params))
        return false;
    /* Writing both again catches a number that did not fit, and text left over. */
    uint64_t again[PT_MAX_CODEC_PARAMS] = {0};
    pt_tensor_name_type(tensor);
    pt_tensor_params(tensor, again);
    return pt_equal(pt_tensor_type_name(tensor), type_name) && memcmp(again, params, sizeof again) == 0;
}

uint64_t pt_tensor_row_length(const struct pt_tensor *tensor)
{
    unsigned from_end = tensor->transposed ? 2 : 1;
    return tensor->shape.rank >= from_end ? tensor->shape.dims[tensor->shape.rank - from_end] : 1;
}

uint64_t pt_tensor_extent(const struct pt_tensor *tensor)
{
    if (tensor->codec == PT_CODEC_TRELLIS)
        return (uint64_t)tensor->trellis.rows * tensor->trellis.columns;
    return tensor->codec == PT_CODEC_OPAQUE ? tensor->opaque.bytes : tensor->elements;
}

uint64_t pt_tensor_bytes(const struct pt_tensor *tensor)
{
    struct pt_planes planes = pt_tensor_planes(tensor);
    uint64_t bytes = 0;
    for (unsigned i = 0; i < planes.count; i++)
        bytes += planes.items[i].size;
    return bytes;
}

bool pt_tensor_is_decodable(const struct pt_tensor *tensor)
{
    return tensor->codec != PT_CODEC_OPAQUE && pt_type_info(tensor->type)->type_class != PT_CLASS_NO_FLOAT32;
}

const char *pt_tensor_type_name(const struct pt_tensor *tensor)
{
    if (codecs[tensor->codec]->name_type)
        return tensor->type_name;
    return tensor->codec == PT_CODEC_OPAQUE ? tensor->opaque.type_name : pt_type_info(tensor->type)->name;
}

const char *pt_tensor_pending(const struct pt_tensor *tensor)
{
    return tensor->transposed ? "transposed" : tensor->plus_one ? "plus_one" : "";
}

const char *pt_codec_name(enum pt_codec codec)
{
    return codecs[codec]->name;
}

bool pt_codec_from_name(const char *name, enum pt_codec *codec)
{
    for (int i = 0; i < PT_CODEC_COUNT; i++) {
        if (pt_equal(codecs[i]->name, name)) {
            *codec = (enum pt_codec)i;
            return true;
        }
    }
    return false;
}

enum pt_codec pt_codec_of_type(enum pt_type type)
{
    return pt_type_info(type)->type_class == PT_CLASS_GGML_BLOCK ? PT_CODEC_GGML : PT_CODEC_PLAIN;
}

#include "geometry/tensor.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/bytes.h"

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

/* The length of the rows that ggml blocks run along. */
static uint64_t stored_row_length(const struct pt_tensor *tensor)
{
    return tensor->shape.rank ? tensor->shape.dims[tensor->transposed ? 0 : tensor->shape.rank - 1] : 1;
}

static struct pt_plane typed_plane(const char *name, const struct pt_tensor *tensor)
{
    const struct pt_type_info *info = pt_type_info(tensor->type);
    struct pt_plane plane = {name, tensor->type, 0, 0, info->block_elements, info->block_bytes};
    plane.size = pt_plane_offset(&plane, tensor->elements);
    return plane;
}

static bool typed_size_is_valid(const struct pt_tensor *tensor)
{
    uint64_t bytes = 0;
    return pt_codec_of_type(tensor->type) == tensor->codec &&
           pt_type_bytes(tensor->type, tensor->elements, &bytes) && bytes <= INT64_MAX;
}

static struct pt_planes plain_planes(const struct pt_tensor *tensor)
{
    return (struct pt_planes){1, {typed_plane("elements", tensor)}};
}

static bool plain_is_valid(const struct pt_tensor *tensor)
{
    return !tensor->transposed && typed_size_is_valid(tensor);
}

static struct pt_planes ggml_planes(const struct pt_tensor *tensor)
{
    struct pt_plane blocks = typed_plane("blocks", tensor);
    blocks.type = PT_U8;
    blocks.columns = blocks.size ? pt_plane_offset(&blocks, stored_row_length(tensor)) : 1;
    return (struct pt_planes){1, {blocks}};
}

static bool ggml_is_valid(const struct pt_tensor *tensor)
{
    return (!tensor->transposed || tensor->shape.rank == 2) && typed_size_is_valid(tensor) &&
           stored_row_length(tensor) % pt_type_info(tensor->type)->block_elements == 0;
}

static struct pt_planes opaque_planes(const struct pt_tensor *tensor)
{
    return (struct pt_planes){1, {{"bytes", PT_U8, 1, tensor->opaque.bytes, 1, 1}}};
}

static bool opaque_is_valid(const struct pt_tensor *tensor)
{
    return !tensor->transposed && tensor->opaque.type_name && tensor->opaque.bytes <= INT64_MAX;
}

void pt_tensor_make_affine(struct pt_tensor *tensor, uint32_t group, enum pt_type scale_type)
{
    tensor->codec = PT_CODEC_AFFINE;
    tensor->type = scale_type;
    tensor->affine.group = group;
    snprintf(tensor->affine.type_name, sizeof tensor->affine.type_name, "U4g%" PRIu32 "-%.4s", group,
             pt_type_info(scale_type)->name);
}

bool pt_tensor_parse_affine(struct pt_tensor *tensor, const char *type_name)
{
    uint64_t group = 0;
    enum pt_type scale_type = PT_F32;
    const char *rest = pt_after_prefix(type_name, "U4g");
    rest = rest ? pt_parse_digits(rest, &group) : NULL;
    if (!rest || *rest != '-' || !pt_type_from_name(rest + 1, &scale_type))
        return false;
    pt_tensor_make_affine(tensor, (uint32_t)group, scale_type);
    return pt_equal(tensor->affine.type_name, type_name);
}

static struct pt_plane row_plane(const char *name, const struct pt_tensor *tensor, enum pt_type type,
                                 uint64_t columns)
{
    uint64_t row_bytes = columns * pt_type_info(type)->block_bytes;
    return (struct pt_plane){
        name, type, columns, tensor->shape.dims[0] * row_bytes, tensor->shape.dims[1], row_bytes};
}

static struct pt_planes affine_planes(const struct pt_tensor *tensor)
{
    uint64_t groups = pt_divide_up(tensor->shape.dims[1], tensor->affine.group);
    return (struct pt_planes){
        3,
        {
            [PT_PLANE_CODES] = row_plane("codes", tensor, PT_U8, pt_divide_up(tensor->shape.dims[1], 2)),
            [PT_PLANE_SCALES] = row_plane("scales", tensor, tensor->type, groups),
            [PT_PLANE_ZEROS] = row_plane("zeros", tensor, PT_U8, groups),
        }};
}

static bool affine_is_valid(const struct pt_tensor *tensor)
{
    return !tensor->transposed && tensor->shape.rank == 2 && tensor->elements > 0 &&
           tensor->elements <= INT64_MAX / 8 && tensor->affine.group > 0 && tensor->affine.group % 2 == 0 &&
           (tensor->type == PT_F32 || tensor->type == PT_F16 || tensor->type == PT_BF16);
}

static const struct {
    const char *name;
    struct pt_planes (*planes)(const struct pt_tensor *tensor);
    bool (*is_valid)(const struct pt_tensor *tensor);
} codecs[PT_CODEC_COUNT] = {
    [PT_CODEC_PLAIN] = {"plain", plain_planes, plain_is_valid},
    [PT_CODEC_GGML] = {"ggml", ggml_planes, ggml_is_valid},
    [PT_CODEC_OPAQUE] = {"opaque", opaque_planes, opaque_is_valid},
    [PT_CODEC_AFFINE] = {"affine", affine_planes, affine_is_valid},
};

struct pt_planes pt_tensor_planes(const struct pt_tensor *tensor)
{
    return codecs[tensor->codec].planes(tensor);
}

bool pt_tensor_is_valid(const struct pt_tensor *tensor)
{
    return codecs[tensor->codec].is_valid(tensor);
}

uint64_t pt_tensor_extent(const struct pt_tensor *tensor)
{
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
    if (tensor->codec == PT_CODEC_AFFINE)
        return tensor->affine.type_name;
    return tensor->codec == PT_CODEC_OPAQUE ? tensor->opaque.type_name : pt_type_info(tensor->type)->name;
}

const char *pt_codec_name(enum pt_codec codec)
{
    return codecs[codec].name;
}

bool pt_codec_from_name(const char *name, enum pt_codec *codec)
{
    for (int i = 0; i < PT_CODEC_COUNT; i++) {
        if (pt_equal(codecs[i].name, name)) {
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

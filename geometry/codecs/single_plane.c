/* The codecs with one plane: plain elements, ggml blocks, and bytes that we cannot decode. */
#include "geometry/codecs/codec.h"

static struct pt_plane typed_plane(const char *name, const struct pt_tensor *tensor)
{
    const struct pt_type_info *info = pt_type_info(tensor->type);
    uint64_t size = tensor->elements / info->block_elements * info->block_bytes;
    return (struct pt_plane){name, tensor->type, 0, size, info->block_elements, info->block_bytes};
}

static bool typed_size_is_valid(const struct pt_tensor *tensor)
{
    uint64_t bytes = 0;
    return pt_codec_of_type(tensor->type) == tensor->codec &&
           pt_type_bytes(tensor->type, tensor->elements, &bytes) && bytes <= INT64_MAX;
}

static bool parse_type(struct pt_tensor *tensor, const char *text, const uint64_t *params)
{
    (void)params;
    return pt_type_from_name(text, &tensor->type);
}

static struct pt_planes plain_planes(const struct pt_tensor *tensor)
{
    return (struct pt_planes){1, {typed_plane("elements", tensor)}};
}

static bool plain_is_valid(const struct pt_tensor *tensor)
{
    return !tensor->transposed && typed_size_is_valid(tensor);
}

const struct pt_codec_ops pt_plain_codec = {"plain", plain_planes, plain_is_valid, parse_type, NULL, NULL};

static struct pt_planes ggml_planes(const struct pt_tensor *tensor)
{
    struct pt_plane blocks = typed_plane("blocks", tensor);
    blocks.type = PT_U8;
    blocks.columns = blocks.size ? pt_plane_offset(&blocks, pt_tensor_row_length(tensor)) : 1;
    return (struct pt_planes){1, {blocks}};
}

static bool ggml_is_valid(const struct pt_tensor *tensor)
{
    return (!tensor->transposed || tensor->shape.rank == 2) && typed_size_is_valid(tensor) &&
           pt_tensor_row_length(tensor) % pt_type_info(tensor->type)->block_elements == 0;
}

const struct pt_codec_ops pt_ggml_codec = {"ggml", ggml_planes, ggml_is_valid, parse_type, NULL, NULL};

static struct pt_planes opaque_planes(const struct pt_tensor *tensor)
{
    return (struct pt_planes){1, {pt_row_plane("bytes", PT_U8, tensor->opaque.bytes, 1, 1)}};
}

static bool opaque_is_valid(const struct pt_tensor *tensor)
{
    return !tensor->transposed && tensor->opaque.type_name && tensor->opaque.bytes <= INT64_MAX;
}

const struct pt_codec_ops pt_opaque_codec = {"opaque", opaque_planes, opaque_is_valid, NULL, NULL, NULL};

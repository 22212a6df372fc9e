/* Canonical tensors, and the planes that their codecs keep them in. */
#ifndef PT_GEOMETRY_TENSOR_H
#define PT_GEOMETRY_TENSOR_H

#include "base/text.h"
#include "geometry/types.h"

enum { PT_MAX_RANK = 64, PT_MAX_PLANES = 4 };

/* Row-major. Rank 0 is a scalar. */
struct pt_shape {
    unsigned rank;
    const uint64_t *dims;
};

/* False on overflow. */
bool pt_shape_elements(struct pt_shape shape, uint64_t *elements);
bool pt_shape_equal(struct pt_shape a, struct pt_shape b);

/* "[2, 3]", cut short with "..." if it does not fit. */
struct pt_shape_text {
    char text[96];
};
struct pt_shape_text pt_shape_text(struct pt_shape shape);

enum pt_codec {
    PT_CODEC_PLAIN,  /* one plane: the elements */
    PT_CODEC_GGML,   /* one plane: little-endian blocks, which run along the stored rows */
    PT_CODEC_OPAQUE, /* one plane: bytes that we can name but not decode, in the source's order */
    PT_CODEC_AFFINE, /* three planes: 4-bit codes, and a scale and a zero point for each group of a row */
    PT_CODEC_COUNT,
};

struct pt_tensor {
    const char *name;
    const char *stored_name; /* in the source's header, if that differs */
    struct pt_shape shape;
    uint64_t elements;
    enum pt_codec codec;
    enum pt_type type; /* of an affine tensor's scales; not for an opaque tensor */
    bool transposed;   /* pending: the planes hold the transpose of this matrix */
    struct {
        const char *type_name;
        uint64_t bytes;
    } opaque;
    struct {
        uint32_t group;
        char type_name[20];
    } affine;
    uint32_t first_plane; /* in the numbering of all the pack's planes */
};

/* Every `block_elements` elements of the tensor own the next `block_bytes` bytes of the plane. So a range of
 * elements is one range of bytes in each plane, which is what lets any tensor be streamed. */
struct pt_plane {
    const char *name;
    enum pt_type type; /* with `columns`, how an outside reader sees it */
    uint64_t columns;  /* 0 if it has the tensor's own shape */
    uint64_t size;
    uint64_t block_elements, block_bytes;
};

struct pt_planes {
    unsigned count;
    struct pt_plane items[PT_MAX_PLANES];
};

struct pt_planes pt_tensor_planes(const struct pt_tensor *tensor);

enum { PT_PLANE_CODES, PT_PLANE_SCALES, PT_PLANE_ZEROS }; /* of an affine tensor */

/* Gives a matrix the affine codec, whose type is named like "U4g128-BF16". */
void pt_tensor_make_affine(struct pt_tensor *tensor, uint32_t group, enum pt_type scale_type);
/* The same from such a name; false if it is not one. */
bool pt_tensor_parse_affine(struct pt_tensor *tensor, const char *type_name);

static inline uint64_t pt_plane_offset(const struct pt_plane *plane, uint64_t element)
{
    return element / plane->block_elements * plane->block_bytes;
}

/* Whether the codec can hold the shape, in a size that fits 63 bits. pt_tensor_planes() relies on it. */
bool pt_tensor_is_valid(const struct pt_tensor *tensor);
/* The positions that the planes are addressed by: the elements, or an opaque tensor's bytes. */
uint64_t pt_tensor_extent(const struct pt_tensor *tensor);
uint64_t pt_tensor_bytes(const struct pt_tensor *tensor);
bool pt_tensor_is_decodable(const struct pt_tensor *tensor);
const char *pt_tensor_type_name(const struct pt_tensor *tensor);

const char *pt_codec_name(enum pt_codec codec);
bool pt_codec_from_name(const char *name, enum pt_codec *codec);
enum pt_codec pt_codec_of_type(enum pt_type type);

#endif

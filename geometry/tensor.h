/* Canonical tensors, and the planes that their codecs keep them in. */
#ifndef PT_GEOMETRY_TENSOR_H
#define PT_GEOMETRY_TENSOR_H

#include "base/bytes.h"
#include "base/memory.h"
#include "base/text.h"
#include "geometry/types.h"

enum { PT_MAX_RANK = 64, PT_MAX_PLANES = 5, PT_MAX_CODEC_PARAMS = 7 };

/* Row-major. Rank 0 is a scalar. */
struct pt_shape {
    unsigned rank;
    const uint64_t *dims;
};

#define PT_SHAPE(...) \
    ((struct pt_shape){sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t), \
                       (const uint64_t[]){__VA_ARGS__}})

/* Sets `copy` to a shape that lasts as long as the arena. False if memory ran out. */
bool pt_shape_copy(struct pt_shape *copy, struct pt_shape shape, struct pt_arena *arena);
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
    /* The rest have several planes; geometry/codecs/ has a file for each. */
    PT_CODEC_AFFINE,  /* integer codes, with a scale and a zero point or offset for each group of a row */
    PT_CODEC_SCALED,  /* narrow floats, with a scale for each block of rows and columns */
    PT_CODEC_TABLE,   /* 4-bit indexes of a table, with a scale for each run of elements */
    PT_CODEC_TRELLIS, /* EXL3 */
    PT_CODEC_NESTED,  /* 4-bit codes whose scales and offsets are bytes, with scales of their own */
    PT_CODEC_COUNT,
};

struct pt_affine {
    uint32_t group;
    uint8_t bits;
    bool offsets;     /* a float is added, where others subtract a zero point */
    bool float_zeros; /* the zero points have the scales' type */
    bool shuffled;    /* a plane gives each column's group */
};

struct pt_scaled {
    enum pt_type code_type;
    uint32_t block_rows, block_columns;                              /* 0 for all of them */
    enum { PT_GLOBAL_NONE, PT_GLOBAL_TIMES, PT_GLOBAL_OVER } global; /* one further scale, of the scales */
    enum pt_scale_use use;
};

enum { PT_NESTED_GROUP = 32, PT_NESTED_BLOCK = 256 };

struct pt_table {
    uint32_t block;
    uint32_t nested_block; /* 0 unless the scales are themselves indexes of a table */
    float nested_offset;
};

enum {
    PT_TRELLIS_SIDE = 128,
    PT_TRELLIS_BLOCK = PT_TRELLIS_SIDE * PT_TRELLIS_SIDE,
    PT_TRELLIS_MAX_COLUMNS = 1 << 17
};

/* Its planes hold a padded matrix, in blocks of 128 by 128, a row of blocks after another. */
struct pt_trellis {
    uint32_t rows, columns;
    uint32_t first_row, first_column; /* where that lies in the canonical matrix; what lies outside is cut */
    uint8_t rate;                     /* 16 times the bits a weight */
    uint8_t codebook;                 /* an enum pt_codebook */
    uint8_t shift;                    /* pending: the values are to be multiplied by 2^shift */
    bool repeats_scales; /* a rank, which must repeat the first one's scales on the side that is not cut */
};

struct pt_tensor {
    const char *name;
    const char *stored_name; /* in the source's header, if that differs */
    struct pt_shape shape;
    uint64_t elements;
    enum pt_codec codec;
    enum pt_type
        type; /* of the elements or blocks; else of the scales; for a table, what values are rounded to */
    bool transposed; /* pending: the planes have the last two axes exchanged */
    bool plus_one;   /* pending: the planes hold the canonical values plus 1 */
    /* A trellis matrix may be in slices. Each is an entry of the pack's tensors, with the whole one's name
     * and shape, and they follow each other from 0. */
    uint16_t slice;
    uint32_t first_plane; /* in the numbering of all the pack's planes */
    union {
        struct {
            const char *type_name;
            uint64_t bytes;
        } opaque;
        struct pt_affine affine;
        struct pt_scaled scaled;
        struct pt_table table;
        struct pt_trellis trellis;
    };
    char type_name[40];             /* of a codec with several planes; see pt_tensor_name_type() */
    const struct pt_update *update; /* pending: what a merged adapter does to its values; may be NULL */
};

/* Every `block_elements` elements of the tensor own the next `block_bytes` bytes of the plane. So a range of
 * elements is one range of bytes in each plane, which is what lets any tensor be streamed. A small plane that
 * every element needs is shared: it has no `block_elements`, and every range gets all of it. */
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

enum { PT_PLANE_CODES, PT_PLANE_SCALES }; /* of every codec that has several; then, by codec: */
enum { PT_PLANE_ZEROS = 2, PT_PLANE_GROUPS };
enum { PT_PLANE_GLOBAL = 2 };
enum { PT_PLANE_TABLE = 2, PT_PLANE_NESTED_SCALES, PT_PLANE_NESTED_TABLE };
enum { PT_PLANE_OUTPUT_SCALES = 2 };
enum { PT_PLANE_OFFSETS = 2, PT_PLANE_BLOCK_SCALES, PT_PLANE_BLOCK_OFFSETS };

/* Where the block of `element` starts, or the plane's size for the tensor's end. Not for a shared plane. */
static inline uint64_t pt_plane_offset(const struct pt_plane *plane, uint64_t element)
{
    uint64_t offset = pt_divide_up(element, plane->block_elements) * plane->block_bytes;
    return offset < plane->size ? offset : plane->size;
}

/* Sets `type_name`, such as "U4g128-BF16", once the codec and its members are set. */
void pt_tensor_name_type(struct pt_tensor *tensor);
/* What the type's name leaves out, as numbers. Returns how many. */
size_t pt_tensor_params(const struct pt_tensor *tensor, uint64_t params[PT_MAX_CODEC_PARAMS]);
/* The inverse of both, for the tensor's codec. False if they are not ones that it would give. Not for an
 * opaque tensor. */
bool pt_tensor_parse_type(struct pt_tensor *tensor, const char *type_name,
                          const uint64_t params[PT_MAX_CODEC_PARAMS]);
/* Gives a matrix 4-bit affine codes with zero points. */
void pt_tensor_make_affine(struct pt_tensor *tensor, uint32_t group, enum pt_type scale_type);

/* What follows the last dot, such as "weight"; all of `name` if it has none. */
static inline const char *pt_last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static inline const char *pt_stored_name(const struct pt_tensor *tensor)
{
    return tensor->stored_name ? tensor->stored_name : tensor->name;
}

/* Its one plane holds its elements, unquantised. */
static inline bool pt_is_unquantised(const struct pt_tensor *tensor)
{
    return tensor->codec == PT_CODEC_PLAIN;
}

/* As opposed to integers, or to elements that have no float32 reading. */
static inline bool pt_holds_reals(const struct pt_tensor *tensor)
{
    return !pt_is_unquantised(tensor) || pt_type_info(tensor->type)->type_class == PT_CLASS_FLOAT;
}

/* Its one plane holds elements or blocks of its type, which can be copied as they are. */
static inline bool pt_is_stored_as_type(const struct pt_tensor *tensor)
{
    return tensor->codec == PT_CODEC_PLAIN || tensor->codec == PT_CODEC_GGML;
}

/* Affine with 4-bit codes, whole zero points and groups in order. */
static inline bool pt_is_plain_4_bit(const struct pt_tensor *tensor)
{
    return tensor->codec == PT_CODEC_AFFINE && tensor->affine.bits == 4 && !tensor->affine.offsets &&
           !tensor->affine.float_zeros && !tensor->affine.shuffled;
}

/* The length of the rows that the planes hold. */
uint64_t pt_tensor_row_length(const struct pt_tensor *tensor);
/* How many of them a matrix has. */
static inline uint64_t pt_matrix_rows(const struct pt_tensor *tensor)
{
    return tensor->shape.dims[tensor->transposed];
}
/* The canonical elements that this entry holds: all of them, unless it is a slice. */
uint64_t pt_tensor_own_elements(const struct pt_tensor *tensor);
const char *pt_codebook_name(enum pt_codebook codebook);
bool pt_trellis_rate_is_known(uint64_t rate, enum pt_codebook codebook);

/* Whether the codec can hold the shape, in a size that fits 63 bits. pt_tensor_planes() relies on it. */
bool pt_tensor_is_valid(const struct pt_tensor *tensor);
/* The positions that the planes are addressed by: the elements, with a trellis's padding, or an opaque
 * tensor's bytes. */
uint64_t pt_tensor_extent(const struct pt_tensor *tensor);
uint64_t pt_tensor_bytes(const struct pt_tensor *tensor);
bool pt_tensor_is_decodable(const struct pt_tensor *tensor);
const char *pt_tensor_type_name(const struct pt_tensor *tensor);
/* "transposed", "plus_one" or nothing: the word that the content id has for a pending transform. */
const char *pt_tensor_pending(const struct pt_tensor *tensor);

const char *pt_codec_name(enum pt_codec codec);
bool pt_codec_from_name(const char *name, enum pt_codec *codec);
enum pt_codec pt_codec_of_type(enum pt_type type);

#endif

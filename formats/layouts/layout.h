/* Layouts: pairs of inverse functions between source bytes and planes, applied one slab at a time. */
#ifndef PT_FORMATS_LAYOUTS_LAYOUT_H
#define PT_FORMATS_LAYOUTS_LAYOUT_H

#include "base/bytes.h"
#include "formats/codecs/decoders.h"
#include "geometry/pack.h"
#include "golden/reference.h"

/* A slab is this large where it can be, so that it stays in a core's cache from read to write. */
#define PT_SLAB_BYTES (256 * PT_KIB)
/* A step must fit in memory three times over on each thread. */
#define PT_MAX_STEP_BYTES (16 * PT_MIB)

/* A segment is a sequence of equal steps, each of which unpacks on its own: a block, a head, a tile. */
struct pt_stepping {
    uint64_t count;
    uint64_t per_slab;
    uint64_t elements[PT_MAX_SEGMENT_TENSORS]; /* that a step gives each tensor; the last may give fewer */
    /* A part is `runs` equal runs, one after the other, and each step has `bytes` of every run; the last has
     * fewer if `run_bytes` is set and falls short. A part that every step needs whole has only `run_bytes`.
     */
    struct pt_part_steps {
        uint64_t bytes, runs, run_bytes;
    } parts[PT_MAX_PARTS];
};

/* The elements that a slab gives one tensor. */
struct pt_piece {
    const struct pt_tensor *tensor;
    uint64_t first, count;
    unsigned plane_count;
    struct {
        uint8_t *bytes;
        uint64_t offset, size; /* within the whole plane */
        bool repeated;         /* a shared plane, which the tensor's first piece has too */
    } planes[PT_MAX_PLANES];
};

/* Consecutive steps of one segment, in memory. */
struct pt_slab {
    const struct pt_segment *segment;
    struct pt_stepping stepping;
    uint64_t first_step, steps;
    uint8_t *parts[PT_MAX_PARTS]; /* the source bytes; a part's runs lie side by side */
    uint8_t *repacked[PT_MAX_PARTS];
    uint64_t part_sizes[PT_MAX_PARTS];
    struct pt_piece pieces[PT_MAX_SEGMENT_TENSORS];
    const struct pt_view *view; /* which may have its source bytes; NULL unless a walk visits it */
    bool reads_on;              /* without a view: the slabs that follow it will probably be read too */
    bool is_thin;               /* it is a sample that loads only some runs: see pt_thin_runs() */
    void *scratch;              /* of the thread that visits it, if the walk asked for any */
    uint8_t *memory;
    size_t capacity;
};

struct pt_layout_ops {
    const char *name;
    /* Fills `stepping`, but for `per_slab`. False if the layout cannot hold such tensors. */
    bool (*plan)(const struct pt_segment *segment, const struct pt_tensor *tensors,
                 struct pt_stepping *stepping);
    /* From the slab's parts to its planes, and from the planes to `parts`. NULL where they are the same
     * bytes. */
    void (*unpack)(const struct pt_slab *slab);
    void (*repack)(const struct pt_slab *slab, uint8_t *const parts[]);
    /* How the reference finds a piece's elements in the slab's source bytes. */
    void (*describe)(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job);
    /* The bits of a part's byte `at` that no plane holds, and that repack() fills as the format says. NULL if
     * there are none. */
    uint8_t (*padding_bits)(const struct pt_slab *slab, unsigned part, uint64_t at);
    /* For codes that stand for other codes: decodes and encodes those too. Returns where the first part then
     * first differs, or its size. */
    uint64_t (*find_unstable)(const struct pt_slab *slab, const struct pt_decoders *decoders);
    enum {
        PT_PADDING_IS_ZERO,
        PT_PADDING_IS_ANYTHING,
        PT_PADDING_IS_INFERRED, /* as zeros, from a shape and a codec that the file does not state */
    } padding;
    bool steps_are_tiles; /* a step's bytes do not follow the rows, and padding fills up the last step */
};

extern const struct pt_layout_ops pt_verbatim_layout, pt_swapped_layout, pt_rope_rows_layout,
    pt_transposed_layout, pt_npu_tiles_layout, pt_npu_fused_tiles_layout, pt_nbits_layout, pt_gptq_layout,
    pt_awq_layout, pt_compressed_layout, pt_exl3_layout, pt_padded_rows_layout, pt_joined_layout,
    pt_q4nx_half_layout, pt_q4nx_column_layout;

/* The 32-bit words that hold `fields` of `bits` each: `per_word` to a word, or one bit stream if that is 0.
 */
static inline uint64_t pt_packed_words(uint64_t fields, unsigned bits, unsigned per_word)
{
    return per_word ? pt_divide_up(fields, per_word) : pt_divide_up(fields * bits, 32);
}

/* The job for a piece's planes, which a layout then points at its own parts. */
struct pt_reference_job pt_describe_planes(const struct pt_piece *piece);
/* The `describe` of a layout for which the reference reads the planes. */
void pt_describe_as_planes(const struct pt_slab *slab, unsigned piece, struct pt_reference_job *job);

const struct pt_layout_ops *pt_layout_ops(enum pt_layout layout);
bool pt_layout_from_name(const char *name, enum pt_layout *layout);

/* False unless the steps cover the segment's parts exactly. */
bool pt_plan_segment(const struct pt_pack *pack, const struct pt_segment *segment,
                     struct pt_stepping *stepping);
uint64_t pt_step_bytes(const struct pt_segment *segment, const struct pt_stepping *stepping);
/* Reports, under `code`, each segment that cannot be planned; and each whose step passes the limit. */
bool pt_check_segments(const struct pt_pack *pack, const struct pt_file_map *map, enum pt_code code);

#endif

/* The values of a weight that is put together from parts of a pack's tensors. */
#ifndef PT_FORMATS_ROWS_GATHER_H
#define PT_FORMATS_ROWS_GATHER_H

#include "formats/rows/values.h"
#include "geometry/moves.h"

/* From a canonical value to what GGUF holds, or with `undone` the other way. */
struct pt_value_step {
    enum pt_step_kind kind;
    bool undone;
    float factor;
};

/* Elements of one tensor, and where they go. Its places count along the rows that its planes hold. */
struct pt_placement {
    const struct pt_tensor *source;
    struct pt_copy copy;
    struct pt_value_step step;
    size_t target; /* in a plan */
};

/* Returns the largest change that float32 made; infinity if a finite value has no finite result. */
float pt_apply_step(struct pt_value_step step, float *values, size_t count);

/* Whether the values in the source's planes are not the ones that are wanted. */
static inline bool pt_placement_changes_values(const struct pt_placement *placement)
{
    bool wants_plus_one = placement->step.kind == PT_STEP_PLUS_ONE && !placement->step.undone;
    return placement->source->update ||
           (placement->source->plus_one ? !wants_plus_one : placement->step.kind != PT_STEP_NONE);
}

struct pt_gathering {
    const struct pt_pack *pack;
    const struct pt_decoders *decoders;
    const struct pt_placement *parts;
    size_t part_count;
    bool sparse; /* the reads are few and far apart */
};

/* The weight's elements from `first`, with zeros where no part has any. A transposed matrix is read whole for
 * each call, so ask for about PT_TRANSPOSED_BAND at a time. `error` is raised as pt_apply_step() says. */
bool pt_gather(struct pt_gathering weight, uint64_t first, size_t count, float *values, float *error);

#endif

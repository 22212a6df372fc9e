/* Small packs that between them have every codec and every layout. No cmocka: scripts/gpu-check uses them
 * too. */
#ifndef PT_TESTS_GOLDEN_GPU_SAMPLES_H
#define PT_TESTS_GOLDEN_GPU_SAMPLES_H

#include "pipeline/prove/pack_proof.h"

/* Writes sample `index`, counted from 0, as the folder `folder`. Gives its name, or NULL after the last. */
const char *write_sample(unsigned index, const char *folder);

/* A GGUF file whose tensor "marked" is Q8_0, over more than one slab, and has MARKED_VALUE at `element`
 * alone. */
enum { MARKED_ROWS = 1031, MARKED_COLUMNS = 1056, MARKED_VALUE = 1024 };
void write_marked(const char *path, uint64_t element);
/* Decoders that give 1024.00012, one bit more, for that value. They live in scratch memory. */
const struct pt_decoders *decoders_wrong_at_mark(void);

#endif

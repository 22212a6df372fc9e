/* EXL3 packs: safetensors in which each quantised linear layer is a trellis and two vectors of scales.
 * docs/formats/exl3.md describes them. */
#ifndef PT_FORMATS_CHECKPOINT_EXL3_EXL3_H
#define PT_FORMATS_CHECKPOINT_EXL3_EXL3_H

#include "formats/checkpoint/conventions/modules.h"

/* One stored layer: a whole matrix, or a slice or rank of one. */
struct pt_exl3_layer {
    const char *matrix; /* the module of the whole, without its final dot; first, for searching */
    enum { PT_EXL3_WHOLE, PT_EXL3_SLICE, PT_EXL3_RANK } kind;
    uint64_t number;
    struct pt_module module;
    const struct pt_tensor *input_scales, *output_scales, *marker, *bias;
    const struct pt_tensor *input_signs, *output_signs; /* F16 scales win over signs beside them */
    struct pt_trellis trellis;
    bool sound;
    bool contradicted; /* by quantization_config.json, as has been reported */
    bool inventoried;  /* quantization_config.json lists its tensors */
    /* In a matrix's first layer, if all of its layers are sound: the padded size of the whole. */
    uint64_t all_rows, all_columns;
};

struct pt_exl3 {
    struct pt_modules *all;
    struct pt_pack *pack;
    PT_LIST(struct pt_exl3_layer) layers; /* by matrix, then by number */
    uint8_t markers[1024];                /* the bytes from the last marker that had to be read */
    struct pt_range markers_range;
};

uint32_t pt_codebook_multiplier(enum pt_codebook codebook);
/* The layer of that module, or NULL. */
struct pt_exl3_layer *pt_exl3_find_layer(const struct pt_exl3 *exl3, const char *module);

/* layer.c */

/* Takes the matrix, kind and number from a module's name, of `length` bytes without its final dot. */
bool pt_exl3_parse_name(struct pt_exl3_layer *layer, const char *name, size_t length, struct pt_arena *arena);
/* Finds the layer's tensors and checks them against each other. */
bool pt_exl3_read_layer(struct pt_exl3 *exl3, struct pt_exl3_layer *layer);

/* sizes.c */

/* What a matrix is by its name: how it may be cut, and its true size by the config, 0 where not known. */
struct pt_exl3_role {
    enum { PT_EXL3_CUT_UNKNOWN, PT_EXL3_CUT_ROWS, PT_EXL3_CUT_COLUMNS } cut;
    uint64_t rows, columns;
    uint8_t shift;
};
struct pt_exl3_role pt_exl3_role(const struct pt_config *config, const char *matrix);
/* Whether some size in the config would be padded to `stored`. */
bool pt_exl3_may_be_padded(const struct pt_config *config, uint64_t stored);

/* witnesses.c */

void pt_exl3_check_inventory(struct pt_exl3 *exl3);
void pt_exl3_check_config(struct pt_exl3 *exl3);
void pt_exl3_check_neighbours(const struct pt_exl3 *exl3);
/* Upstream loads every safetensors file of the folder, whether the index lists it or not. */
void pt_exl3_check_unlisted_files(const struct pt_exl3 *exl3);

#endif

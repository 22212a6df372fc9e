/* Qwen4Exp's hashed n-gram table, and the constants of its hash. */
#ifndef PT_GEOMETRY_NGRAM_H
#define PT_GEOMETRY_NGRAM_H

#include "geometry/model.h"

enum { PT_MAX_NGRAM_SIZE = 16, PT_MAX_NGRAM_HEADS = 256, PT_MAX_NGRAM_TABLES = 16 };
#define PT_MAX_NGRAM_BASE ((uint64_t)1 << 31)
#define PT_DEFAULT_NGRAM_SEED 1234

struct pt_ngram {
    uint64_t vocabulary, eos;
    uint64_t size; /* the tokens of the longest n-gram, which is the convolution's dilation */
    uint64_t heads_per_ngram;
    uint64_t heads; /* (size - 1) * heads_per_ngram */
    uint64_t multipliers[PT_MAX_NGRAM_SIZE];
    uint64_t primes[PT_MAX_NGRAM_HEADS], offsets[PT_MAX_NGRAM_HEADS];
    uint64_t used_rows, rows;
    uint64_t shard_rows;     /* row g is row g % shard_rows of shard g / shard_rows; GGUF has one shard */
    uint64_t channels, taps; /* of the convolution that follows the table */
};

uint64_t pt_splitmix64(uint64_t x);
/* These need the sizes above, within their limits. `table` counts the layers that have one, from 0. */
void pt_ngram_set_multipliers(struct pt_ngram *ngram, uint64_t seed, uint64_t table);
/* Also the offsets and `used_rows`. */
void pt_ngram_set_primes(struct pt_ngram *ngram, uint64_t base, uint64_t table);

/* False unless that layer, counted from 0, has a table. The constants are recomputed from config.json; a GGUF
 * file has no seed, so there they are its own. */
bool pt_model_ngram(const struct pt_model *model, uint64_t layer, struct pt_ngram *ngram);

/* The hook `ngram`. */

/* Checks the table's settings. */
bool pt_ngram_check(const struct pt_model *model);
/* Makes the stored constants witnesses against the recomputed ones. */
void pt_ngram_witness(const struct pt_model *model);
/* For formulas: ngram.rows, .eos, .multipliers, .primes, .offsets and .has_default_seed. They are of this
 * layer's table, or else of the first, and null if there is none. */
bool pt_ngram_has_name(const char *name);
struct pt_result pt_ngram_value(const struct pt_scope *scope, const char *name);

#endif

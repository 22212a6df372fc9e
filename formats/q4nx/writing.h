/* The steps of planning a q4nx export. */
#ifndef PT_FORMATS_Q4NX_WRITING_H
#define PT_FORMATS_Q4NX_WRITING_H

#include "formats/q4nx/q4nx.h"

#define PT_Q4NX_CONVERTER "packtool"

/* The keys of config.json that FastFlowLM takes for 0 if they are absent. Ends with NULL. */
extern const char *const pt_q4nx_sizes[];

/* A model by a config.json alone, with the defaults of the plan's family. It must stay where it was opened.
 */
struct pt_q4nx_settings {
    struct pt_config config;
    struct pt_model model;
    struct pt_rope rope;
};

/* new_config.c */

/* `root` must outlive the settings. Close them in either case. */
bool pt_open_q4nx_settings(struct pt_q4nx_settings *settings, const struct pt_plan *plan, const cJSON *root,
                           const char *file);
void pt_close_q4nx_settings(struct pt_q4nx_settings *settings);
bool pt_uses_silu(const struct pt_model *model);
/* States the sizes, and drops what described the source's own storage. */
void pt_begin_q4nx_config(const struct pt_plan *plan, cJSON *config);
/* Refuses what no q4nx runtime computes, and states the rope and the epsilon where they look for them. */
bool pt_settle_q4nx_config(const struct pt_plan *plan, cJSON *config);

/* targets.c */

/* Adds every tensor but the rope's table. */
bool pt_add_q4nx_targets(struct pt_plan *plan);
bool pt_add_q4nx_rope_table(struct pt_plan *plan, const cJSON *config);
/* For targets that have their types. */
bool pt_add_q4nx_file(struct pt_plan *plan);
bool pt_write_q4nx_band(const struct pt_plan *plan, const struct pt_target *target, uint64_t first_row,
                        uint64_t rows, const uint8_t *blocks);

/* new_tokenizer.c */

/* Adds the files that are copied. */
bool pt_add_q4nx_sides(struct pt_plan *plan);
/* Adds tokenizer.json and tokenizer_config.json, and gives `config` the same ids. */
bool pt_add_q4nx_tokenizer(struct pt_plan *plan, cJSON *config);

/* stock.c */

/* Holds the model against the stock one, adds its kernels, and returns its config with the model's own ids
 * and context, for the caller to cJSON_Delete(). NULL on an error. */
cJSON *pt_take_stock(struct pt_plan *plan, const cJSON *config);

#endif

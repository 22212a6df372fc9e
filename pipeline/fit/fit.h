/* Whether a model fits in so much memory, as its export would be and in each of the usual recipes. */
#ifndef PT_PIPELINE_FIT_FIT_H
#define PT_PIPELINE_FIT_FIT_H

#include "formats/model/footprint.h"

enum { PT_USUAL_CONTEXT = 8192 };

struct pt_fit_request {
    const struct pt_writer *writer;
    uint64_t memory;
    uint64_t context; /* 0 for the usual one, or the model's own if that is shorter */
    enum pt_cpu_level cpu;
};

struct pt_fit_choice {
    const struct pt_recipe *recipe; /* NULL for the types that an export takes by itself */
    struct pt_memory_needs needs;
    bool fits;
    bool requantises;
    uint64_t longest_context; /* that fits, up to the model's own or the one asked for; 0 if none does */
};

struct pt_fit {
    struct pt_fit_request request;
    uint64_t context, own_context;
    /* NULL if all was counted. Else only the first choice's weights may be known, and the advice may be NULL.
     */
    const char *obstacle, *advice;
    bool needs_export; /* the pack is not in the writer's format */
    bool has_tower;    /* which is not counted */
    enum pt_type main_type;
    /* The first has no recipe. The others follow from the best to the smallest, and none quantises upwards.
     */
    struct pt_fit_choice choices[1 + PT_USUAL_RECIPE_COUNT];
    size_t choice_count;
    bool is_refused; /* the obstacle is one that an export would meet */
    struct pt_arena arena;
};

/* For a pack without errors. What an export would refuse is an obstacle, and no finding. False only for a
 * fault of the machine. Free the fit in either case. */
bool pt_find_fit(struct pt_fit *fit, const struct pt_pack *pack, const struct pt_run *run,
                 struct pt_fit_request request);
void pt_fit_free(struct pt_fit *fit);

/* Even a model with an obstacle is known not to fit if its weights alone do not. */
bool pt_fit_is_known(const struct pt_fit *fit);
/* The best that fits, or NULL. */
const struct pt_fit_choice *pt_best_choice(const struct pt_fit *fit);
/* The best of those that fit nearly the longest context, or NULL if none fits one that is of use. */
const struct pt_fit_choice *pt_roomiest_choice(const struct pt_fit *fit);

#endif

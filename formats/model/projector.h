/* A vision tower as llama.cpp has it: a model of its own, in a second file. It has its own description and
 * its own plan, whose targets then join those of the language model's. */
#ifndef PT_FORMATS_MODEL_PROJECTOR_H
#define PT_FORMATS_MODEL_PROJECTOR_H

#include "formats/model/plan.h"

#define PT_PROJECTOR_PREFIX "mmproj-"
#define PT_WITHOUT_PROJECTOR "--no-mmproj exports the language model alone."

/* These three are for both directions. */

/* Gives the plan a projector with no weights yet, which come from `pack`. NULL if memory ran out. */
struct pt_plan *pt_begin_projector(struct pt_plan *plan, const struct pt_pack *pack);
/* Gives the errors after `last` the advice to leave the projector out. Returns whether there is no error. */
bool pt_advise_on_projector(struct pt_findings *findings, const struct pt_finding *last);
/* Appends the projector's targets, which have their types, its omissions and any file. */
bool pt_take_in_projector(struct pt_plan *plan);

/* From a checkpoint, for a plan that has accounted for it. Gives the plan a projector with its weights listed
 * for GGUF, if the pack has a tower that a description serves. */
bool pt_list_projector(struct pt_plan *plan);

/* To a checkpoint. The first is for a plan whose targets have their types, and the second for one that has
 * its tokenizer's files. Both change the language model's config into that of the whole. */
bool pt_join_projector(struct pt_plan *plan, cJSON *config);
bool pt_add_processor_files(struct pt_plan *plan, cJSON *config);

/* What its files share. A projector's settings lie in config.json, or under one of these roots. */
enum pt_root {
    PT_ROOT_PREPROCESSOR,
    PT_ROOT_PROCESSOR,
    PT_ROOT_VIDEO_PREPROCESSOR,
    PT_ROOT_TOKENIZER,
    PT_ROOT_COUNT
};
extern const struct pt_processor_root {
    const char *root, *file;
} pt_processor_roots[PT_ROOT_COUNT];

extern const struct pt_reason pt_audio_reason;

#define PT_OWN_PROJECTOR "Get the projector that was made with this model. " PT_WITHOUT_PROJECTOR
bool pt_check_projector_width(const struct pt_plan *plan);

#endif

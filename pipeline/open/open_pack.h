/* From a path to one pack, read by its format's reader. */
#ifndef PT_PIPELINE_OPEN_OPEN_PACK_H
#define PT_PIPELINE_OPEN_OPEN_PACK_H

#include "geometry/model.h"
#include "geometry/pack.h"

struct pt_open_options {
    const char *select; /* which of a folder's packs; may be NULL */
    bool keep_all;      /* every file of the folder belongs to the pack */
    bool no_family_rules;
    bool for_output; /* what it leaves out would be missing from an output */
    bool no_origin;  /* the proofs leave out the origin check */
    bool survey;     /* several packs are no fault: each is measured, and listed in the pack's `survey` */
    bool counts_all; /* a folder is refused as several packs wherever pt_holds_more() says so */
    bool select_if_several;                    /* a path of one pack ignores `select` */
    bool is_one_of_many;                       /* of a command, so that a description need not be for it */
    const struct pt_description *descriptions; /* the user's; may be NULL */
    bool as_projector;                         /* it is read by the rules of one, as no pack otherwise is */
    const struct pt_comparison *against;       /* gives the origin, in place of the records; may be NULL */
    struct pt_listing *listing; /* for a `select` that is a whole label, of one of many packs; may be NULL */
    bool is_container;      /* the path names one, which needs no neighbours, so its folder is not listed */
    const char *state_dict; /* which of a checkpoint's nested dicts; may be NULL */
};

/* Reads the headers of whatever `path` is and cross-checks them. False if the pack has errors; it then still
 * holds all that could be measured. End with pt_pack_free() in either case. */
bool pt_open_pack(struct pt_pack *pack, const char *path, struct pt_open_options options,
                  struct pt_findings *findings);

/* What measuring finds where a path holds several packs. */
struct pt_surveyed {
    const char *select;
    const char *format, *family; /* either may be NULL */
    uint64_t bytes, tensors, weights;
    enum pt_status status;
};

struct pt_survey {
    size_t count;
    struct pt_surveyed packs[];
};

/* The model of an open pack, for what follows from its geometry. A container gives that of its source. It
 * must stay where it was opened. */
struct pt_open_model {
    struct pt_model model;
    struct pt_config config;
};

/* For a pack without errors. False if no family's rules were applied to it, which is not reported, or if its
 * config cannot be read. Close it in either case. */
bool pt_open_model(struct pt_open_model *opened, const struct pt_pack *pack);
void pt_close_model(struct pt_open_model *opened);

#endif

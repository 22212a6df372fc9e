/* The outputs `pages` and `decoded`: entries as an fp8_ds_mla cache holds them, and as it gives them back. */
#ifndef PT_PIPELINE_VECTORS_PAGES_H
#define PT_PIPELINE_VECTORS_PAGES_H

#include "golden/ops/fp8_ds_mla.h"
#include "pipeline/vectors/job.h"

struct pt_pages {
    uint64_t page_entries;
    struct pt_vector *bytes, *decoded;
    const struct pt_vector *entries; /* the output that they encode; NULL if that is an input */
    uint64_t checked_stride;         /* an engine may leave the padding out */
};

/* `usual` is the entries in a page unless the user says otherwise. Puts that among the parameters. */
uint64_t pt_choose_page_entries(struct pt_vector_job *job, uint64_t usual);
/* `pages` has its size and `entries` already. */
void pt_declare_pages(struct pt_vector_job *job, struct pt_pages *pages, uint64_t count);
bool pt_emit_page_entry(struct pt_vector_job *job, struct pt_pages *pages, uint64_t slot,
                        const struct pt_answer entry[PT_MLA_VALUES]);

#endif

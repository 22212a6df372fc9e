/* The proving pass: read, unpack, repack and compare, decode and compare, digest, and hand to a sink. */
#ifndef PT_PIPELINE_PROVE_PROVE_H
#define PT_PIPELINE_PROVE_PROVE_H

#include "formats/rows/digests.h"
#include "pipeline/prove/origin_check.h"

struct pt_proof {
    bool complete; /* the pass ran to its end, so the counts below hold */
    uint64_t round_trip_bytes, verbatim_bytes;
    uint64_t round_trip_faults, value_faults, digest_faults; /* tensors */
    struct {
        uint64_t survived, total;
    } units[PT_MAX_UNITS];
    uint64_t padding_bytes; /* that are not zero, in the segments with these indexes: */
    PT_LIST(size_t) patched;
    uint64_t values_compared, values_total;
    bool on_gpu; /* the reference ran on `gpu`; else on the CPU, for that reason if one was given */
    struct pt_gpu_identity gpu;
    struct pt_gpu_reason why_no_gpu;
    uint64_t undecoded_tensors;
    uint64_t nonfinite_values, nonfinite_tensors, zero_matrices, zero_runs;
    uint64_t trained_factors, untrained_factors; /* of an adapter */
    struct pt_origin_check origin;               /* not for a part of the pack */
    bool tied_head_compared;
    double tied_head_correlation;
    bool identified; /* the ids are set; not for a part of the pack, nor for a damaged container */
    struct pt_digest content_id, side_digest;
    struct pt_digester digester;
};

struct pt_proof_request {
    const struct pt_tensor *only;     /* NULL for the whole pack */
    const struct pt_digest *recorded; /* a container's plane digests, or NULL */
    pt_visit_fn *sink;                /* gets each checked slab; may be NULL */
    void *sink_context;
    size_t sink_scratch_bytes;
    struct pt_prelude prelude;         /* of the sink's; it has the same scratch */
    void (*background)(void *context); /* a job to do beside the slabs; may be NULL */
    void *background_context;
};

/* For a pack without errors. False if it has some now. Free the proof in either case. */
bool pt_prove(const struct pt_pack *pack, const struct pt_run *run, struct pt_proof_request request,
              struct pt_proof *proof);
void pt_proof_free(struct pt_proof *proof);

#endif

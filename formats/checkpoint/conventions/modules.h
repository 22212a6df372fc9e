/* What the conventions share while they sort a pack's stored tensors into weights. */
#ifndef PT_FORMATS_CHECKPOINT_CONVENTIONS_MODULES_H
#define PT_FORMATS_CHECKPOINT_CONVENTIONS_MODULES_H

#include "formats/checkpoint/conventions/conventions.h"

enum pt_convention {
    PT_AS_GPTQ,
    PT_AS_AWQ,
    PT_AS_COMPRESSED,
    PT_AS_MLX,
    PT_AS_INT8,
    PT_AS_FP8,
    PT_AS_MXFP4,
    PT_AS_NVFP4,
    PT_AS_BITSANDBYTES,
    PT_AS_EXL3,
    PT_CONVENTION_COUNT,
};

/* A weight that will stand where the stored tensor `position` stood. */
struct pt_joined_weight {
    uint32_t position;
    uint32_t next; /* 1-based index of the next weight of that position; 0 for none */
    struct pt_tensor tensor;
    struct pt_segment segment;
};

struct pt_modules {
    struct pt_pack *pack;
    const struct pt_source *source;
    const struct pt_config *config;
    struct pt_config own_config; /* quantize_config.json or hf_quant_config.json */
    const char *model_type;      /* may be NULL */
    const char *method;          /* as declared; NULL if none is */
    bool *consumed;              /* by stored tensor */
    uint32_t *place_by_name;     /* the same */
    PT_LIST(struct pt_joined_weight) weights;
    struct pt_text scratch;
    bool failed; /* memory ran out */
    struct {
        const struct pt_tensor *anchor;
        int stem;
        size_t first, count;
    } last_module; /* whose members were asked for, and where they are by name */

    uint64_t found[PT_CONVENTION_COUNT]; /* modules */
    unsigned bit_widths;                 /* bit n is set if an affine module has n bits */
    struct pt_fact *gptq_version;
};

/* The module of the stored tensor `anchor`, which holds its codes. */
struct pt_module {
    struct pt_modules *all;
    const struct pt_tensor *anchor;
    int stem; /* the length of the anchor's name up to its last part */
};

struct pt_module pt_module_of(struct pt_modules *all, const struct pt_tensor *anchor);

/* A key of the quantisation settings, from whichever file has them. NULL if it is absent or null. */
const cJSON *pt_quant_setting(const struct pt_modules *all, const char *key);
const char *pt_quant_text(const struct pt_modules *all, const char *key);
/* The same, but an entry for the module itself, as MLX writes them, comes first. */
const cJSON *pt_module_setting(const struct pt_module *module, const char *key);
/* The next of the quantisation settings whose path ends so, after `previous`; or NULL. */
const struct pt_config_entry *pt_next_quant_setting(const struct pt_modules *all, const char *suffix,
                                                    const struct pt_config_entry *previous);
/* Whether the config has compressed-tensors schemes for weights of `bits`, and `holds` for the setting `key`
 * of every one. It gets NULL for a setting that is absent. */
bool pt_every_scheme(const struct pt_modules *all, unsigned bits, const char *key,
                     bool (*holds)(const cJSON *setting));
bool pt_method_is(const struct pt_modules *all, const char *method);

/* The stored tensors whose names start with the module's stem. */
const struct pt_named_tensor *pt_members(const struct pt_module *module, size_t *count);
/* The module's stored tensor with that last part, or NULL. */
const struct pt_tensor *pt_member(const struct pt_module *module, const char *name);
/* The same, and reports that `convention` needs it if it is absent. */
const struct pt_tensor *pt_required_member(const struct pt_module *module, const char *name,
                                           const char *convention);
/* Absent zero points mean symmetric codes, which is wrong for every weight if they were lost. So this reports
 * their absence, and is false, where the config's schemes for `bits` are asymmetric. */
bool pt_check_zero_points(const struct pt_module *module, unsigned bits);
/* Reports a fault of one of the module's stored tensors. */
#define pt_module_fail(module, code, tensor, ...) \
    pt_fail((module)->all->pack->findings, code, pt_pack_file_of((module)->all->pack, tensor), \
            (tensor)->name, __VA_ARGS__)
/* Reports unless the tensor has `shape`; `why` says where that comes from. NULL passes. */
bool pt_check_member_shape(const struct pt_module *module, const struct pt_tensor *member,
                           struct pt_shape shape, const char *why);

/* GPT-2's Conv1D is [in, out]. GPTQ, bitsandbytes and MLX turn it into a linear layer, so pt_add_weight()
 * records their codes as transposed. */
bool pt_is_conv1d(const struct pt_module *module);
/* Whether it is plain, of that rank, and not empty. */
bool pt_has_rank(const struct pt_tensor *tensor, unsigned rank);
struct pt_range pt_stored_range(const struct pt_pack *pack, const struct pt_tensor *tensor);
/* Its first bytes, at most `most`, for the caller to free. NULL if they cannot be read; if that is because
 * its file is damaged, that has been reported before. */
uint8_t *pt_load_member(const struct pt_module *module, const struct pt_tensor *member, uint64_t most,
                        uint64_t *size);

/* A tensor called MODULE.`name`, for the caller to give a codec. Its name is NULL if memory ran out. */
struct pt_tensor pt_new_weight(const struct pt_module *module, const char *name, struct pt_shape shape);
/* The member goes to the residue, unless a weight's segment takes it. NULL is ignored. */
void pt_consume(const struct pt_module *module, const struct pt_tensor *member);
/* Adds a weight whose parts are `members`, those that are not NULL, unless the segment has parts of its own.
 */
bool pt_add_weight(const struct pt_module *module, struct pt_tensor tensor, struct pt_segment segment,
                   const struct pt_tensor *const *members, size_t member_count);

/* Each of these looks at the module of one anchor. If that is not of its convention, it does nothing. */
void pt_take_qweight(const struct pt_module *module);
void pt_take_weight_packed(const struct pt_module *module);
void pt_take_mlx(const struct pt_module *module);
void pt_take_scaled(const struct pt_module *module);
void pt_take_packed_fp4(const struct pt_module *module);
void pt_take_expert_blocks(const struct pt_module *module);
void pt_take_bitsandbytes(const struct pt_module *module);
void pt_take_fp8_stack(const struct pt_module *module);
void pt_take_plain_stack(const struct pt_module *module);
/* Reports a stack of FP8 codes that has no scales. */
void pt_check_fp8_stack(const struct pt_module *module);
/* MLX stacks a layer's experts on a first axis. `tensor` is one of them, and each gets its share of the
 * members. */
bool pt_is_switch_stack(const struct pt_module *module);
bool pt_add_switch_experts(const struct pt_module *module, struct pt_tensor tensor,
                           const struct pt_tensor *const *members, size_t member_count);
/* Joins the shards of each n-gram table, under any method. */
void pt_take_tables(struct pt_modules *all);
bool pt_is_table_shard(const struct pt_tensor *tensor);
/* EXL3 looks at the whole pack, as its layers may be in slices. */
void pt_take_exl3(struct pt_modules *all);

#endif

#include "tests/formats/npu/builder/weights.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tests/formats/npu/builder/files.h"
#include "tests/formats/npu/builder/floats.h"
#include "tests/support/random.h"

#define EACH_BYTE(byte) (0x0101010101010101U * (byte))

bool npu_has_role(const struct npu_spec *spec, enum npu_role role)
{
    if (role >= NPU_Q_BIAS && role <= NPU_V_BIAS)
        return spec->qkv_bias;
    return (role != NPU_Q_NORM && role != NPU_K_NORM) || spec->norms != NPU_NO_NORMS;
}

struct npu_tensor npu_tensor(const struct npu_spec *spec, enum npu_role role, uint64_t layer)
{
    const struct npu_dimensions *dims = &spec->dims;
    uint64_t hidden = dims->hidden, q = dims->heads * dims->head_dim, kv = dims->kv_heads * dims->head_dim;
    bool is_hunyuan = spec->family && strncmp(spec->family, "hunyuan", strlen("hunyuan")) == 0;
    const struct {
        const char *name;
        uint64_t rows, columns;
    } roles[NPU_ROLE_COUNT] = {
        [NPU_Q] = {"self_attn.q_proj.weight", q, hidden},
        [NPU_K] = {"self_attn.k_proj.weight", kv, hidden},
        [NPU_V] = {"self_attn.v_proj.weight", kv, hidden},
        [NPU_O] = {"self_attn.o_proj.weight", hidden, q},
        [NPU_GATE] = {"mlp.gate_proj.weight", dims->intermediate, hidden},
        [NPU_UP] = {"mlp.up_proj.weight", dims->intermediate, hidden},
        [NPU_DOWN] = {"mlp.down_proj.weight", hidden, dims->intermediate},
        [NPU_Q_BIAS] = {"self_attn.q_proj.bias", 1, q},
        [NPU_K_BIAS] = {"self_attn.k_proj.bias", 1, kv},
        [NPU_V_BIAS] = {"self_attn.v_proj.bias", 1, kv},
        [NPU_INPUT_NORM] = {"input_layernorm.weight", 1, hidden},
        [NPU_POST_NORM] = {"post_attention_layernorm.weight", 1, hidden},
        [NPU_Q_NORM] = {is_hunyuan ? "self_attn.query_layernorm.weight" : "self_attn.q_norm.weight", 1,
                        dims->head_dim},
        [NPU_K_NORM] = {is_hunyuan ? "self_attn.key_layernorm.weight" : "self_attn.k_norm.weight", 1,
                        dims->head_dim},
        [NPU_FINAL_NORM] = {"model.norm.weight", 1, hidden},
        [NPU_HEAD] = {"lm_head.weight", dims->vocab, hidden},
        [NPU_EMBEDDING] = {"model.embed_tokens.weight", dims->vocab, hidden},
    };
    struct npu_tensor tensor = {.role = role, .rows = roles[role].rows, .columns = roles[role].columns};
    if (role < NPU_FINAL_NORM) {
        tensor.layer = layer;
        npu_format(tensor.name, sizeof tensor.name, "model.layers.%" PRIu64 ".%s", layer, roles[role].name);
    } else {
        npu_format(tensor.name, sizeof tensor.name, "%s", roles[role].name);
    }
    return tensor;
}

uint64_t npu_group_of(const struct npu_spec *spec, enum npu_role role)
{
    return role == NPU_HEAD && spec->head_group ? spec->head_group : spec->group;
}

struct npu_row npu_row_for(const struct npu_spec *spec, const struct npu_tensor *tensor)
{
    struct npu_row row = {.group = npu_group_of(spec, tensor->role)};
    row.groups = pt_divide_up(tensor->columns, row.group);
    row.symmetric = spec->symmetric || row.group != spec->group || tensor->role == NPU_EMBEDDING;
    row.codes = npu_alloc(row.groups * row.group);
    row.zeros = npu_alloc(row.groups);
    row.scales = npu_alloc(row.groups * sizeof *row.scales);
    return row;
}

void npu_row_free(struct npu_row *row)
{
    free(row->codes);
    free(row->zeros);
    free(row->scales);
}

static uint64_t row_state(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t index)
{
    uint64_t state = spec->seed;
    state = next_random(&state) ^ (uint64_t)tensor->role << 56 ^ tensor->layer << 32 ^ index;
    return next_random(&state);
}

/* From 0 up to 1. */
static float fraction(uint64_t random)
{
    return (float)(random >> 40) * 0x1p-24F;
}

/* Eight bytes from 0 to 8, bell-shaped: each is a sum of four dice. */
static uint64_t bell(uint64_t random)
{
    return (random & EACH_BYTE(3)) + (random >> 2 & EACH_BYTE(3)) + (random >> 4 & EACH_BYTE(1)) +
           (random >> 5 & EACH_BYTE(1));
}

/* Codes cluster around their zero point, as a real matrix's do. Symmetric scales have either sign. */
static void draw_row(const struct npu_spec *spec, uint64_t state, struct npu_row *row)
{
    for (uint64_t b = 0; b < row->groups; b++) {
        uint64_t random = next_random(&state);
        uint64_t zero = row->symmetric ? 8 : spec->full_range ? random % 16 : 4 + random % 8;
        float scale = 0.004F + 0.012F * fraction(random);
        row->zeros[b] = (uint8_t)zero;
        row->scales[b] = npu_round_to(spec->scale_type, row->symmetric && random & 16 ? -scale : scale);
        uint8_t *codes = row->codes + b * row->group;
        for (uint64_t c = 0, group = row->group; c < group; c += 8) {
            random = next_random(&state);
            pt_store_le(codes + c, 8,
                        spec->full_range ? random & EACH_BYTE(15) : bell(random) + EACH_BYTE(zero - 4));
        }
    }
}

static uint8_t nearest_code(float value, float scale, int zero)
{
    long code = zero + (scale == 0 ? 0 : lrintf(value / scale));
    return (uint8_t)PT_MIN(15, PT_MAX(0, code));
}

/* Asymmetric: the codes span the group's range and 0. Symmetric: the extreme weight gets code 0, as in Q4_0.
 */
static void quantise_row(const struct npu_spec *spec, const float *values, uint64_t columns,
                         struct npu_row *row)
{
    for (uint64_t b = 0; b < row->groups; b++) {
        uint64_t first = b * row->group, end = PT_MIN(columns, first + row->group);
        float least = 0, most = 0;
        for (uint64_t c = first; c < end; c++) {
            least = PT_MIN(least, values[c]);
            most = PT_MAX(most, values[c]);
        }
        float extreme = most > -least ? most : least;
        row->scales[b] = npu_round_to(spec->scale_type, row->symmetric ? extreme / -8 : (most - least) / 15);
        row->zeros[b] = row->symmetric ? 8 : nearest_code(-least, row->scales[b], 0);
        for (uint64_t c = first; c < end; c++)
            row->codes[c] = nearest_code(values[c], row->scales[b], row->zeros[b]);
    }
}

static void dequantise_row(const struct npu_row *row, uint64_t columns, enum pt_type scale_type,
                           float *values)
{
    for (uint64_t b = 0; b < row->groups; b++) {
        float scale = npu_round_to(scale_type, row->scales[b]);
        for (uint64_t c = b * row->group, end = PT_MIN(columns, c + row->group); c < end; c++)
            values[c] = (float)(row->codes[c] - row->zeros[b]) * scale;
    }
}

/* A tied embedding is the head, decoded; an untied one is the head of another seed. */
static void draw_embedding_row(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t index,
                               float *values)
{
    struct npu_tensor head = *tensor;
    head.role = NPU_HEAD;
    struct npu_row row = npu_row_for(spec, &head);
    draw_row(spec, row_state(spec, spec->tied ? &head : tensor, index), &row);
    dequantise_row(&row, tensor->columns, PT_F32, values);
    npu_row_free(&row);
}

void npu_float_row(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t index,
                   float *values)
{
    if (spec->checkpoint) {
        npu_checkpoint_row(spec->checkpoint, tensor, index, values);
    } else if (tensor->role == NPU_EMBEDDING) {
        draw_embedding_row(spec, tensor, index, values);
    } else {
        uint64_t state = row_state(spec, tensor, index);
        for (uint64_t c = 0; c < tensor->columns; c++)
            values[c] = fraction(next_random(&state)) + (tensor->role <= NPU_V_BIAS ? -0.5F : 0.5F);
    }
}

void npu_quantised_row(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t index,
                       struct npu_row *row)
{
    if (!spec->checkpoint && tensor->role != NPU_EMBEDDING) {
        draw_row(spec, row_state(spec, tensor, index), row);
        memset(row->codes + tensor->columns, 0, row->groups * row->group - tensor->columns);
        return;
    }
    float *values = npu_alloc(tensor->columns * sizeof *values);
    npu_float_row(spec, tensor, index, values);
    quantise_row(spec, values, tensor->columns, row);
    free(values);
}

void npu_expected_row(const struct npu_spec *spec, const struct npu_tensor *tensor, uint64_t row,
                      float *values)
{
    enum npu_role role = tensor->role;
    bool in_fconst = npu_has_fconst(spec) && role != NPU_EMBEDDING &&
                     (role != NPU_HEAD || spec->head != NPU_HEAD_IN_GRAPH);
    if (role <= NPU_DOWN || role == NPU_HEAD || (role == NPU_EMBEDDING && spec->embedding_graph)) {
        struct npu_row quantised = npu_row_for(spec, tensor);
        npu_quantised_row(spec, tensor, row, &quantised);
        dequantise_row(&quantised, tensor->columns, in_fconst ? PT_BF16 : PT_F32, values);
        npu_row_free(&quantised);
        return;
    }
    npu_float_row(spec, tensor, row, values);
    for (uint64_t c = 0; c < tensor->columns; c++)
        values[c] = npu_round_to(in_fconst ? PT_BF16 : spec->float_type, values[c]);
}

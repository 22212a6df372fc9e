/* The conventions of integer codes: GPTQ, AWQ, compressed-tensors and MLX. */
#include <inttypes.h>

#include "formats/checkpoint/conventions/modules.h"
#include "formats/layouts/layout.h"
#include "geometry/codecs/codec.h"

enum { WORD_BITS = 32, MAX_COLUMNS = 1 << 22, PROBED_ZERO_BYTES = 1 << 24, LEAST_EVIDENCE = 32 };

struct matrix {
    const struct pt_module *module;
    const struct pt_tensor *codes, *scales, *zeros, *index;
    uint64_t rows, columns, groups;
    struct pt_affine affine;
};

static bool is_words(const struct pt_tensor *tensor)
{
    return pt_has_rank(tensor, 2) && tensor->type == PT_I32;
}

/* The last group may be short, so the count of groups alone can leave the size open: the config comes first.
 */
static uint64_t group_by_count(const struct matrix *matrix)
{
    const struct pt_modules *all = matrix->module->all;
    uint64_t size = pt_setting_count(pt_quant_setting(all, "group_size"), 0);
    if (matrix->groups == 1)
        return matrix->columns;
    if (size && pt_divide_up(matrix->columns, size) == matrix->groups)
        return size;
    for (const struct pt_config_entry *stated = NULL;
         (stated = pt_next_quant_setting(all, ".group_size", stated));) {
        size = pt_setting_count(stated->value, 0);
        if (size && !strstr(stated->path, "activations") &&
            pt_divide_up(matrix->columns, size) == matrix->groups)
            return size;
    }
    return matrix->columns % matrix->groups == 0 ? matrix->columns / matrix->groups : 0;
}

/* A hole in a download leaves every column in group 0. */
static bool uses_every_group(const struct matrix *matrix, const uint8_t *index)
{
    uint64_t size = PT_MIN(matrix->groups, matrix->columns) + 1;
    bool *used = pt_alloc(matrix->module->all->pack->findings, size, sizeof *used);
    if (!used)
        return false;
    for (uint64_t column = 0; column < matrix->columns; column++)
        used[PT_MIN(pt_load_le(index + 4 * column, 4), size - 1)] = true;
    uint64_t unused = 0;
    while (unused < size && used[unused])
        unused++;
    free(used);
    return unused >= matrix->groups ||
           pt_module_fail(matrix->module, PT_BAD_QUANTISATION, matrix->index,
                          "puts no column in group %" PRIu64 ", of the %" PRIu64 " that the scales have",
                          unused, matrix->groups);
}

/* An index in order only states the group size, and is dropped. One of all -1 was never filled in. */
static bool read_group_index(struct matrix *matrix, uint64_t *group)
{
    uint64_t size = 0;
    uint8_t *index = pt_load_member(matrix->module, matrix->index, UINT64_MAX, &size);
    if (!index)
        return false;
    uint64_t first_group = 0;
    uint64_t unset = 0;
    uint64_t stray = matrix->columns;
    for (uint64_t column = matrix->columns; column > 0; column--) {
        uint64_t value = pt_load_le(index + 4 * (column - 1), 4);
        first_group += value == 0;
        unset += value == UINT32_MAX;
        stray = value >= matrix->groups ? column - 1 : stray;
    }
    bool in_order = first_group > 0 && pt_divide_up(matrix->columns, first_group) == matrix->groups;
    for (uint64_t column = 0; in_order && column < matrix->columns; column++)
        in_order = pt_load_le(index + 4 * column, 4) == column / first_group;
    bool complete = stray == matrix->columns && uses_every_group(matrix, index);
    free(index);
    if (unset == matrix->columns)
        return true;
    if (stray < matrix->columns)
        return pt_module_fail(matrix->module, PT_BAD_QUANTISATION, matrix->index,
                              "puts column %" PRIu64 " in none of the %" PRIu64
                              " groups that the scales have",
                              stray, matrix->groups);
    matrix->affine.shuffled = !in_order;
    if (in_order || *group == 0)
        *group = in_order ? first_group : pt_divide_up(matrix->columns, matrix->groups);
    return complete;
}

static bool settle_groups(struct matrix *matrix)
{
    uint64_t group = group_by_count(matrix);
    if (matrix->columns > MAX_COLUMNS)
        return pt_module_fail(matrix->module, PT_LIMIT_EXCEEDED, matrix->codes,
                              "has %" PRIu64 " columns, and the limit is %d", matrix->columns, MAX_COLUMNS);
    if (matrix->index &&
        (!pt_check_member_shape(matrix->module, matrix->index, PT_SHAPE(matrix->columns), "for its codes") ||
         !read_group_index(matrix, &group)))
        return false;
    matrix->affine.group = (uint32_t)group;
    return (group && pt_divide_up(matrix->columns, group) == matrix->groups) ||
           pt_module_fail(matrix->module, PT_SIZE_MISMATCH, matrix->scales,
                          "has %" PRIu64 " groups, which neither divide the %" PRIu64
                          " columns of its codes nor fit a group_size of the config",
                          matrix->groups, matrix->columns);
}

/* Without its index, an act-order matrix would decode with each column under another's scale. */
static bool check_act_order(const struct matrix *matrix, bool declared, const char *index)
{
    return !declared || matrix->groups == 1 ||
           pt_required_member(matrix->module, index, "the config's act-order");
}

static void add_matrix(const struct matrix *matrix, enum pt_convention convention, struct pt_segment segment)
{
    const struct pt_module *module = matrix->module;
    struct pt_tensor tensor = pt_new_weight(module, "weight", PT_SHAPE(matrix->rows, matrix->columns));
    tensor.codec = PT_CODEC_AFFINE;
    tensor.type = matrix->scales->type;
    tensor.affine = matrix->affine;
    const struct pt_tensor *members[] = {matrix->codes, matrix->scales, matrix->zeros,
                                         matrix->affine.shuffled ? matrix->index : NULL};
    if (matrix->codes->shape.rank == 3 ? !pt_add_switch_experts(module, tensor, members, 3)
                                       : !pt_add_weight(module, tensor, segment, members, PT_COUNT(members)))
        return;
    pt_consume(module, matrix->index);
    module->all->found[convention]++;
    module->all->bit_widths |= 1U << matrix->affine.bits;
}

/* GPTQ's first version stores each zero point less one, and its second as it is. */

static unsigned declared_version(const struct pt_modules *all)
{
    const char *formats[] = {pt_quant_text(all, "checkpoint_format"), pt_quant_text(all, "format")};
    const char *format = formats[0] ? formats[0] : formats[1];
    if (pt_method_is(all, "auto-round")) {
        const char *packing = pt_quant_text(all, "packing_format");
        packing = packing ? packing : pt_quant_text(all, "backend");
        return packing && (pt_equal(packing, "auto_round") || strstr(packing, "gptqmodel")) ? 2
               : packing && strstr(packing, "auto_gptq")                                    ? 1
                                                                                            : 0;
    }
    if (format && strcasecmp(format, "gptq_v2") == 0)
        return 2;
    return pt_method_is(all, "gptq") ? 1 : 0;
}

/* A pack can state its version four times: under two keys, in two files. */
static bool versions_agree(const struct pt_modules *all)
{
    const char *const stated[] = {pt_quant_text(all, "checkpoint_format"), pt_quant_text(all, "format"),
                                  pt_config_text(&all->own_config, "checkpoint_format"),
                                  pt_config_text(&all->own_config, "format")};
    bool first = false;
    bool second = false;
    for (size_t i = 0; i < PT_COUNT(stated); i++) {
        first |= stated[i] && strcasecmp(stated[i], "gptq") == 0;
        second |= stated[i] && strcasecmp(stated[i], "gptq_v2") == 0;
    }
    return !first || !second;
}

struct zero_census {
    uint64_t fields, all_ones, all_zeros;
    uint64_t symmetric[3]; /* by version: fields that mean half the range */
};

static bool count_zero_fields(const struct matrix *matrix, struct zero_census *census)
{
    uint64_t size = 0;
    uint8_t *words = pt_load_member(matrix->module, matrix->zeros, PROBED_ZERO_BYTES, &size);
    unsigned bits = matrix->affine.bits;
    unsigned top = (1U << bits) - 1;
    *census = (struct zero_census){.fields = 8 * size / bits};
    for (uint64_t bit = 0; words && bit < census->fields * bits; bit += bits) {
        unsigned field =
            (words[bit / 8] | (unsigned)words[bit / 8 + 1] << 8) >> bit % 8 & top; /* a NUL follows them */
        census->all_ones += field == top;
        census->all_zeros += field == 0;
        census->symmetric[1] += field == top / 2;
        census->symmetric[2] += field == top / 2 + 1;
    }
    free(words);
    return words != NULL;
}

static void witness_version(struct pt_modules *all, const char *witness, unsigned version)
{
    if (!all->gptq_version)
        all->gptq_version = pt_add_fact(all->pack, "gptq_version");
    for (unsigned i = 0; all->gptq_version && i < all->gptq_version->witness_count; i++) {
        const struct pt_witness *known = &all->gptq_version->witnesses[i];
        if (pt_equal(known->name, witness) && known->value.count == version)
            return;
    }
    pt_witness_count(all->gptq_version, witness, version);
}

static bool is_by_gptqmodel(const struct pt_modules *all)
{
    const cJSON *quantiser = pt_quant_setting(all, "meta.quantizer");
    const char *first = pt_setting_text(pt_setting_first(quantiser));
    bool is = first && pt_after_prefix(first, "gptqmodel");
    for (const cJSON *item = pt_setting_texts(quantiser) ? quantiser->child : NULL; item; item = item->next)
        is |= pt_after_prefix(item->valuestring, "gptqmodel") != NULL;
    return is;
}

/* 0 if nothing says, or the witnesses disagree: the two readings are a whole step apart in every weight. */
static unsigned decide_version(const struct matrix *matrix, bool *by_word)
{
    struct pt_modules *all = matrix->module->all;
    if (!versions_agree(all)) {
        if (!all->gptq_version)
            pt_report(all->pack->findings, PT_WITNESS_CONFLICT, all->config->file, NULL,
                      "the quantisation settings give the format both as gptq and as gptq_v2");
        witness_version(all, "config", 1);
        witness_version(all, "config", 2);
        return 0;
    }
    struct zero_census census;
    if (!count_zero_fields(matrix, &census))
        return 0;
    const cJSON *symmetric = pt_quant_setting(all, "sym");
    unsigned declared = declared_version(all);
    unsigned shown = census.symmetric[1] == census.fields ? 1 : census.symmetric[2] == census.fields ? 2 : 0;
    if (symmetric ? !pt_setting_is_on(symmetric) : census.fields < LEAST_EVIDENCE)
        shown = 0;
    if (declared)
        witness_version(all, "config", declared);
    if (shown)
        witness_version(all, "symmetric zero points", shown);
    if (declared && shown && declared != shown) {
        (void)pt_module_fail(
            matrix->module, PT_WITNESS_CONFLICT, matrix->zeros,
            "has the symmetric zero points of GPTQ version %u, but the config declares version %u", shown,
            declared);
        return 0;
    }
    /* Only a field of all ones tells the readings apart. */
    bool may_differ = census.all_ones || pt_tensor_bytes(matrix->zeros) > PROBED_ZERO_BYTES;
    *by_word = declared == 1 && may_differ && is_by_gptqmodel(all) && WORD_BITS % matrix->affine.bits == 0;
    if (declared == 1 && census.all_ones && !*by_word)
        pt_report(all->pack->findings, PT_AMBIGUOUS_ZEROS, pt_pack_file_of(all->pack, matrix->zeros),
                  matrix->zeros->name,
                  "has all bits set in %" PRIu64 " of %" PRIu64
                  " fields, which GPTQ version 1 readers take for %u or for 0; "
                  "packtool takes %u",
                  census.all_ones, census.fields, 1U << matrix->affine.bits, 1U << matrix->affine.bits);
    return declared ? declared : shown;
}

static bool is_set(const struct pt_modules *all, const char *key)
{
    return pt_setting_is_on(pt_quant_setting(all, key));
}

static void take_gptq(struct matrix *matrix)
{
    const struct pt_module *module = matrix->module;
    uint64_t zero_bits = matrix->zeros->shape.dims[1] * WORD_BITS;
    uint64_t code_bits = matrix->codes->shape.dims[0] * WORD_BITS;
    uint64_t bits = zero_bits / matrix->rows;
    if (zero_bits % matrix->rows != 0 || bits < 2 || bits > 8 || code_bits % bits != 0) {
        (void)pt_module_fail(module, PT_SIZE_MISMATCH, matrix->zeros,
                             "has shape %s, which gives no bit width that fits qweight %s",
                             pt_shape_text(matrix->zeros->shape).text,
                             pt_shape_text(matrix->codes->shape).text);
        return;
    }
    if (bits > 4 && bits < 8)
        return; /* only gptq_p has those, in bit planes */
    matrix->affine.bits = (uint8_t)bits;
    matrix->columns = code_bits / bits;
    bool ok = pt_check_member_shape(module, matrix->zeros, PT_SHAPE(matrix->groups, zero_bits / WORD_BITS),
                                    "for its scales");
    ok &= check_act_order(matrix, is_set(module->all, "desc_act") && !is_set(module->all, "static_groups"),
                          "g_idx");
    bool by_word = false;
    unsigned version = ok && settle_groups(matrix) ? decide_version(matrix, &by_word) : 0;
    if (version)
        add_matrix(matrix, PT_AS_GPTQ,
                   (struct pt_segment){.layout = PT_LAYOUT_GPTQ,
                                       .params = {version == 1 && !by_word, by_word ? PT_GPTQ_BY_WORD : 0}});
}

/* Other symmetric packs have zero points of 8. Under unsigned codes, 0 would leave no weight below it. */
static unsigned find_awq_form(const struct matrix *matrix)
{
    const struct pt_modules *all = matrix->module->all;
    const cJSON *asymmetric = pt_quant_setting(all, "zero_point");
    const char *order = pt_quant_text(all, "pack_method");
    struct zero_census census;
    bool is_signed = asymmetric && !pt_setting_is_on(asymmetric) && count_zero_fields(matrix, &census) &&
                     census.all_zeros == census.fields;
    return (is_signed ? PT_AWQ_SIGNED : 0) | (order && pt_equal(order, "order") ? PT_AWQ_IN_ORDER : 0);
}

static void take_awq(struct matrix *matrix)
{
    matrix->affine.bits = 4;
    matrix->columns = matrix->codes->shape.dims[0];
    if (!matrix->index &&
        pt_check_member_shape(matrix->module, matrix->zeros, PT_SHAPE(matrix->groups, matrix->rows / 8),
                              "for its scales") &&
        settle_groups(matrix))
        add_matrix(matrix, PT_AS_AWQ,
                   (struct pt_segment){.layout = PT_LAYOUT_AWQ, .params = {0, find_awq_form(matrix)}});
}

/* The names are the same. GPTQ's qweight has as many columns as the scales, and AWQ's an eighth of them. */
void pt_take_qweight(const struct pt_module *module)
{
    struct matrix matrix = {.module = module, .codes = module->anchor, .index = pt_member(module, "g_idx")};
    if (!is_words(matrix.codes) ||
        (!module->all->method && !pt_member(module, "scales") && !pt_member(module, "qzeros")))
        return;
    matrix.scales = pt_required_member(module, "scales", "GPTQ or AWQ");
    matrix.zeros = pt_required_member(module, "qzeros", "GPTQ or AWQ");
    if (!pt_has_rank(matrix.scales, 2) || !pt_is_wide_float(matrix.scales->type) || !is_words(matrix.zeros) ||
        (matrix.index && matrix.index->type != PT_I32))
        return;
    matrix.groups = matrix.scales->shape.dims[0];
    matrix.rows = matrix.scales->shape.dims[1];
    if (matrix.codes->shape.dims[1] == matrix.rows)
        take_gptq(&matrix);
    else if (matrix.codes->shape.dims[1] * 8 == matrix.rows)
        take_awq(&matrix);
    else if (module->all->method)
        (void)pt_module_fail(
            module, PT_SIZE_MISMATCH, matrix.scales,
            "has shape %s, but qweight %s needs as many columns (GPTQ) or eight times as many (AWQ)",
            pt_shape_text(matrix.scales->shape).text, pt_shape_text(matrix.codes->shape).text);
}

/* Of the widths in `widths`, the one that gives the codes' column count, or 0 if none or several do. For
 * widths that do not divide 32, `older` releases of compressed-tensors leave the end of each word empty. */
static unsigned find_width(const struct matrix *matrix, unsigned widths, bool older, unsigned *per_word)
{
    unsigned found = 0;
    for (unsigned bits = 2; bits <= 8; bits++) {
        bool straddled = pt_packed_words(matrix->columns, bits, 0) == matrix->codes->shape.dims[1];
        bool padded =
            older && pt_packed_words(matrix->columns, bits, WORD_BITS / bits) == matrix->codes->shape.dims[1];
        if (!(widths >> bits & 1) || (!straddled && !padded))
            continue;
        if (found || (straddled && padded && WORD_BITS % bits != 0 && matrix->columns > WORD_BITS / bits))
            return 0;
        found = bits;
        *per_word = straddled ? 0 : WORD_BITS / bits;
    }
    return found;
}

static bool read_weight_shape(struct matrix *matrix, const struct pt_tensor *shape)
{
    uint64_t size = 0;
    if (!pt_check_member_shape(matrix->module, shape, PT_SHAPE(2), "to hold the rows and columns") ||
        (shape->type != PT_I64 && shape->type != PT_I32))
        return false;
    uint8_t *bytes = pt_load_member(matrix->module, shape, UINT64_MAX, &size);
    if (!bytes)
        return false;
    matrix->rows = pt_load_le(bytes, (unsigned)size / 2);
    matrix->columns = pt_load_le(bytes + size / 2, (unsigned)size / 2);
    free(bytes);
    return (matrix->rows == matrix->codes->shape.dims[0] && matrix->columns > 0 &&
            matrix->columns <= PT_MAX(WORD_BITS * matrix->codes->shape.dims[1], (uint64_t)MAX_COLUMNS)) ||
           pt_module_fail(matrix->module, PT_SIZE_MISMATCH, shape,
                          "holds [%" PRIu64 ", %" PRIu64 "], but weight_packed is %s", matrix->rows,
                          matrix->columns, pt_shape_text(matrix->codes->shape).text);
}

/* The other kinds of act-order leave the groups in place. */
static bool shuffles_groups(const cJSON *order)
{
    const char *kind = pt_setting_text(pt_setting_first(order));
    return kind ? pt_equal(kind, "group") || pt_equal(kind, "dynamic") : pt_setting_is_on(order);
}

void pt_take_weight_packed(const struct pt_module *module)
{
    struct matrix matrix = {.module = module,
                            .codes = module->anchor,
                            .zeros = pt_member(module, "weight_zero_point"),
                            .index = pt_member(module, "weight_g_idx")};
    if (!is_words(matrix.codes) || pt_member(module, "scale_packed"))
        return;
    const struct pt_tensor *shape = pt_required_member(module, "weight_shape", "compressed-tensors");
    matrix.scales = pt_required_member(module, "weight_scale", "compressed-tensors");
    if (!shape || !pt_has_rank(matrix.scales, 2) || !pt_is_wide_float(matrix.scales->type) ||
        (matrix.zeros && !is_words(matrix.zeros)) || (matrix.index && matrix.index->type != PT_I32) ||
        !read_weight_shape(&matrix, shape))
        return;

    unsigned stated = 0;
    for (const struct pt_config_entry *width = NULL;
         (width = pt_next_quant_setting(module->all, ".weights.num_bits", width));)
        stated |= pt_setting_count(width->value, 0) <= 8 ? 1U << pt_setting_count(width->value, 0) : 0;
    unsigned per_word = 0;
    unsigned bits =
        stated ? find_width(&matrix, stated, true, &per_word) : find_width(&matrix, ~0U, false, &per_word);
    if (!bits) {
        (void)pt_module_fail(module, PT_SIZE_MISMATCH, matrix.codes,
                             "has shape %s, which fits %" PRIu64 " columns at no one width%s",
                             pt_shape_text(matrix.codes->shape).text, matrix.columns,
                             stated ? " that the config has" : "");
        return;
    }
    matrix.affine.bits = (uint8_t)bits;
    matrix.groups = matrix.scales->shape.dims[1];
    bool ok =
        pt_check_member_shape(module, matrix.scales, PT_SHAPE(matrix.rows, matrix.groups), "for its codes");
    ok &= pt_check_member_shape(module, matrix.zeros,
                                PT_SHAPE(pt_packed_words(matrix.rows, bits, per_word), matrix.groups),
                                "for its codes and scales");
    ok &= pt_check_zero_points(module, bits);
    ok &= check_act_order(&matrix, pt_every_scheme(module->all, bits, "actorder", shuffles_groups),
                          "weight_g_idx");
    if (!ok || !settle_groups(&matrix))
        return;
    pt_consume(module, shape);
    add_matrix(
        &matrix, PT_AS_COMPRESSED,
        (struct pt_segment){.layout = PT_LAYOUT_COMPRESSED, .params = {matrix.zeros != NULL, per_word}});
}

/* MLX. Its shapes give only bits * group, so the config must give one of them. */

void pt_take_mlx(const struct pt_module *module)
{
    struct matrix matrix = {.module = module, .codes = module->anchor, .affine.offsets = true};
    if (matrix.codes->type != PT_U32 || !pt_method_is(module->all, "mlx") ||
        !(pt_has_rank(matrix.codes, 2) || pt_is_switch_stack(module)))
        return;
    unsigned rank = matrix.codes->shape.rank;
    matrix.scales = pt_required_member(module, "scales", "MLX");
    if (!pt_has_rank(matrix.scales, rank) || !pt_is_wide_float(matrix.scales->type))
        return;
    matrix.zeros = pt_required_member(module, "biases", "MLX");
    uint64_t bits = pt_setting_count(pt_module_setting(module, "bits"), 0);
    uint64_t group = pt_setting_count(pt_module_setting(module, "group_size"), 0);
    if (!matrix.zeros || matrix.zeros->type != matrix.scales->type || bits < 2 || bits > 8 || group == 0 ||
        group > MAX_COLUMNS)
        return;
    matrix.rows = matrix.codes->shape.dims[rank - 2];
    matrix.columns = matrix.codes->shape.dims[rank - 1] * WORD_BITS / bits;
    matrix.affine.bits = (uint8_t)bits;
    matrix.affine.group = (uint32_t)group;
    if (matrix.columns * bits % WORD_BITS != 0 || matrix.columns % group != 0) {
        (void)pt_module_fail(module, PT_SIZE_MISMATCH, matrix.codes,
                             "has shape %s, which is not whole groups of %" PRIu64 " codes of %" PRIu64
                             " bits, as the config has it",
                             pt_shape_text(matrix.codes->shape).text, group, bits);
        return;
    }
    const char *why = "for its codes, at the config's bits and group_size";
    const uint64_t dims[] = {matrix.codes->shape.dims[0], matrix.rows, matrix.columns / group};
    const struct pt_shape shape = {rank, dims + 3 - rank};
    bool ok = pt_check_member_shape(module, matrix.scales, shape, why);
    if (pt_check_member_shape(module, matrix.zeros, shape, why) && ok)
        add_matrix(&matrix, PT_AS_MLX, (struct pt_segment){.layout = PT_LAYOUT_VERBATIM});
}

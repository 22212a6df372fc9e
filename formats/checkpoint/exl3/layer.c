#include <inttypes.h>

#include "formats/checkpoint/exl3/exl3.h"

enum { TILE_SIDE = 16, MARKER_BYTES = 4, MAX_MEMBERS = 64, MAX_SIDE = 1 << 24 };

uint32_t pt_codebook_multiplier(enum pt_codebook codebook)
{
    return codebook == PT_CODEBOOK_MCG ? 0xCBAC1FEDU : 0x83DCD12DU;
}

bool pt_exl3_parse_name(struct pt_exl3_layer *layer, const char *name, size_t length, struct pt_arena *arena)
{
    size_t digits = length;
    while (digits > 0 && name[digits - 1] >= '0' && name[digits - 1] <= '9')
        digits--;
    static const char *const marks[] = {[PT_EXL3_SLICE] = ".slice.", [PT_EXL3_RANK] = ".rank"};
    layer->kind = PT_EXL3_WHOLE;
    for (unsigned kind = PT_EXL3_SLICE; kind <= PT_EXL3_RANK && digits < length; kind++) {
        size_t mark = strlen(marks[kind]);
        if (digits > mark && pt_after_prefix(name + digits - mark, marks[kind]) &&
            pt_parse_digits(name + digits, &layer->number)) {
            layer->kind = kind;
            length = digits - mark;
        }
    }
    char *matrix = pt_arena_alloc(arena, length + 1, 1);
    layer->matrix = matrix ? memcpy(matrix, name, length) : NULL;
    return matrix != NULL;
}

/* Forks add tensors that change the decode, so one that we do not know rules the layer out. */
static bool check_members(const struct pt_module *module)
{
    static const char *const known[] = {"trellis", "suh", "svh", "su", "sv", "mcg", "mul1", "bias", NULL};
    size_t count = 0;
    const struct pt_named_tensor *members = pt_members(module, &count);
    bool ok = true;
    for (size_t i = 0; i < PT_MIN(count, (size_t)MAX_MEMBERS); i++) {
        const char *member = members[i].name + module->stem;
        if (strchr(member, '.') || pt_is_one_of(member, known))
            continue;
        ok = pt_module_fail(module, PT_UNSUPPORTED_FORMAT, members[i].tensor,
                            "is %s, which packtool cannot verify",
                            pt_equal(member, "tile_order") ? "a fork's other placement of an EXL3 tile"
                            : pt_equal(member, "scale")    ? "the global scale of pre-release EXL3"
                                                           : "an unknown addition to an EXL3 layer");
    }
    return ok;
}

/* F16 scales, or failing those the legacy signs. */
static const struct pt_tensor *find_scales(const struct pt_module *module, const char *name,
                                           const struct pt_tensor *signs, uint64_t count)
{
    bool is_legacy = signs && !pt_member(module, name);
    const struct pt_tensor *scales = is_legacy ? signs : pt_required_member(module, name, "EXL3");
    enum pt_type type = is_legacy ? PT_I16 : PT_F16;
    if (scales && (scales->codec != PT_CODEC_PLAIN || scales->type != type)) {
        (void)pt_module_fail(module, PT_BAD_QUANTISATION, scales, "is %s, but must be %s",
                             pt_tensor_type_name(scales), pt_type_info(type)->name);
        return NULL;
    }
    return pt_check_member_shape(module, scales, PT_SHAPE(is_legacy ? count / 16 : count), "for its trellis")
               ? scales
               : NULL;
}

/* NULL if the file does not hold it, as has been reported. A file's markers often lie together. */
static const uint8_t *load_marker(struct pt_exl3 *exl3, const struct pt_tensor *marker)
{
    struct pt_range range = pt_stored_range(exl3->pack, marker);
    struct pt_range *held = &exl3->markers_range;
    const struct pt_file *file = &exl3->pack->map.files.items[range.file];
    if (range.size != MARKER_BYTES || range.offset + range.size > file->size)
        return NULL;
    if (range.file != held->file || range.offset < held->offset ||
        range.offset + range.size > held->offset + held->size) {
        range.size = PT_MIN(file->size - range.offset, sizeof exl3->markers);
        *held = (struct pt_range){0};
        if (!pt_file_read(file, range.offset, exl3->markers, range.size, exl3->pack->findings))
            return NULL;
        *held = range;
    }
    return exl3->markers + (range.offset - held->offset);
}

/* Early converters let the user choose the multiplier, and later engines ignore it and decode such packs
 * wrongly. */
static bool read_marker(struct pt_exl3 *exl3, struct pt_exl3_layer *layer)
{
    const struct pt_module *module = &layer->module;
    const struct pt_tensor *mcg = pt_member(module, "mcg");
    const struct pt_tensor *mul1 = pt_member(module, "mul1");
    enum pt_codebook codebook = mcg ? PT_CODEBOOK_MCG : mul1 ? PT_CODEBOOK_MUL1 : PT_CODEBOOK_3INST;
    layer->trellis.codebook = (uint8_t)codebook;
    layer->marker = mcg ? mcg : mul1;
    if (mcg && mul1)
        return pt_module_fail(module, PT_BAD_QUANTISATION, mul1,
                              "stands beside an mcg marker, and a layer has one codebook");
    if (!layer->marker)
        return true;
    if (layer->marker->elements != 1 || pt_tensor_bytes(layer->marker) != MARKER_BYTES)
        return pt_module_fail(module, PT_BAD_QUANTISATION, layer->marker, "is %s %s, but a marker is one I32",
                              pt_tensor_type_name(layer->marker), pt_shape_text(layer->marker->shape).text);
    const uint8_t *bytes = load_marker(exl3, layer->marker);
    uint64_t value = bytes ? pt_load_le(bytes, MARKER_BYTES) : 0;
    return bytes &&
           (value == pt_codebook_multiplier(codebook) ||
            pt_module_fail(module, PT_BAD_QUANTISATION, layer->marker,
                           "holds 0x%08" PRIX64 ", but the %s codebook's constant is 0x%08" PRIX32
                           "; it is damaged, or an experimental multiplier of ExLlamaV3 0.0.3 to 0.0.8",
                           value, pt_codebook_name(codebook), pt_codebook_multiplier(codebook)));
}

static bool check_trellis(const struct pt_module *module)
{
    const struct pt_tensor *trellis = module->anchor;
    if (pt_has_rank(trellis, 2))
        return pt_module_fail(module, PT_UNSUPPORTED_FORMAT, trellis,
                              "has two axes, as the exl3_ngram_trellis and exl3_trellis_embed tables do; "
                              "packtool cannot verify those");
    if (!pt_has_rank(trellis, 3) || trellis->type != PT_I16)
        return pt_module_fail(module, PT_BAD_QUANTISATION, trellis,
                              "is %s %s, but must be I16 with three axes", pt_tensor_type_name(trellis),
                              pt_shape_text(trellis->shape).text);
    const uint64_t *dims = trellis->shape.dims;
    if (!pt_trellis_rate_is_known(dims[2], PT_CODEBOOK_MUL1))
        return pt_module_fail(module, PT_UNSUPPORTED_FORMAT, trellis,
                              "has %" PRIu64
                              " words a tile, or %g bits a weight; EXL3 has 1 to 8, 1.5, 2.5 and 3.5",
                              dims[2], (double)dims[2] / 16);
    if (PT_MAX(dims[0], dims[1]) > MAX_SIDE / TILE_SIDE)
        return pt_module_fail(module, PT_LIMIT_EXCEEDED, trellis, "has a side of more than %d", MAX_SIDE);
    return (dims[0] | dims[1]) % (PT_TRELLIS_SIDE / TILE_SIDE) == 0 ||
           pt_module_fail(module, PT_SIZE_MISMATCH, trellis,
                          "has %" PRIu64 " inputs and %" PRIu64 " outputs, but both must be multiples of 128",
                          TILE_SIDE * dims[0], TILE_SIDE * dims[1]);
}

/* The publisher of rank-sliced packs names each file "...-rankN.safetensors", a witness of its ranks. */
static bool check_rank_of_file(const struct pt_exl3_layer *layer)
{
    const struct pt_module *module = &layer->module;
    if (layer->kind != PT_EXL3_RANK)
        return true;
    const char *file = pt_pack_file_of(module->all->pack, module->anchor);
    const char *rest = file ? strrchr(file, '-') : NULL;
    uint64_t rank = 0;
    rest = pt_after_prefix(rest, "-rank");
    rest = pt_parse_digits(rest, &rank);
    return !rest || !pt_equal(rest, ".safetensors") || rank == layer->number ||
           pt_module_fail(module, PT_SHARD_MISMATCH, module->anchor,
                          "is of rank %" PRIu64 ", but its file is named for rank %" PRIu64, layer->number,
                          rank);
}

bool pt_exl3_read_layer(struct pt_exl3 *exl3, struct pt_exl3_layer *layer)
{
    const struct pt_module *module = &layer->module;
    if (!check_trellis(module))
        return false;
    const uint64_t *dims = module->anchor->shape.dims;
    struct pt_trellis *trellis = &layer->trellis;
    *trellis = (struct pt_trellis){.rows = (uint32_t)(TILE_SIDE * dims[1]),
                                   .columns = (uint32_t)(TILE_SIDE * dims[0]),
                                   .rate = (uint8_t)dims[2]};
    bool ok = check_members(module);
    ok &= check_rank_of_file(layer);
    layer->input_signs = pt_member(module, "su");
    layer->output_signs = pt_member(module, "sv");
    layer->input_scales = find_scales(module, "suh", layer->input_signs, trellis->columns);
    layer->output_scales = find_scales(module, "svh", layer->output_signs, trellis->rows);
    layer->bias = pt_member(module, "bias");
    ok &= pt_check_member_shape(module, layer->bias, PT_SHAPE(trellis->rows), "for its trellis");
    if (!read_marker(exl3, layer))
        return false;
    if (!pt_trellis_rate_is_known(trellis->rate, trellis->codebook) &&
        (layer->marker || !module->all->pack->incomplete))
        ok = pt_module_fail(module, PT_BAD_QUANTISATION, module->anchor,
                            "has %g bits a weight, which only the mul1 codebook has, but no mul1 marker",
                            trellis->rate / 16.0);
    return ok && layer->input_scales && layer->output_scales &&
           pt_trellis_rate_is_known(trellis->rate, trellis->codebook);
}

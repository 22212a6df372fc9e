
#include "formats/checkpoint/conventions/modules.h"
#include "geometry/codecs/codec.h"
#include "geometry/quantised.h"

static const char *const convention_names[PT_CONVENTION_COUNT] = {
    "gptq", "awq", "compressed-tensors", "mlx", "int8", "fp8", "mxfp4", "nvfp4", "bitsandbytes", "exl3"};

#define ALLOWS(convention) (1U << (convention))

/* The methods whose tensors we understand, and the conventions that each may use. */
static const struct method {
    const char *name;
    unsigned conventions;
    const char *format_key; /* a setting that can name another layout under the same method */
    const char *formats[10];
} methods[] = {
    {"gptq", ALLOWS(PT_AS_GPTQ), "checkpoint_format", {"gptq", "gptq_v2"}},
    {"gptq", ALLOWS(PT_AS_GPTQ), "format", {"gptq", "gptq_v2"}},
    {"awq", ALLOWS(PT_AS_AWQ), "version", {"gemm"}},
    {"awq", ALLOWS(PT_AS_AWQ), "format", {"gemm"}},
    {"awq", ALLOWS(PT_AS_AWQ), "checkpoint_format", {"gemm"}},
    {"awq", ALLOWS(PT_AS_AWQ), "pack_method", {"reorder", "order"}},
    {"auto-round",
     ALLOWS(PT_AS_GPTQ) | ALLOWS(PT_AS_AWQ),
     "packing_format",
     {"auto_round", "auto_round:auto_gptq", "auto_round:gptqmodel", "auto_round:auto_awq"}},
    {"auto-round", ALLOWS(PT_AS_GPTQ) | ALLOWS(PT_AS_AWQ), "data_type", {"int", "int_sym", "int_asym"}},
    {"compressed-tensors",
     ALLOWS(PT_AS_COMPRESSED) | ALLOWS(PT_AS_INT8) | ALLOWS(PT_AS_FP8) | ALLOWS(PT_AS_MXFP4) |
         ALLOWS(PT_AS_NVFP4),
     "format",
     {"pack-quantized", "int-quantized", "float-quantized", "naive-quantized", "mxfp4-pack-quantized",
      "mxfp8-quantized", "nvfp4-pack-quantized", "mixed-precision", "dense"}},
    {"mlx",
     ALLOWS(PT_AS_MLX) | ALLOWS(PT_AS_MXFP4) | ALLOWS(PT_AS_NVFP4) | ALLOWS(PT_AS_FP8),
     "mode",
     {"affine", "mxfp4", "nvfp4", "mxfp8"}},
    {"fp8", ALLOWS(PT_AS_FP8) | ALLOWS(PT_AS_MXFP4), "weight_scale_semantics", {"inverse"}},
    {"mxfp8", ALLOWS(PT_AS_FP8), NULL, {0}},
    {"mxfp4", ALLOWS(PT_AS_MXFP4), NULL, {0}},
    {"modelopt", ALLOWS(PT_AS_FP8) | ALLOWS(PT_AS_NVFP4), NULL, {0}},
    {"bitsandbytes", ALLOWS(PT_AS_BITSANDBYTES), NULL, {0}},
    {"exl3", ALLOWS(PT_AS_EXL3), NULL, {0}},
};

static bool read_method(struct pt_modules *all)
{
    static const char *const files[][2] = {{"quantize_config.json", "gptq"},
                                           {"hf_quant_config.json", "modelopt"}};
    all->method = pt_declared_method(all->config);
    for (size_t i = 0; i < PT_COUNT(files) && !all->own_config.file; i++) {
        const struct pt_file *file = pt_file_map_find(&all->pack->map, files[i][0]);
        if (file && !pt_config_parse(&all->own_config, file, all->pack->findings))
            return false;
        if (file && (!all->method || pt_method_is(all, "unnamed")))
            all->method = files[i][1];
    }
    if (pt_quant_text(all, "quant_method"))
        all->method = pt_quant_text(all, "quant_method");
    /* The ledger may keep it. */
    return !all->method || (all->method = pt_arena_string(&all->pack->arena, all->method));
}

bool pt_is_known_method(const char *name)
{
    for (size_t i = 0; i < PT_COUNT(methods); i++) {
        if (strcasecmp(name, methods[i].name) == 0)
            return true;
    }
    return false;
}

/* The conventions that the declared method may use: all if there is none, and none if we do not know it. */
static unsigned allowed_conventions(struct pt_modules *all)
{
    unsigned allowed = all->method ? 0 : ~0U;
    for (const struct method *method = methods; method < methods + PT_COUNT(methods); method++) {
        if (!pt_method_is(all, method->name))
            continue;
        const char *format = method->format_key ? pt_quant_text(all, method->format_key) : NULL;
        bool known = !format;
        for (size_t i = 0; !known && method->formats[i]; i++)
            known = strcasecmp(format, method->formats[i]) == 0;
        if (!known) {
            all->method = pt_arena_format(&all->pack->arena, "%s, as %s", all->method, format);
            return 0;
        }
        allowed = method->conventions;
    }
    const char *unknown =
        all->method && allowed && !pt_method_is(all, "exl3")
            ? pt_find_unknown_quant_key(all->config, &all->own_config, pt_method_is(all, "mlx"))
            : NULL;
    if (unknown) {
        all->method = pt_arena_format(&all->pack->arena, "%s, with the setting %s", all->method, unknown);
        return 0;
    }
    return pt_setting_is_on(pt_quant_setting(all, "is_marlin_format")) ? 0 : allowed;
}

static void take_module(const struct pt_module *module)
{
    static const struct {
        const char *suffix;
        void (*take)(const struct pt_module *module);
    } anchors[] = {{"qweight", pt_take_qweight},
                   {"weight_packed", pt_take_weight_packed},
                   {"weight_packed", pt_take_packed_fp4},
                   {"weight", pt_take_bitsandbytes},
                   {"weight", pt_take_mlx},
                   {"weight", pt_take_scaled},
                   {"weight", pt_take_plain_stack}};
    const char *member = module->anchor->name + module->stem;
    for (size_t i = 0; i < PT_COUNT(anchors); i++) {
        if (pt_equal(member, anchors[i].suffix) &&
            !module->all->consumed[pt_pack_index_of(module->all->pack, module->anchor)])
            anchors[i].take(module);
    }
    if (pt_ends_with(member, "_blocks"))
        pt_take_expert_blocks(module);
    else if (pt_ends_with(member, "_proj"))
        pt_take_fp8_stack(module);
}

/* For an anchor whose own part is not just what follows the last dot. */
static bool cut_suffix(struct pt_module *module, const char *suffix)
{
    if (!pt_ends_with(module->anchor->name, suffix))
        return false;
    module->stem = (int)(strlen(module->anchor->name) - strlen(suffix));
    return true;
}

/* Scales whose codes are gone, and FP8 codes whose scales are. */
static void check_orphan(const struct pt_module *module)
{
    static const char *const needs[][3] = {
        {"qzeros", "qweight", "GPTQ or AWQ"},
        {"weight_shape", "weight_packed", "compressed-tensors"},
        {"weight_scale_inv", "weight", "FP8"},
        {"weight_scale_2", "weight", "NVFP4"},
        {"weight_global_scale", "weight_packed", "NVFP4"},
        {"suh", "trellis", "EXL3"},

    };
    const struct pt_modules *all = module->all;
    const char *member = module->anchor->name + module->stem;
    for (size_t i = 0; i < PT_COUNT(needs); i++) {
        if (pt_equal(member, needs[i][0]) && !pt_member(module, "weight"))
            pt_required_member(module, needs[i][1], needs[i][2]);
    }
    if (pt_equal(member, "biases") && pt_method_is(all, "mlx"))
        pt_required_member(module, "weight", "MLX");
    struct pt_module owner = *module;
    if (cut_suffix(&owner, ".weight.absmax"))
        pt_required_member(&owner, ".weight", "bitsandbytes");
    else if (pt_method_is(all, "mxfp4") && cut_suffix(&owner, "_proj_scales"))
        pt_required_member(&owner, "_proj_blocks", "MXFP4");
    bool has_fp8_scales = all->found[PT_AS_FP8] || pt_method_is(all, "fp8");
    bool is_fp8 =
        pt_equal(member, "weight") && pt_has_rank(module->anchor, 2) && module->anchor->type == PT_F8_E4M3;
    if (is_fp8 && !pt_is_table_shard(module->anchor) && has_fp8_scales && !all->pack->incomplete &&
        !pt_member(module, "weight_scale_inv") && !pt_member(module, "weight_scale") &&
        !pt_member(module, "scale"))
        (void)pt_module_fail(
            module, PT_MISSING_TENSOR, module->anchor,
            "is FP8 in a pack with scales, but has no weight_scale_inv, weight_scale or scale beside it");
    if (pt_ends_with(member, "_proj") && has_fp8_scales)
        pt_check_fp8_stack(module);
}

/* MLX holds GPT-2's Conv1D layers as linear ones. A square one's shape would not show that. */
static void check_plain_conv1d(const struct pt_module *module)
{
    const struct pt_tensor *weight = module->anchor;
    if (module->all->found[PT_AS_MLX] && pt_has_rank(weight, 2) && pt_is_wide_float(weight->type) &&
        pt_equal(weight->name + module->stem, "weight") && pt_is_conv1d(module))
        (void)pt_module_fail(
            module, PT_UNSUPPORTED_FORMAT, weight,
            "is a Conv1D weight that an MLX pack left unquantised, so the order of its axes is not known");
}

/* A pack may mix widths, so the config need only be right about some of its modules. */
static void witness_bits(struct pt_modules *all)
{
    const cJSON *stated = pt_quant_setting(all, "bits");
    if (!all->bit_widths || all->found[PT_AS_EXL3])
        return;
    struct pt_fact *fact = pt_add_fact(all->pack, "bits");
    bool uniform = (all->bit_widths & (all->bit_widths - 1)) == 0;
    bool by_module =
        pt_quant_setting(all, "dynamic") || pt_quant_setting(all, "extra_config") || all->found[PT_AS_MLX];
    uint64_t bits = pt_setting_count(stated, 0);
    bool fits = bits <= 8 && all->bit_widths >> bits & 1;
    if (uniform)
        pt_witness_count(fact, "tensors", (uint64_t)__builtin_ctz(all->bit_widths));
    else if (fits || !stated || by_module)
        pt_witness_abstain(fact, "tensors", "abstained: they differ by layer");
    else
        pt_witness_text(fact, "tensors", "other widths");
    if (stated && (fits || !by_module))
        pt_witness_count(fact, "config", bits);
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, all->config->file, all->pack->findings);
}

static void witness_conventions(struct pt_modules *all, unsigned allowed)
{
    struct pt_pack *pack = all->pack;
    struct pt_text names = {.findings = pack->findings};
    unsigned found = 0;
    for (enum pt_convention convention = 0; convention < PT_CONVENTION_COUNT; convention++) {
        if (all->found[convention])
            pt_text_format(&names, "%s%s", found ? "+" : "", convention_names[convention]);
        found |= all->found[convention] ? ALLOWS(convention) : 0;
    }
    pack->variant = found ? pt_arena_string(&pack->arena, pt_text_string(&names)) : NULL;
    pt_text_free(&names);
    if (!pack->variant)
        return;
    struct pt_fact *fact = pt_add_fact(pack, "quantisation");
    pt_witness_text(fact, "tensors", pack->variant);
    /* No other method has tensors like EXL3's, and uploaders relabel it so that a runtime takes the config.
     */
    if (all->method && found == ALLOWS(PT_AS_EXL3) && !(found & allowed)) {
        pt_witness_abstain(fact, "config", "abstained: it names another method");
        pt_report(pack->findings, PT_ASSUMED_SETTING, all->config->file, NULL,
                  "names the method %s, but the tensors are EXL3's, and are read so", all->method);
    } else if (all->method)
        pt_witness_add(fact,
                       (struct pt_witness){
                           "config",
                           {.kind = PT_VALUE_TEXT, .text = found & allowed ? pack->variant : all->method},
                           found & allowed && !pt_equal(all->method, pack->variant) ? all->method : NULL});
    pt_fact_settle(fact, PT_WITNESS_CONFLICT, all->config->file, pack->findings);
    witness_bits(all);
}

/* Gives, for each stored tensor, the 1-based index of the first weight that will stand in its place. */
static uint32_t *chain_weights(struct pt_modules *all)
{
    uint32_t *firsts = pt_alloc(all->pack->findings, all->pack->tensors.count, sizeof *firsts);
    for (size_t number = all->weights.count; firsts && number > 0; number--) {
        struct pt_joined_weight *weight = &all->weights.items[number - 1];
        weight->next = firsts[weight->position];
        firsts[weight->position] = (uint32_t)number;
    }
    return firsts;
}

/* What a weight's segment does not take of its members, such as a marker, is metadata. */
static bool replace_tensors(struct pt_modules *all)
{
    struct pt_pack *pack = all->pack;
    size_t count = all->weights.count;
    for (size_t i = 0; i < pack->tensors.count; i++)
        count += !all->consumed[i];
    struct pt_tensor *tensors = pt_alloc(pack->findings, count, sizeof *tensors);
    struct pt_segment *segments = pt_alloc(pack->findings, count, sizeof *segments);
    uint32_t *firsts = chain_weights(all);
    if (!tensors || !segments || !firsts) {
        free(tensors);
        free(segments);
        free(firsts);
        return false;
    }
    uint64_t metadata = 0;
    for (size_t i = 0, next = 0; i < pack->tensors.count; i++) {
        for (uint32_t number = firsts[i]; number > 0; number = all->weights.items[number - 1].next) {
            tensors[next] = all->weights.items[number - 1].tensor;
            segments[next] = all->weights.items[number - 1].segment;
            metadata -= pt_segment_bytes(&segments[next++]);
        }
        if (all->consumed[i]) {
            metadata += pt_segment_bytes(pt_segment_in_turn(&pack->map, i));
        } else {
            tensors[next] = pack->tensors.items[i];
            segments[next++] = pack->map.segments.items[i];
        }
    }
    for (size_t i = 0; i < count; i++)
        segments[i].first_tensor = (uint32_t)i;
    free(firsts);
    free(pack->tensors.items);
    free(pack->map.segments.items);
    pack->tensors.items = tensors;
    pack->map.segments.items = segments;
    pack->tensors.count = pack->tensors.capacity = pack->map.segments.count = pack->map.segments.capacity =
        count;
    return pt_pack_index(pack) && pt_pack_add_overhead(pack, "metadata", metadata);
}

static bool has_duplicates(const struct pt_pack *pack)
{
    for (size_t i = 1; i < pack->tensors.count; i++) {
        if (pt_equal(pack->by_name[i - 1].name, pt_name_in_turn(pack, i)->name))
            return true;
    }
    return false;
}

static void take_modules(struct pt_modules *all, unsigned allowed)
{
    struct pt_pack *pack = all->pack;
    pt_take_exl3(all);
    for (size_t i = 0; i < pack->tensors.count; i++) {
        if (all->consumed[i] || pack->tensors.items[i].codec != PT_CODEC_PLAIN)
            continue;
        struct pt_module module = pt_module_of(all, &pack->tensors.items[i]);
        take_module(&module);
    }
    for (size_t i = 0; i < pack->tensors.count; i++) {
        if (all->consumed[i])
            continue;
        struct pt_module module = pt_module_of(all, &pack->tensors.items[i]);
        check_orphan(&module);
        check_plain_conv1d(&module);
    }
    witness_conventions(all, allowed);
}

/* Floats mean the same under any method. */
static void take_plain_stacks(struct pt_modules *all)
{
    for (size_t i = 0; i < all->pack->tensors.count; i++) {
        struct pt_module module = pt_module_of(all, &all->pack->tensors.items[i]);
        if (!all->consumed[i] && module.anchor->codec == PT_CODEC_PLAIN &&
            pt_equal(module.anchor->name + module.stem, "weight"))
            pt_take_plain_stack(&module);
    }
}

static bool take_weights(struct pt_modules *all, unsigned allowed)
{
    const struct pt_pack *pack = all->pack;
    all->consumed = pt_alloc(pack->findings, pack->tensors.count, sizeof *all->consumed);
    all->place_by_name = pt_alloc(pack->findings, pack->tensors.count, sizeof *all->place_by_name);
    if (!all->consumed || !all->place_by_name)
        return false;
    for (size_t i = 0; i < pack->tensors.count; i++)
        all->place_by_name[pt_pack_index_of(pack, pack->by_name[i].tensor)] = (uint32_t)i;
    pt_take_tables(all);
    if (allowed)
        take_modules(all, allowed);
    else
        take_plain_stacks(all);
    return !all->failed && !all->scratch.failed && (all->weights.count == 0 || replace_tensors(all));
}

/* The small tensors that tell a module's convention would each wait for a request of their own. */
static void expect_probes(const struct pt_pack *pack)
{
    for (size_t i = 0; pack->on_hub && i < pack->tensors.count; i++) {
        const char *name = pack->tensors.items[i].name;
        struct pt_range range = pack->map.segments.items[i].parts[0];
        if (pt_ends_with(name, ".qzeros") || pt_ends_with(name, "g_idx") ||
            pt_ends_with(name, ".weight_shape"))
            pt_file_expect(&pack->map.files.items[range.file], range.offset, range.size);
    }
}

bool pt_apply_conventions(struct pt_pack *pack, const struct pt_source *source,
                          const struct pt_config *config, bool *may_be_padded)
{
    struct pt_modules all = {.pack = pack,
                             .source = source,
                             .config = config,
                             .model_type = pt_config_text(config, "model_type"),
                             .scratch.findings = pack->findings};
    bool ok = read_method(&all);
    /* Another method may give the same names and shapes another meaning, so under it nothing is decoded. */
    bool distinct = ok && !has_duplicates(pack);
    unsigned allowed = distinct ? allowed_conventions(&all) : 0;
    if (allowed)
        expect_probes(pack);
    ok = ok && (!distinct || take_weights(&all, allowed));
    if (ok)
        pt_mark_quantised_weights(pack, all.method, !allowed);
    if (ok && pt_findings_ok(pack->findings))
        pt_check_own_runtime(pack, config, &all.own_config);
    *may_be_padded = all.found[PT_AS_EXL3] > 0;
    pt_config_free(&all.own_config);
    pt_text_free(&all.scratch);
    free(all.consumed);
    free(all.place_by_name);
    free(all.weights.items);
    return ok;
}

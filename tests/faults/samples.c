#include "tests/faults/samples.h"

#include "tests/formats/safetensors/quantised/builder/affine.h"
#include "tests/formats/safetensors/quantised/builder/scaled.h"
#include "tests/formats/safetensors/quantised/builder/trellis.h"
#include "tests/support/files.h"

#define LAYER "model.layers.0."
#define MODULE LAYER "mlp.up_proj"
#define MARK "\u2581"

const char *const sample_families[] = {"llama",       "mistral", "qwen2",   "qwen3",     "gpt2", "gemma2",
                                       "gemma3_text", "phi3",    "mixtral", "qwen3_moe", NULL};

static void remove_modules(struct model *model, const char *part)
{
    for (size_t i = model->count; i-- > 0;) {
        if (strstr(model->tensors[i].name, part))
            remove_tensor(model, model->tensors[i].name);
    }
}

static void make_experts(struct model *model, const struct design *d, bool mixtral)
{
    enum { EXPERTS = 3 };
    static const char *const names[2][3] = {{"gate_proj", "up_proj", "down_proj"}, {"w1", "w3", "w2"}};
    const char *block = mixtral ? LAYER "block_sparse_moe" : LAYER "mlp";
    remove_modules(model, ".mlp.");
    add_tensor(model, text("%s.gate.weight", block), "F32", SHAPE(EXPERTS, d->width));
    for (unsigned i = 0; i < 3 * EXPERTS; i++)
        add_tensor(model, text("%s.experts.%u.%s.weight", block, i / 3, names[mixtral][i % 3]), "F32",
                   i % 3 == 2 ? SHAPE(d->width, d->mlp_width) : SHAPE(d->mlp_width, d->width));
    set_config(model, mixtral ? "num_local_experts" : "num_experts", text("%d", EXPERTS));
    set_config(model, "num_experts_per_tok", "2");
    set_config(model, "moe_intermediate_size", mixtral ? NULL : text("%d", (int)d->mlp_width));
}

static void fuse_projections(struct model *model, const struct design *d)
{
    static const char *const fused[] = {".q_proj", ".k_proj", ".v_proj", ".gate_proj", ".up_proj"};
    for (size_t i = 0; i < COUNT(fused); i++)
        remove_modules(model, fused[i]);
    add_tensor(model, LAYER "self_attn.qkv_proj.weight", "F32",
               SHAPE((d->heads + 2 * d->kv_heads) * d->head_size, d->width));
    add_tensor(model, LAYER "mlp.gate_up_proj.weight", "F32", SHAPE(2 * d->mlp_width, d->width));
}

struct model family_sample(const char *family)
{
    bool as_qwen3 = same(family, "gemma3_text") || same(family, "qwen3_moe");
    struct design d = tiny_design(as_qwen3 ? "qwen3" : family);
    d.layers = 1;
    d.vocabulary = SAMPLE_TOKENS;
    d.heads = 4;
    d.head_size = same(family, "qwen2") || same(family, "phi3") ? d.width / d.heads : 8;
    d.mlp_width = 10;
    d.tied |= strstr(family, "gemma") != NULL;
    bool is_variation = strstr(family, "gemma") || same(family, "phi3") || same(family, "mixtral");
    d.family = is_variation && !as_qwen3 ? "llama" : d.family;
    struct model model = build_model(&d);
    set_config(&model, "model_type", text("\"%s\"", family));
    if (strstr(family, "gemma")) {
        add_tensor(&model, LAYER "pre_feedforward_layernorm.weight", "F32", SHAPE(d.width));
        add_tensor(&model, LAYER "post_feedforward_layernorm.weight", "F32", SHAPE(d.width));
        set_config(&model, "query_pre_attn_scalar", "8");
    } else if (same(family, "phi3")) {
        fuse_projections(&model, &d);
    } else if (same(family, "mixtral") || same(family, "qwen3_moe")) {
        make_experts(&model, &d, !as_qwen3);
    }
    return model;
}

static const char *add_affine_sample(struct model *model, unsigned number, uint64_t scale)
{
    static const unsigned bits[] = {4, 3, 4, 5, 4, 8};
    struct affine layer =
        random_affine(MODULE, (struct affine){32 * scale, 64 * scale, 32, bits[number],
                                              .symmetric = number == 4, .shuffled = number == 1});
    if (number < 2) {
        add_gptq(model, MODULE, &layer, number + 1);
        return gptq_config(&layer, number + 1);
    }
    if (number == 2) {
        add_awq(model, MODULE, &layer);
        return awq_config(&layer);
    }
    if (number < 5) {
        add_compressed(model, MODULE, &layer, false);
        return compressed_config(&layer);
    }
    add_mlx(model, MODULE, &layer);
    set_config(model, "quantization", mlx_config(&layer));
    return NULL;
}

static const char *add_scaled_sample(struct model *model, unsigned number, uint64_t scale)
{
    static const struct {
        const char *config;
        struct scaled layer;
        struct spelling spelling;
    } forms[] = {
        {"{'quant_method':'fp8','weight_block_size':[4,16]}",
         {0, 0, 4, 16, "F8_E4M3", .scale_type = "F32"},
         {.scales = "weight_scale_inv"}},
        {"{'quant_method':'compressed-tensors','format':'float-quantized','config_groups':{'group_0':{'"
         "targets':"
         "['Linear'],'weights':{'symmetric':true,'type':'float','num_bits':8,'strategy':'channel'}}}}",
         {0, 0, 1, 0, "F8_E4M3", .scale_type = "BF16"},
         {0}},
        {"{'quant_method':'modelopt','quant_algo':'NVFP4'}",
         {0, 0, 1, 16, "F4", "F8_E4M3", .global_scale = 0.00123F},
         {.global_scale = "weight_scale_2", .code_type = "U8"}},
        {"{'quant_method':'mxfp4'}", {0, 0, 1, 32, "F4", .scale_type = "F8_E8M0"}, {0}},
    };
    struct scaled layer = forms[number].layer;
    layer.rows = 6 * scale;
    layer.columns = 64 * scale;
    layer = random_scaled(MODULE, layer);
    if (number == COUNT(forms) - 1)
        add_experts(model, LAYER "mlp.experts.down_proj", &layer, 2);
    else
        add_scaled(model, MODULE, &layer, forms[number].spelling);
    return quoted(forms[number].config);
}

static const char *add_trellis_sample(struct model *model, unsigned number, uint64_t scale)
{
    struct trellis layer = {128 * scale, 128, 16 + 8 * number, number ? PT_CODEBOOK_MUL1 : PT_CODEBOOK_MCG,
                            .input_signs = number == 0};
    if (number < 2) {
        add_trellis(model, MODULE, layer);
    } else if (number == 2) {
        add_trellis(model, LAYER "mlp.down_proj.slice.0", layer);
        add_trellis(model, LAYER "mlp.down_proj.slice.1", layer);
    } else {
        layer.rows *= 2;
        add_trellis(model, LAYER "mlp.experts.0.w1", layer);
        cut_into_ranks(model, LAYER "mlp.experts.0.w1", 0, 2);
    }
    return EXL3_CONFIG;
}

struct model quantised_sample(unsigned number, uint64_t scale)
{
    struct model model = {0};
    const char *config = "{\"quant_method\": \"bitsandbytes\", \"load_in_4bit\": true}";
    if (number < 6)
        config = add_affine_sample(&model, number, scale);
    else if (number < 10)
        config = add_scaled_sample(&model, number - 6, scale);
    else if (number < 14)
        config = add_trellis_sample(&model, number - 10, scale);
    else
        add_bnb(&model, MODULE,
                (struct bnb){6 * scale, 80, 64, "BF16", .nested_group = number == 14 ? 256 : 0,
                             .fp4 = number > 14});
    set_config(&model, "quantization_config", config);
    return model;
}

struct npu_spec npu_sample(unsigned number)
{
    static const enum npu_line lines[NPU_SAMPLES] = {NPU_1_9, NPU_1_8, NPU_HYBRID, NPU_ONNX, NPU_1_9};
    struct npu_spec spec = npu_tiny_spec(24);
    spec.positions = 4;
    spec.second_copy = number == 0;
    spec.line = lines[number];
    spec.fused_qkv = spec.line == NPU_ONNX;
    if (number == NPU_SAMPLES - 1) {
        spec.family = "qwen3";
        spec.norms = NPU_SPLIT_NORMS;
        spec.qkv_bias = false;
        spec.embedding_graph = true;
        spec.config = NPU_EMPTY_CONFIG;
    }
    return spec;
}

#define BYTE_LEVEL "{'type':'ByteLevel','add_prefix_space':false,'use_regex':true}"
#define VOCAB "{'a':0,'b':1,'c':2,'ab':3,'abc':4,'\\u0120':5}"
#define ADDED \
    "'added_tokens':[{'id':6,'content':'<end>','special':true,'rstrip':false},{'id':7,'content':'<tool>'}]"
#define PIECES "{'<unk>':0,'<s>':1,'</s>':2,'" MARK "':3,'a':4,'b':5,'ab':6,'" MARK "ab':7,'<0x0A>':8}"
#define PIECE_MODEL \
    "'added_tokens':[{'id':0,'content':'<unk>','special':true},{'id':2,'content':'</s>','special':true}]," \
    "'model':{'type':'BPE','unk_token':'<unk>','byte_fallback':true,'fuse_unk':true,'vocab':" PIECES \
    ",'merges':[['a','b'],['" MARK "','ab']]}"

static const struct {
    unsigned sample;
    const char *name, *json;
} tokenizer_files[] = {
    {0, "tokenizer.json",
     "{" ADDED ",'normalizer':null,'pre_tokenizer':" BYTE_LEVEL ",'post_processor':null,"
     "'model':{'type':'BPE','dropout':null,'vocab':" VOCAB ",'merges':['a b','ab c']}}"},
    {0, "tokenizer_config.json", "{'eos_token':'<end>','add_bos_token':false,'chat_template':'{{ x }}'}"},
    {1, "tokenizer.json",
     "{" ADDED
     ",'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'Digits','individual_digits':true}"
     "," BYTE_LEVEL
     "]},'post_processor':{'type':'TemplateProcessing','single':[{'SpecialToken':{'id':'<end>',"
     "'type_id':0}},{'Sequence':{'id':'A'}}],'special_tokens':{'<end>':{'id':'<end>','ids':[6]}}},"
     "'model':{'type':'BPE','ignore_merges':false,'vocab':" VOCAB ",'merges':[['a','b'],['ab','c']]}}"},
    {1, "tokenizer_config.json",
     "{'bos_token':{'content':'<end>'},'eos_token':'<end>','chat_template':[{'name':'default','template':'a'}"
     ","
     "{'name':'tool use','template':'b'}],'added_tokens_decoder':{'8':{'content':'<pad>','special':true}}}"},
    {1, "generation_config.json", "{'eos_token_id':[6,7]}"},
    {2, "vocab.json", VOCAB},
    {2, "merges.txt", "#version: 0.2\na b\nab c\n"},
    {2, "added_tokens.json", "{'<end>':6}"},
    {2, "special_tokens_map.json", "{'eos_token':'<end>','additional_special_tokens':['<end>']}"},
    {2, "tokenizer_config.json", "{'tokenizer_class':'Qwen2Tokenizer'}"},
    {2, "chat_template.jinja", "{{ x }}"},
    {2, "additional_chat_templates/rag.jinja", "{{ y }}"},
    {3, "tokenizer.json",
     "{'normalizer':{'type':'Sequence','normalizers':[{'type':'Prepend','prepend':'" MARK
     "'},{'type':'Replace',"
     "'pattern':{'String':' '},'content':'" MARK "'}]},'pre_tokenizer':null," PIECE_MODEL "}"},
    {3, "tokenizer_config.json", "{'eos_token':'</s>'}"},
    {3, "chat_template.json", "{'chat_template':'{{ x }}'}"},
    {4, "tokenizer.json",
     "{'pre_tokenizer':{'type':'Metaspace','replacement':'" MARK "','prepend_scheme':'first','split':false}"
     "," PIECE_MODEL "}"},
    {4, "tokenizer_config.json", "{'eos_token':'</s>'}"},
    {5, "tokenizer_config.json", "{'eos_token':'</s>','add_bos_token':true,'bos_token':'<s>'}"},
};

/* A protobuf field of under 128 bytes. */
static void add_field(struct bytes *message, unsigned number, const void *data, size_t size)
{
    add_text(message, "%c%c", number << 3 | 2, (int)size);
    add_bytes(message, data, size);
}

static struct bytes sentencepiece_model(void)
{
    static const char *const pieces[] = {"<unk>", "<s>", "</s>", MARK, "a", "b", "ab", "\u2581ab", "<0x0A>"};
    static const uint8_t types[] = {2, 3, 3, 1, 1, 1, 1, 1, 6};
    struct bytes model = {0};
    for (size_t id = 0; id < COUNT(pieces); id++) {
        struct bytes piece = {0};
        add_field(&piece, 1, pieces[id], strlen(pieces[id]));
        add_number(&piece, 5, (uint64_t)bits_of(-(float)id) << 8 | 0x15, false);
        add_text(&piece, "\x18%c", types[id]);
        add_field(&model, 1, piece.data, piece.size);
    }
    add_field(&model, 2, "\x18\x02", 2); /* BPE */
    add_field(&model, 3, "\x20\x00", 2); /* every space is kept */
    return model;
}

void write_tokenizer_sample(const char *folder, unsigned number)
{
    for (size_t i = 0; i < COUNT(tokenizer_files); i++) {
        if (tokenizer_files[i].sample == number)
            write_text(text("%s/%s", folder, tokenizer_files[i].name), quoted(tokenizer_files[i].json));
    }
    if (number >= 4)
        write_file(text("%s/tokenizer.model", folder), sentencepiece_model());
}

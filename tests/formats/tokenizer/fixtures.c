#include "tests/formats/tokenizer/fixtures.h"

#include "formats/gguf/gguf.h"
#include "formats/tokenizer/base64.h"
#include "tests/support/command.h"
#include "tests/support/safetensors.h"

void write_json(const char *name, const char *source)
{
    write_text(text("pack/%s", name), quoted(source));
}

void edit_json(const char *name, const char *from, const char *to)
{
    edit_text(text("pack/%s", name), quoted(from), quoted(to));
}

void write_byte_level(void)
{
    write_json("tokenizer.json",
               "{'added_tokens':[{'id':5,'content':'<end>','special':true},{'id':6,'content':'<tool>'}],\n"
               "'normalizer':null,'pre_tokenizer':" BYTE_LEVEL ",'post_processor':null,\n"
               "'model':{'type':'BPE','vocab':{'a':0,'b':1,'c':2,'ab':3,'abc':4},'merges':['a b','ab c']}}");
    write_json("tokenizer_config.json", "{'eos_token':'<end>'}");
}

struct piece *standard_pieces(void)
{
    static const struct piece first[] = {{"<unk>", 0, 2},  {"<s>", 0, 3},     {"</s>", 0, 3},
                                         {MARK, -7, 1},    {"a", -8, 1},      {"b", -9, 1},
                                         {"ab", -2.5F, 1}, {MARK "ab", -4, 1}};
    struct piece *pieces = scratch_alloc(PIECE_ROWS * sizeof *pieces);
    memcpy(pieces, first, sizeof first);
    for (unsigned byte = 0; byte < 256; byte++)
        pieces[COUNT(first) + byte] = (struct piece){text("<0x%02X>", byte), 0, 6};
    return pieces;
}

static void add_field(struct bytes *message, unsigned number, struct bytes field)
{
    add_number(message, 1, number << 3 | 2, false);
    size_t size = field.size;
    for (; size >= 0x80; size >>= 7)
        add_number(message, 1, (size & 0x7F) | 0x80, false);
    add_number(message, 1, size, false);
    add_bytes(message, field.data, field.size);
}

struct bytes encode_model(const struct piece *pieces, size_t count, const char *trainer,
                          struct bytes normalizer)
{
    struct bytes model = {0};
    for (size_t i = 0; i < count; i++) {
        struct bytes piece = {0};
        add_field(&piece, 1, copy_bytes(pieces[i].text, strlen(pieces[i].text)));
        add_text(&piece, "\x15");
        add_bytes(&piece, &pieces[i].score, sizeof(float));
        add_text(&piece, "\x18%c", pieces[i].type);
        add_field(&model, 1, piece);
    }
    struct bytes settings = {0};
    add_text(&settings, "\x18\x02%s", trainer);
    add_field(&model, 2, settings);
    settings = copy_bytes("\x20\x00", 2);
    add_bytes(&settings, normalizer.data, normalizer.size);
    add_field(&model, 3, settings);
    return model;
}

void write_model(void)
{
    write_file("pack/tokenizer.model", encode_model(standard_pieces(), PIECE_ROWS, "", (struct bytes){0}));
}

void write_pieces_json(void)
{
    const struct piece *pieces = standard_pieces();
    struct bytes vocab = {0};
    for (size_t id = 0; id < PIECE_ROWS; id++)
        add_text(&vocab, "%s'%s':%zu", id ? "," : "", pieces[id].text, id);
    write_json("tokenizer.json",
               text("{'added_tokens':[{'id':0,'content':'<unk>','special':true},{'id':2,'content':'</"
                    "s>','special':true}],"
                    "'normalizer':{'type':'Sequence','normalizers':[{'type':'Prepend','prepend':'" MARK "'},"
                    "{'type':'Replace','pattern':{'String':' '},'content':'" MARK "'}]},'pre_tokenizer':null,"
                    "'model':{'unk_token':'<unk>','vocab':{%s},'merges':[['a','b'],['" MARK "','ab']]}}",
                    (char *)vocab.data));
    write_json("tokenizer_config.json", "{'eos_token':'</s>'}");
}

void write_wordpiece(void)
{
    write_json("tokenizer.json",
               "{'added_tokens':[{'id':1,'content':'[UNK]','special':true},"
               "{'id':2,'content':'[CLS]','special':true},{'id':3,'content':'[SEP]','special':true}],"
               "'normalizer':{'type':'BertNormalizer','clean_text':true,'handle_chinese_chars':true,"
               "'strip_accents':null,'lowercase':true},'pre_tokenizer':{'type':'BertPreTokenizer'},"
               "'post_processor':{'type':'BertProcessing','cls':['[CLS]',2],'sep':['[SEP]',3]},"
               "'model':{'type':'WordPiece','unk_token':'[UNK]','continuing_subword_prefix':'##','vocab':"
               "{'[PAD]':0,'[UNK]':1,'[CLS]':2,'[SEP]':3,'a':4,'##b':5,'##':6,'##" MARK "a':7}}}");
    write_json("tokenizer_config.json", "{'pad_token':'[PAD]'}");
}

void write_vocab_txt(void)
{
    write_text("pack/vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n##b\n##\n##" MARK "a\n");
    write_json("tokenizer_config.json", "{'tokenizer_class':'BertTokenizerFast'}");
}

/* The root's children lie at their bytes, and share the value at index 15. */
struct bytes blanking_charsmap(const char *bytes)
{
    enum { NODES = 16, VALUE = NODES - 1 };
    struct bytes map = {0};
    add_number(&map, 4, (uint64_t)4 * NODES, false);
    for (unsigned node = 0; node < VALUE; node++)
        add_number(&map, 4, node && strchr(bytes, (int)node) ? (node ^ VALUE) << 10 | 0x100 | node : 0,
                   false);
    add_number(&map, 4, 0x80000002, false);
    add_bytes(&map, "x\0 ", 4);
    return map;
}

char *base64(struct bytes bytes)
{
    struct pt_text encoded = {0};
    pt_encode_base64(&encoded, bytes.data, bytes.size);
    char *copy = text("%s", pt_text_string(&encoded));
    pt_text_free(&encoded);
    return copy;
}

void write_unigram(void)
{
    write_json("tokenizer.json",
               text("{'added_tokens':[{'id':0,'content':'<s>','special':true,'lstrip':true},"
                    "{'id':1,'content':'</s>','special':true},{'id':2,'content':'<unk>','special':true}],"
                    "'normalizer':{'type':'Precompiled','precompiled_charsmap':'%s'},"
                    "'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'WhitespaceSplit'},"
                    "{'type':'Metaspace','replacement':'" MARK "','prepend_scheme':'always'}]},"
                    "'post_processor':{'type':'RobertaProcessing','cls':['<s>',0],'sep':['</s>',1]},"
                    "'model':{'type':'Unigram','unk_id':2,'vocab':[['<s>',0.0],['</s>',0],['<unk>',0],"
                    "['" MARK "',-2],['a',-3.1],['" MARK "a',-4e0]]}}",
                    base64(blanking_charsmap("\t\n\r"))));
}

void write_tiktoken(void)
{
    write_text("pack/tiktoken.model", "YQ== 0\nYg== 1\nYw== 2\nIA== 3\nYmM= 4\nYWI= 5\nYWJj 6\n");
    write_json(
        "tokenizer_config.json",
        "{'auto_map':{'AutoTokenizer':['tokenization_kimi.TikTokenTokenizer',null]},'eos_token':'[EOS]',"
        "'added_tokens_decoder':{'8':{'content':'[EOS]','special':true}}}");
}

void write_tekken(void)
{
    static const char *const tokens[] = {"YQ==", "Yg==", "Yw==", "IA==", "YmM=", "YWI=", "YWJj", "Y2M="};
    struct bytes vocab = {0};
    for (size_t rank = 0; rank < COUNT(tokens); rank++)
        add_text(&vocab, "%s{'rank':%zu,'token_bytes':'%s','token_str':null}", rank ? "," : "", rank,
                 tokens[rank]);
    write_json(
        "tekken.json",
        text(
            "{'vocab':[%s],'config':{'pattern':'%s','default_vocab_size':10,'default_num_special_tokens':3}}",
            (char *)vocab.data,
            "[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?[\\\\p{Lu}\\\\p{Lt}\\\\p{Lm}\\\\p{Lo}\\\\p{M}]*"
            "[\\\\p{Ll}\\\\p{Lm}\\\\p{Lo}\\\\p{M}]+|"
            "[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?[\\\\p{Lu}\\\\p{Lt}\\\\p{Lm}\\\\p{Lo}\\\\p{M}]+"
            "[\\\\p{Ll}\\\\p{Lm}\\\\p{Lo}\\\\p{M}]*|\\\\p{N}| ?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n/]*|"
            "\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+"));
}

static void free_conversion(void *memory)
{
    struct conversion *conversion = memory;
    pt_gguf_keys_free(&conversion->keys);
    for (size_t i = 0; i < conversion->files.count; i++)
        pt_text_free(&conversion->files.items[i].bytes);
    free(conversion->files.items);
}

struct conversion *begin_conversion(void)
{
    struct model model = {0};
    add_tensor(&model, "weight", "F32", SHAPE(3));
    write_safetensors("pack/model.safetensors", &model);
    struct outcome *outcome =
        run_job((struct job){MEASURE, exists("pack.pack") ? "pack.pack" : "pack", .allow = "bad-side-file"});
    expect(pt_findings_ok(&outcome->findings));
    pt_findings_free(&outcome->findings);
    struct conversion *conversion = scratch_object(sizeof *conversion, free_conversion);
    conversion->outcome = outcome;
    conversion->keys.bytes.findings = &outcome->findings;
    return conversion;
}

struct pt_tokenizer_request request_for(uint64_t rows)
{
    return (struct pt_tokenizer_request){"llama", rows, NULL, {PT_NO_TOKEN, PT_NO_TOKEN, PT_NO_TOKEN}};
}

struct conversion *convert_as(struct pt_tokenizer_request request)
{
    struct conversion *conversion = begin_conversion();
    conversion->ok = pt_tokenizer_to_gguf(&conversion->outcome->pack, request, &conversion->keys);
    return conversion;
}

struct conversion *rebuilt(struct conversion *conversion)
{
    expect(pt_tokenizer_from_gguf(&conversion->outcome->pack, &conversion->keys, &conversion->files));
    return conversion;
}

const char *member_text(const struct conversion *conversion, size_t file, const char *path)
{
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "generation_config.json"};
    expect(file < conversion->files.count);
    expect_text(conversion->files.items[file].name, names[file]);
    cJSON *root = cJSON_Parse(conversion->files.items[file].bytes.data);
    expect(root);
    const char *found = json_at(root, path) ? text("%s", json_text(root, path)) : "absent";
    cJSON_Delete(root);
    return found;
}

const char *key_text(const struct conversion *conversion, const char *name)
{
    struct pt_gguf_value value;
    if (!pt_gguf_find(&conversion->keys, text("tokenizer.ggml.%s", name), &value) &&
        !pt_gguf_find(&conversion->keys, text("tokenizer.%s", name), &value) &&
        !pt_gguf_find(&conversion->keys, name, &value))
        return NULL;
    struct bytes joined = copy_bytes("", 0);
    for (const char *separator = ""; value.left > 0; separator = "|") {
        struct pt_gguf_string string;
        double number = 0;
        if (pt_gguf_next_string(&value, &string))
            add_text(&joined, "%s%.*s", separator, (int)string.size, string.data);
        else if (pt_gguf_next_number(&value, &number))
            add_text(&joined, "%s%g", separator, number);
    }
    return (const char *)joined.data;
}

struct conversion *check_conversion(struct place place, struct conversion *conversion, const char *codes,
                                    const char *part)
{
    check_codes(place, conversion->outcome, pt_equal(codes, "left-out") ? "" : codes);
    /* A setting that llama.cpp ignores is refused, and the conversion goes on to find any other. */
    check_count(place, "success", conversion->ok,
                pt_findings_ok(&conversion->outcome->findings) || pt_equal(codes, "ignored-setting"));
    if (part)
        check_finding(place, conversion->outcome, codes, (const char *[]){part, NULL});
    return conversion;
}

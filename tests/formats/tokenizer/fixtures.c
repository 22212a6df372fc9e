#include "tests/formats/tokenizer/fixtures.h"

#include "formats/gguf/gguf.h"
#include "tests/support/safetensors.h"

char *json(const char *source)
{
    char *copy = text("%s", source);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return copy;
}

void write_json(const char *name, const char *source)
{
    write_text(text("pack/%s", name), json(source));
}

void edit_json(const char *name, const char *from, const char *to)
{
    edit_text(text("pack/%s", name), json(from), json(to));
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

/* Of under 128 bytes. */
static void add_field(struct bytes *message, unsigned number, struct bytes field)
{
    add_number(message, 1, number << 3 | 2, false);
    add_number(message, 1, field.size, false);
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

/* Tokenizers, from Hugging Face's files or SentencePiece's to GGUF's keys, and from keys to files. */
#include "base/folder.h"
#include "base/json.h"
#include "formats/gguf/gguf.h"
#include "tests/fuzz/entry.h"

#define MARK "\u2581"
#define CONFIG "tokenizer_config.json"

/* The kinds that the shared samples lack: a file, its text with ' for ", and tokenizer_config.json. */
static const char *const further_samples[][3] = {
    {"tokenizer.json",
     "{'normalizer':{'type':'BertNormalizer','lowercase':true},'pre_tokenizer':{'type':'BertPreTokenizer'},"
     "'post_processor':{'type':'BertProcessing','cls':['[CLS]',1],'sep':['[SEP]',2]},'model':{'type':'"
     "WordPiece',"
     "'unk_token':'[UNK]','vocab':{'[UNK]':0,'[CLS]':1,'[SEP]':2,'a':3,'##a':4,'##" MARK "':5}}}",
     "{'unk_token':'[UNK]'}"},
    {"vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\n##a\n",
     "{'tokenizer_class':'BertTokenizer','do_lower_case':false}"},
    {"tokenizer.json",
     "{'normalizer':{'type':'Sequence','normalizers':[{'type':'Precompiled','precompiled_charsmap':"
     "'BAAAAAAAAAAgAA=='},{'type':'Replace','pattern':{'Regex':' {2,}'},'content':' '}]},"
     "'pre_tokenizer':{'type':'Metaspace','replacement':'" MARK "'},'model':{'type':'Unigram','unk_id':0,"
     "'vocab':[['<unk>',0],['<s>',0],['</s>',0],['" MARK "',-1.5],['a',-2]]}}",
     "{'tokenizer_class':'XLMRobertaTokenizer'}"},
    {"tokenizer.json",
     "{'normalizer':{'type':'Replace','pattern':{'String':' '},'content':'" MARK "'},'model':{'vocab':"
     "{'<bos>':0,'<|turn>':1,'<turn|>':2,'<|channel>':3,'a':4,'aa':5},'merges':['a a']}}",
     "{'bos_token':'<bos>','eos_token':'<turn|>','extra_special_tokens':['<|channel>']}"},
    {"tiktoken.model", "YQ== 0\nYg== 1\nYWI= 2\nYWJh 3\n",
     "{'auto_map':{'AutoTokenizer':['tokenization_kimi.TikTokenTokenizer']},'eos_token':'[EOS]',"
     "'added_tokens_decoder':{'5':{'content':'[EOS]'}}}"},
    {"tekken.json",
     "{'config':{'pattern':'[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}| "
     "?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*|"
     "\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+','default_vocab_size':5,'default_num_special_tokens':3},"
     "'vocab':[{'rank':0,'token_bytes':'YQ=='},{'rank':1,'token_bytes':'YWE='}],"
     "'special_tokens':[{'rank':1,'token_str':'<s>'},{'rank':2,'token_str':'</s>'}]}",
     "{}"},
};

static void write_sample(unsigned number)
{
    if (number < TOKENIZER_SAMPLES) {
        write_tokenizer_sample("pack", number);
        return;
    }
    const char *const *sample = further_samples[number - TOKENIZER_SAMPLES];
    write_text(text("pack/%s", sample[0]), quoted(sample[1]));
    write_text("pack/" CONFIG, quoted(sample[2]));
}

void write_seeds(void)
{
    for (unsigned number = 0; number < TOKENIZER_SAMPLES + COUNT(further_samples); number++) {
        write_sample(number);
        save_folder();

        struct model model = family_sample("llama");
        write_pack("pack", &model, 1);
        write_sample(number);
        struct opened *opened = open_pack("pack");
        insist(opened->ok && export_pack(opened, true, "m.gguf"), "the seed exports", opened);
        /* The keys alone: the count of tensors becomes 0, and the file ends where their table began. */
        struct bytes file = read_file("m.gguf");
        struct pt_gguf_keys keys;
        insist(pt_load_gguf_keys(&open_pack("m.gguf")->pack, &keys), "the seed has keys", opened);
        memset(file.data + 8, 0, 8);
        file.size = 24 + keys.bytes.size;
        pt_gguf_keys_free(&keys);
        memcpy(memmem(file.data, file.size, "llama", 5), "other", 5);
        struct bytes seed = {0};
        put_file(&seed, "m.gguf", file, SIZE_MAX);
        save_seed(seed);
    }
}

static bool rebuild_files(struct opened *opened, const struct pt_gguf_keys *keys)
{
    pt_made_files files = {0};
    bool ok = judge(pt_tokenizer_from_gguf(&opened->pack, keys, &files) && pt_findings_ok(&opened->findings),
                    opened);
    for (size_t i = 0; i < files.count; i++) {
        struct pt_made_file *file = &files.items[i];
        insist(pt_is_safe_name(file->name), "a rebuilt file stays in its folder", opened);
        if (ok && pt_ends_with(file->name, ".json")) {
            cJSON *root =
                pt_json_parse(file->bytes.data, file->bytes.size, PT_JSON_TOKENS,
                              (struct pt_json_origin){&opened->findings, PT_BAD_TOKENIZER, file->name, "it"});
            insist(root != NULL, "a rebuilt file is JSON", opened);
            cJSON_Delete(root);
        }
        pt_text_free(&file->bytes);
    }
    free(files.items);
    return ok && files.count > 0;
}

bool run_entry(void)
{
    if (!exists("pack/m.gguf") && !exists("pack/model.safetensors"))
        write_raw_safetensors("pack/model.safetensors",
                              "{\"w\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}", 1);
    struct opened *opened = open_pack("pack");
    if (!opened->ok)
        return false;
    struct pt_gguf_keys keys = {.bytes.findings = &opened->findings};
    struct pt_tokenizer_request request = {"llama", SAMPLE_TOKENS, NULL, {PT_NO_TOKEN, 2, PT_NO_TOKEN}};
    bool from_keys = pt_equal(opened->pack.format, "gguf");
    if (!from_keys)
        pt_gguf_put_string(&keys, "general.name", "Phi-3");
    bool ok = judge(from_keys ? pt_load_gguf_keys(&opened->pack, &keys)
                              : pt_tokenizer_to_gguf(&opened->pack, request, &keys) &&
                                    pt_findings_ok(&opened->findings),
                    opened) &&
              rebuild_files(opened, &keys);
    pt_gguf_keys_free(&keys);
    return ok;
}

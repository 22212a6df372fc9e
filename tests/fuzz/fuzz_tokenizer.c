/* Tokenizers, from Hugging Face's files or SentencePiece's to GGUF's keys, and from keys to files. */
#include "base/folder.h"
#include "base/json.h"
#include "formats/gguf/gguf.h"
#include "tests/fuzz/entry.h"

void write_seeds(void)
{
    for (unsigned number = 0; number < TOKENIZER_SAMPLES; number++) {
        struct bytes seed = {0};
        write_tokenizer_sample("pack", number);
        put_folder(&seed, "pack", SIZE_MAX);
        save_seed(seed);

        struct model model = family_sample("llama");
        write_pack("pack", &model, 1);
        write_tokenizer_sample("pack", number);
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
        seed.size = 0;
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

#include "cli/other_words.h"

#include <strings.h>

#include "base/text.h"
#include "formats/model/recipes.h"

#define TYPE_ADVICE "A type goes after --type, as in `packtool export PACK --type q4_k_m -o OUT.gguf`."

struct pointer {
    const char *words; /* separated by spaces */
    const char *advice;
};

/* clang-format off */
static const struct pointer commands[] = {
    {"convert", "That is `packtool export PACK -o OUT.gguf`, or with --to safetensors a folder."},
    {"quantize quantise quant", "That is `packtool export PACK --type q4_k_m -o OUT.gguf`."},
    {"info inspect show stat describe list ls", "That is `packtool measure PACK`."},
    {"fit estimate", "That is `packtool measure PACK --fit 8G --context 32k`."},
    {"check validate test scan", "That is `packtool verify PACK`."},
    {"compare cmp", "That is `packtool diff A B`."},
    {"fix mend", "That is `packtool repair PACK`."},
    {"merge", "For an adapter, that is `packtool export BASE --adapter LORA -o OUT.gguf`. An export of a split file joins its parts."},
    {"split", "That is `packtool export PACK --split-size 4G -o OUT.gguf`."},
    {"extract unpack", "That is `packtool restore IN.pack -o DIR`."},
    {"download pull", "packtool reads from the Hub as it works: `packtool export hf://ORG/NAME -o OUT.gguf`."},
    {"run serve chat", "packtool runs no model. `packtool export PACK -o OUT.gguf` writes a file that llama.cpp runs."},
    {"version", "That is `packtool --version`."},
    {0},
};

/* Most are those of llama.cpp's converter and of llama-quantize. */
static const struct pointer options[] = {
    {"--outtype --dtype --quant --quantize --quantization -t", "Here that is --type, as in --type q8_0."},
    {"--outfile --out --outdir --output-dir --out-dir", "Here that is -o."},
    {"--format --from", "packtool knows a pack's format by its content. --to names the format to write."},
    {"--model -m --input-dir -i", "Name the model right after the command, with no option."},
    {"--lora --lora-scaled", "Here that is --adapter, as in `packtool export BASE --adapter LORA -o OUT.gguf`."},
    {"--ctx --ctx-size --n-ctx -c", "Here that is --context, as in `packtool measure PACK --context 32k`."},
    {"--vram --ram --memory", "Here that is --fit, as in `packtool measure PACK --fit 8G`."},
    {"--split-max-size --max-shard-size", "Here that is --split-size."},
    {"--token-embedding-type", "Here that is --tensor-type token_embd=TYPE."},
    {"--output-tensor-type", "Here that is --tensor-type '^output\\.weight=TYPE'."},
    {"--allow-requantize", "Leave it out: --type quantises any source, and the report says if that adds an error."},
    {"--override-kv", "Here that is --set KEY=VALUE."},
    {"--model-name", "Here that is --set general.name=NAME."},
    {"--remote", "Name the model as hf://ORG/NAME, and it is read from the Hub."},
    {"--revision", "Write the revision after the name, as in hf://ORG/NAME@REVISION."},
    {"--overwrite -f -y", "Here that is --force."},
    {"--recursive -r --all", "Leave it out: verify, measure and batch search a folder at any depth."},
    {"--jobs -j", "Here that is --threads."},
    {0},
};

static const struct pointer types[] = {
    {"gguf safetensors q4nx", "That is a format, so give it to --to."},
    {"q8 int8 8bit 8", "For 8 bits, use --type q8_0."},
    {"q4 int4 4bit 4", "For 4 bits, use --type q4_k_m."},
    {0},
};

static const struct pointer formats[] = {
    {"hf huggingface transformers pytorch torch", "For transformers, use --to safetensors."},
    {"llama.cpp llamacpp ollama ggml", "For llama.cpp and Ollama, use --to gguf."},
    {"npu flm fastflowlm", "For a Ryzen AI NPU, use --to q4nx."},
    {"pack container", "`packtool import PACK -o OUT.pack` writes the container."},
    {0},
};
/* clang-format on */

static const char *look_up(const struct pointer *pointer, const char *typed)
{
    size_t length = strcspn(typed, "=");
    for (; pointer->words; pointer++) {
        for (const char *word = pointer->words; *word; word += strspn(word, " ")) {
            size_t own = strcspn(word, " ");
            if (own == length && strncasecmp(word, typed, length) == 0)
                return pointer->advice;
            word += own;
        }
    }
    return NULL;
}

const char *pt_advise_on_command(const char *word)
{
    const char *advice = look_up(commands, word);
    return advice || !strpbrk(word, "./") ? advice
                                          : "Put a command before the pack, as in `packtool measure PACK`.";
}

const char *pt_advise_on_extra_word(const char *word)
{
    return pt_recipe_named(word) ? TYPE_ADVICE : NULL;
}

const char *pt_advise_on_option(const char *argument)
{
    return look_up(options, argument);
}

const char *pt_advise_on_value(const char *option, const char *value)
{
    if (pt_equal(option, "--to"))
        return pt_recipe_named(value) ? TYPE_ADVICE : look_up(formats, value);
    return pt_equal(option, "--type") ? look_up(types, value) : NULL;
}
